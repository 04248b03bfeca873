"""`explain` with the names that customers know: moves, namesakes, new names, whole tenants, and pasted commands."""
import os
import shlex

import pytest

from harness import AGG, FOR_EVER, Aggregator, run, run_json
from samples import at, between
from troubles import HEALTHY, accessing, exits, held_by, minute
from web import Site

HOURS = between(0, 7200)
UTC = os.environ | {"TZ": "UTC"}


def labelled(line, labels):
    for vm in line["vms"]:
        vm["labels"] = dict(zip(("project", "name"), labels[vm["vm"]]))
    return line


def lines():
    """acme's web moves at 01:05, and is slow until 01:20. Its db gets new names at 00:30 and on the next day."""
    for number in (*range(120), 1500):
        labels = {"i-1": ("acme", "web"), "i-3": ("globex", "web"), "i-4": ("globex", "build"),
                  "i-2": ("acme", "tmp" if number < 30 else "db" if number < 1440 else "orders")}
        old = {"i-2": HEALTHY + accessing("ioport 0x608:PIN", "clock", 10), "i-3": HEALTHY}
        new = {"i-4": HEALTHY}
        (new if number >= 65 else old)["i-1"] = HEALTHY + (held_by("vm", "i-4", 40) if 65 <= number < 80 else [])
        yield labelled(minute(number, old, "hv05"), labels)
        yield labelled(minute(number, new, "hv09"), labels)


@pytest.fixture(scope="module")
def store(module_store):
    module_store.load(lines())
    return module_store


def said(store, *options):
    return " ".join(store.run("explain", *HOURS, *options, env=UTC).stdout.split())


def test_a_customer_s_slow_vm_is_explained_by_its_given_name_with_its_move(store):
    selection = "--vm", "web", "--vm-label", "project=acme"
    answer = store.json("explain", *HOURS, *selection)
    assert (answer["trouble"]["since"], answer["trouble"]["until"]) == (at(3900), at(4800))
    assert answer["moves"] == [{"time": at(3900), "from": "hv05", "to": "hv09"}] and answer["namesakes"] == []
    (finding,) = answer["findings"]
    assert (finding["vm"], finding["culprit"], finding["vm_labels"]) == (
        "i-1", "i-4", {"project": "acme", "name": "web"})
    text = said(store, *selection)
    assert text.startswith("web (i-1) of acme on hv09 lost 44%") and "held by the VM build (i-4) of globex" in text
    assert text.count("It moved from hv05 to hv09") == 1


def test_a_window_within_one_quantum_still_gets_the_story(store):
    answer = store.json("explain", *between(4210, 4215), "--vm", "web", "--vm-label", "project=acme")
    assert answer["trouble"]["since"] == at(3900) and answer["findings"][0]["culprit"] == "i-4"


def test_a_move_that_caused_no_trouble_is_told_with_its_time(agg):
    agg.load(minute(number, {"a": HEALTHY}, "hv05" if number < 7 else "hv09") for number in range(20))
    assert "It moved from hv05 to hv09 at 2026-01-01 00:07:00" in said(agg, "--vm", "a")


def test_namesakes_are_listed_worst_first_with_an_option_that_selects_each(store):
    answer = store.json("explain", *HOURS, "--vm", "web")
    assert [(each["vm"], each["vm_labels"]["project"], round(each["percent_overhead"]))
            for each in answer["namesakes"]] == [("i-1", "acme", 9), ("i-3", "globex", 4)]
    assert "2 VMs have that name" in said(store, "--vm", "web")
    option = shlex.split(answer["namesakes"][1]["option"])
    assert said(store, *option).startswith("web (i-3) of globex on hv05 lost 4.0%")


@pytest.mark.parametrize("name", ["tmp", "db", "orders"])
def test_a_renamed_vm_is_explained_for_the_whole_window_under_any_of_its_names(store, name):
    answer = store.json("explain", *HOURS, "--vm", name, env=UTC)
    assert answer["findings"] == store.json("explain", *HOURS, "--vm", "i-2")["findings"] != []
    assert answer["notes"][-1].startswith("Its name changed from tmp to db at 2026-01-01 00:30:00")
    assert ("No VM had that name in this window" in answer["notes"][0]) == (name == "orders")


def test_a_tenant_gets_the_findings_of_its_own_vms(store):
    text = said(store, "--vm-label", "project=acme")
    assert text.startswith("2 VMs of acme on 2 hosts lost") and "db (i-2) on hv05: reading an emulated clock" in text
    assert "as a share of the time of the VMs that it names" in text
    assert "Nothing stands out" in said(store, "--vm-label", "project=globex")
    assert "db (i-2) of acme on hv05: reading" in said(store)


def test_the_calm_side_of_a_move_is_not_called_unexplained(store):
    answer = store.json("explain", *between(3600, 4800), "--vm", "i-1,i-none", "--worse")
    assert [finding["cause"] for finding in answer["findings"]] == ["neighbour_vm"]


@pytest.mark.parametrize("way", ["data-dir", "config", "server"])
def test_a_finding_s_command_can_be_pasted_however_the_store_was_named(tmp_path, spawn, way):
    agg = Aggregator(tmp_path / "a b", spawn)
    agg.load(lines())
    (tmp_path / "agg.conf").write_text(f"data-dir = {agg.dir}\n")
    site = Site(agg, *FOR_EVER) if way == "server" else None
    env = os.environ | {"KVMSTAT_TOKEN": site.token if site else "unused"}
    named = [f"--{way}", site.url if site else str(agg.dir if way == "data-dir" else tmp_path / "agg.conf")]
    command = run_json(AGG, "explain", *named, *HOURS, "--vm", "db", env=env)["findings"][0]["command"]
    assert shlex.split(command)[:5] == ["kvmstat-agg", "report", *named, "--host"]
    assert env["KVMSTAT_TOKEN"] not in command
    assert run_json(AGG, *shlex.split(command)[1:], env=env)["rows"]


def test_findings_fit_the_width(store):
    lines = store.run("explain", *HOURS, "--vm", "db", "--width", 60).stdout.splitlines()
    prose = [line for line in lines if line.startswith(" ") and "--" not in line]
    assert len(prose) > 3 and 50 < max(map(len, prose)) <= 60


def test_a_broken_command_is_the_same_command_to_a_shell(agg):
    agg.load([minute(0, {"it's --a \\' --b": HEALTHY + held_by("process", "hog", 20)}, "h --c")])
    text = agg.run("explain", *HOURS, "--width", 30).stdout
    printed = text[text.index("kvmstat-agg"):text.index("\n\n")]
    assert printed.count("\\\n") >= 4
    assert run("bash", "-c", f"printf '%s\\n' {printed}").stdout.splitlines() == shlex.split(
        agg.json("explain", *HOURS)["findings"][0]["command"])


def test_on_selects_pairs_of_host_and_vm(store):
    crossed = store.json("explain", *HOURS, "--host", "hv05,hv09", "--vm", "i-1,i-4")
    paired = store.json("explain", *HOURS, "--on", "hv05=i-1", "--on", "hv09=i-4")
    assert crossed["findings"] and not paired["findings"] and paired["vms"] == 2


def test_a_backtest_s_command_has_only_the_slow_vm_of_each_host(agg):
    """Each host has all the names."""
    slow = {"hv1": "a", "hv2": "b", "hv3": "a"}
    agg.load(minute(number, {vm: [exits("CPUID", 30 if number >= 30 and slow.get(host) == vm else 10)]
                             for vm in "abcdefghijklmnop"}, host)
             for number in range(45) for host in (*slow, "hv4"))
    alerts = [alert for alert in agg.json("alerts", "--backtest")["alerts"] if alert["hosts"] == 3]
    assert alerts and all(agg.json(*shlex.split(alert["command"])[1:])["vms"] == 3 for alert in alerts)
