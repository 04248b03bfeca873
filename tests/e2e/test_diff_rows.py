"""`diff --group-by` shows which hosts, VMs, classes or tenants changed, and the parts that grew."""
import pytest

from clickhouse import assert_close
from harness import AGENT, DATA, FOR_EVER, Aggregator, run_json
from machines import USUAL, Guest, quantum, scaled
from samples import cell, minutes, summary
from web import Site

SIDES = (*minutes(0, 20), "--vs", *minutes(20, 40))
VENDORS = (*minutes(60, 61), "--label", "isa=vmx", "--vs", "--label", "isa=svm", "--fail-above", "20%")


def guest(kind, host, is_later):
    """Later, the exits of db-1 wait twice as long as they run, web-2 has a flood, and web-3 waits after halts."""
    usual = Guest(f"{kind}-{host}", USUAL, labels={"project": f"{kind}s"}, parts={"kernel": 1})
    changed = {"db-1": usual._replace(exits=scaled(USUAL, latency=4),
                                      parts={"kernel": 0.25, "vmm": 0.25, "waiting": 0.5}),
               "web-2": usual._replace(exits=scaled(USUAL, "EPT_VIOLATION", rate=201)),
               "web-3": usual._replace(waiting=0.052)}
    return changed.get(usual.name, usual) if is_later else usual


def changing_fleet():
    return [quantum(f"hv{host}", minute, [guest(kind, host, minute >= 20) for kind in ("web", "db")],
                    rack=f"r{host % 2}")
            for host in range(6) for minute in range(40)]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    agg = Aggregator(tmp_path_factory.mktemp("rows") / "data", None)
    agg.load(changing_fleet())
    return agg


def test_vms_come_by_the_time_that_they_lose(fleet):
    result = fleet.json("diff", *SIDES, "--group-by", "vm", "--limit", 4)
    waiting, slow, flooded, calm = result["rows"]
    assert [(row["host"], row["vm"], row["grew"]) for row in (waiting, slow, flooded)] == [
        ("hv3", "web-3", "waiting"), ("hv1", "db-1", "waiting 67%, vmm 33%"), ("hv2", "web-2", "kernel 100%")]
    assert (waiting["percent_runq_a"], waiting["percent_runq_b"], waiting["lost_t"]) == pytest.approx((0.2, 5.2, 2e8))
    assert (slow["change"], slow["change_low"], slow["rate_b"], slow["added_t"]) == pytest.approx(
        (300, 300, 25100, 1.209e8))
    assert slow["parts"] == pytest.approx(
        {"kernel_time": 0, "vmm_time": 4.03e7, "waiting_time": 8.06e7, "throttled_time": 0, "asleep_time": 0}, abs=10)
    assert flooded["change"] == 0 and flooded["percent_overhead_b"] > 2 * flooded["percent_overhead_a"]
    assert (calm["lost_t"], calm["grew"]) == (pytest.approx(0, abs=1), None)
    assert "These are the first 4 of 12 rows." in result["notes"]


@pytest.mark.parametrize("keys, column, changes", [
    ("host", "host", {"hv0": 0, "hv1": 150, "hv2": 0, "hv3": 0, "hv4": 0, "hv5": 0}),
    ("rack", "label:rack", {"r0": 0, "r1": 50}), ("Group", "host_group", {"prod": 22.24}),
    ("vm_label:project", "vm_label:project", {"webs": 0, "dbs": 50})])
def test_each_key_has_its_rows_and_leaves_the_verdict_alone(fleet, keys, column, changes):
    plain, grouped = (fleet.json("diff", *SIDES, "--fail-above", "20%", *more, status=None)
                      for more in ((), ("--group-by", keys)))
    assert {row[column]: row["change"] for row in grouped["rows"]} == pytest.approx(changes, abs=0.02)
    assert {**plain, "rows": None} == {**grouped, "rows": None}


def test_one_tenant_is_judged_alone(fleet):
    assert fleet.json("diff", "--vm-label", "project=dbs", *SIDES)["overall"]["ratio"] == 1.5
    assert fleet.json("diff", *minutes(20, 40), "--host", "hv1", "--vm-label", "project=webs", "--vs",
                      "--vm-label", "project=dbs")["overall"]["ratio"] == 4


def test_keys_of_machines_and_of_exits_go_together(fleet):
    rows = fleet.json("diff", *SIDES, "--group-by", "vm_id,ev_name")["rows"]
    assert {(row["vm"], row["ev_name"]) for row in rows[:3]} == {
        ("web-2", "EPT_VIOLATION"), ("db-1", "MSR_WRITE"), ("db-1", "EPT_MISCONFIG")}


@pytest.mark.parametrize("key", ["vcpu", "mean_t", "hots", "label:"])
def test_an_unknown_key_is_refused(fleet, key):
    assert "key to group by" in fleet.run("diff", *SIDES, "--group-by", key, status=2).stderr


def two_vendors():
    def amd(name, code, stated, ns, count):
        return cell("MSR_WRITE", "v", {ns: count}) | {"isa": "svm", "code": code, "ev_name": name, "class": stated}

    intel = [cell("MSR_WRITE", "v", {1000: 9000}, **{"class": "timer"}),
             cell("EPT_MISCONFIG", "v", {4000: 1000}, **{"class": "io"})]
    others = [amd("msr", 0x7c, "timer", 2000, 1000), amd("npf", 0x400, "io", 4000, 500)]
    return [summary(f"{isa}{host}", cells, 3600 + 10 * at, cpu=isa, isa=isa) for host in range(5) for at in range(6)
            for isa, cells in (("vmx", intel), ("svm", others))]


def test_by_class_intel_is_set_against_amd(agg):
    agg.load(two_vendors())
    agg.run("diff", *VENDORS, status=4)
    result = agg.json("diff", *VENDORS, "--group-by", "class", status=3)
    assert {row["class"]: (row["mean_t_a"], row["mean_t_b"], row["change"]) for row in result["rows"]} == {
        "timer": (1000, 2000, 100), "io": (4000, 4000, 0)}


def assert_same_rows(agg, ask):
    for sides, key in [*((SIDES, key) for key in ("vm", "host", "class", "vm_label:project")), (VENDORS, "class")]:
        local = agg.json("diff", *sides, "--group-by", key, status=None)
        assert any(row["grew" if sides is SIDES else "change"] for row in local["rows"])
        assert_close(ask("diff", *sides, "--group-by", key, status=None), local, key)


def test_a_server_gives_the_same_rows(agg):
    agg.load(changing_fleet() + two_vendors())
    site = Site(agg, *FOR_EVER)
    assert_same_rows(agg, lambda *argv, **more: agg.json(*argv, "--server", site.url, **more))


def test_clickhouse_gives_the_same_rows(agg, new_store):
    store = new_store()
    for each in agg, store:
        each.load(changing_fleet() + two_vendors())
    assert_same_rows(agg, store.json)


def test_two_recordings_by_class_and_by_vm():
    intel, amd = DATA / "recordings/intel-6.1.dat", DATA / "recordings/amd-6.1.dat"
    rows = run_json(AGENT, "diff", intel, amd, "--group-by", "class")["rows"]
    both = [row for row in rows if row["mean_t_a"] and row["mean_t_b"]]
    assert both and all(row["change"] == pytest.approx(100 * (row["mean_t_b"] / row["mean_t_a"] - 1), abs=0.1)
                        for row in both)
    assert [row["change"] for row in run_json(AGENT, "diff", amd, amd, "--group-by", "vm")["rows"]] == [0, 0, 0]
