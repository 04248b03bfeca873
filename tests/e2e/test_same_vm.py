"""Reports and diffs agree on which VMs are the same: an id alone is not enough, and a migration is no change."""
import pytest

from harness import DATA
from samples import WINDOW, cell, minutes, summary

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def stay(host, since, until, *cells, group="prod"):
    return [summary(host, list(cells), 60 * minute, group, cpu="x") | {"length_ns": 60 * 10 ** 9}
            for minute in range(since, until)]


def vm(name, ns, count=6000, **more):
    return cell("MSR_WRITE", name, {ns: count}, **more)


def by_id(agg, fields, *more):
    report = agg.json("report", *WINDOW, "--group-by", "vm_id", "--sort", "mean_t:asc", "--fields", fields, *more)
    return [tuple(row.values()) for row in report["rows"]]


def ratio(agg):
    return agg.json("diff", *minutes(0, 10), "--vs", *minutes(10, 20))["overall"]["ratio"]


def test_one_id_in_two_namespaces_is_no_regression(agg):
    agg.run("import", DATA / "fleet" / "one-id-two-vms.jsonl")
    assert ratio(agg) == 1
    assert by_id(agg, "vm,mean_t") == [("ns1_db", 2000), ("ns2_db", 20000)]
    assert by_id(agg, "vm,mean_t", "--vm", "ns2_db@u1") == [("ns2_db", 20000)]


def test_one_number_in_two_clusters_is_two_rows(agg):
    agg.run("import", DATA / "fleet" / "proxmox-100.jsonl")
    assert by_id(agg, "vm_id,vm,mean_t") == [("100", "web", 1000), ("100", "db", 3000)]


@pytest.mark.parametrize("vm_id", ["100", UUID])
def test_a_vm_that_migrates_stays_itself(agg, vm_id):
    web = vm("web", 1000, vm_id=vm_id)
    waiting = [line | {"vms": [{"vm": "web", "vm_id": vm_id}]} for line in stay("b", 7, 10, group="other")]
    agg.load(stay("a", 0, 10, web, vm("db", 50000)) + waiting + stay("b", 10, 20, web, group="other"))
    assert by_id(agg, "vm,host,host_group,sample,rate", "--vm", "web") == [("web", None, None, 120000, 100)]
    assert ratio(agg) == 1


@pytest.mark.parametrize("other_group, places", [
    ("test", [(None, "prod"), (None, "test")]), ("prod", [("a", None), ("b", None)])])
def test_one_name_and_number_on_two_hosts_at_once_is_two_vms(agg, other_group, places):
    def web(ns, count):
        return vm("web", ns, count, vm_id="100")

    agg.load(stay("a", 0, 10, web(1000, 9000)) + stay("b", 0, 10, web(9000, 1000), group=other_group)
             + stay("a", 10, 20, web(1000, 1000)) + stay("b", 10, 20, web(9000, 9000), group=other_group))
    assert by_id(agg, "mean_t,host,host_group") == [(1000, *places[0]), (9000, *places[1])]
    text = agg.run("report", *WINDOW, "--group-by", "vm_id").stdout
    assert ("Group" if other_group == "test" else "Host") in text.splitlines()[0] and "kept apart" in text
    assert ratio(agg) == 1


def test_namesakes_with_no_id_are_two_vms_if_they_run_at_once(agg):
    agg.load(stay("a", 0, 10, vm("fc", 1000, 9000, pid=7), vm("fc", 9000, 1000, pid=8))
             + stay("a", 10, 20, vm("fc", 1000, 1000, pid=7), vm("fc", 9000, 9000, pid=8)))
    assert by_id(agg, "pid,mean_t") == [(7, 1000), (8, 9000)]
    assert ratio(agg) == 1


def test_a_vm_with_no_id_is_followed_through_a_restart(agg):
    agg.load(stay("a", 0, 10, vm("web", 1000, pid=7), vm("db", 9000, pid=8))
             + stay("a", 10, 20, vm("web", 2000, pid=9)))
    assert by_id(agg, "vm,pid,sample") == [("web", None, 120000), ("db", 8, 60000)]
    assert ratio(agg) == 2


def test_a_renamed_vm_has_a_row_for_each_name_and_its_id_selects_both(agg):
    agg.load(stay("a", 0, 5, vm("old", 1000, vm_id=UUID)) + stay("a", 5, 10, vm("new", 2000, vm_id=UUID)))
    assert by_id(agg, "vm", "--vm", UUID) == [("old",), ("new",)]


def test_a_limit_leaves_the_rows_of_followed_vms_as_they_are(agg):
    """With many hosts and a small limit, the histograms come from a second scan."""
    agg.load([line for n in range(12) for line in
              stay(f"h{n}", 0, 3, vm("twin", 1000 + n, vm_id="100"), vm(f"w{n}", 500 * n + 1, vm_id=f"i{n}"))
              + stay(f"h{n}", 3, 6, vm(f"w{(n + 1) % 12}", 700 * n + 1, vm_id=f"i{(n + 1) % 12}"))])
    for order in "mean_t", "vm":
        argv = ("report", *WINDOW, "--group-by", "vm-id,vcpu", "--sort", order, "--histogram", "-F", "+host")
        assert agg.json(*argv, "--limit", "2")["rows"] == agg.json(*argv)["rows"][:2]
