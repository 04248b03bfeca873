"""What a report says beside its rows: whose coverage it is, why it is empty, and what its numbers lack."""
import os

import pytest

from harness import AGENT, DATA, run
from samples import WINDOW, between, cell, summary

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"


def stay(host, since_s, until_s, *vms, **more):
    cells = [cell("MSR_WRITE", vm, {1000: 100}, **({"vm_id": UUID} if vm == "mover" else {})) for vm in vms]
    return [summary(host, cells, at_s, kernel="6.1.0-25", rack="r1") | more for at_s in range(since_s, until_s, 10)]


@pytest.fixture(scope="module")
def fleet(module_store):
    """hv02 has a gap and loses events. hv03 falls silent, after one of its VMs has moved to hv01."""
    module_store.load(stay("hv01", 0, 100, "web-1", "brief") + stay("hv01", 100, 600, "web-1", "mover")
                      + stay("hv02", 0, 300, "db-1", lost_events=1) + stay("hv02", 350, 600, "db-1", lost_events=1)
                      + stay("hv03", 0, 100, "db-2", "mover") + stay("hv03", 100, 200, "db-2"))
    return module_store


@pytest.mark.parametrize("vm, known, reporting, missing, lost, blamed", [
    ("web-1", 1, 1, 0, 0, ""), (UUID.upper(), 1, 1, 0, 0, ""), ("db-1", 1, 1, 5, 25, "hv02"),
    ("db-2", 1, 0, 30, 0, "hv03"), ("db-*", 2, 1, 35, 25, "hv02 hv03"), ("!db-1", 3, 2, 35, 25, "hv02 hv03")])
def test_the_coverage_of_a_vm_is_that_of_its_hosts(fleet, vm, known, reporting, missing, lost, blamed):
    report = fleet.json("report", *between(300, 600), "--vm", vm)
    assert [report["coverage"][name] for name in ("hosts_known", "hosts_reporting", "missing_quanta", "lost_events")
            ] == [known, reporting, missing, lost]
    assert " ".join(host for host in ("hv01", "hv02", "hv03") if host in " ".join(report["notes"])) == blamed


@pytest.mark.parametrize("argv, unmatched", [
    (["--host", "hv01,hv2"], "hv2"), (["--host", "hv01", "--host", "hv9*", "--host", "x"], "'hv9*', x"),
    (["--vm", "web-1,wbe-2"], "wbe-2"), (["--host-group", "prod,lba"], "lba"),
    (["--host", "hv01,hv02"], None), (["--host", "hv01,hv02", "--vm", "web-1"], None),
    (["--vm", f"db-1,{UUID.upper()},web-*"], None), (["--host", "hv0*,!hv09"], None),
    (["--ev-name", "MSR_WRITE,msr"], None)])
def test_a_mistyped_name_does_not_hide_behind_the_rest_of_its_list(fleet, argv, unmatched):
    report = fleet.json("report", *between(0, 600), *argv)
    assert report["rows"] and [note for note in report["notes"] if "matched" in note] == (
        [f"Of the list for {argv[0]}, nothing in this window matched {unmatched}."] if unmatched else [])


@pytest.mark.parametrize("argv, first", [
    (["--vm", "wbe-1"], "--vm wbe-1; the nearest is web-1."),
    (["--vm", UUID[:-1] + "f"], f"the nearest is {UUID}."),
    (["--vm", "mail"], "--vm mail; there is db-1, "),
    (["--host", "hv1"], "--host hv1; the nearest is hv01."),
    (["--host-group", "prd"], "--host-group prd; the nearest is prod."),
    (["--label", "kernel=6.1.0-52"], "the nearest is kernel=6.1.0-25."),
    (["--label", "kernal=6.1.0-25"], "no host has the label kernal; the nearest is kernel."),
    (["--ev-name", "MSR_WRIT"], "--ev-name MSR_WRIT; the nearest is MSR_WRITE."),
    (["--vm", "web-1", "--ev-name", "MSR_WRIT"], "the nearest is MSR_WRITE."),
    (["--vm", "brief"], "--vm brief in this window."),
    (["--event", "msr"], "Nothing matched in this window."),
])
def test_an_empty_report_says_first_that_nothing_matched(fleet, argv, first):
    line = fleet.run("report", *between(300, 600), *argv).stdout.splitlines()[0]
    assert line.startswith("No samples. Nothing matched") and first in line
    assert fleet.json("report", *between(300, 600), *argv)["notes"][0] == line.removeprefix("No samples. ")


def test_a_vm_that_is_not_in_the_window_blames_no_host_and_says_when_it_was(fleet):
    report = fleet.json("report", *between(300, 600), "--vm", "brief")
    assert report["coverage"]["hosts_known"] == 0 and "hv0" not in " ".join(report["notes"])
    assert "They have some in: --since 2026-01-01T00:00:00Z" in report["notes"][1]


def test_a_recording_suggests_the_nearest_reason_too():
    text = run(AGENT, "report", DATA / "recordings" / "intel-6.1.dat", "--ev-name", "IO_INSTRUCTON").stdout
    assert text.startswith("No samples. Nothing matched --ev-name IO_INSTRUCTON; the nearest is IO_INSTRUCTION.")


@pytest.mark.parametrize("zone, quantum, start", [
    ("CET-1", "1d", "01:00:00 CET"), ("IST-5:30", "1h", "05:30:00 IST"), ("EST5", "1d", "19:00:00 EST"),
    ("CET-1", "1h", None), ("UTC", "1d", None)])
def test_quanta_that_do_not_start_where_local_ones_would_say_so(agg, zone, quantum, start):
    agg.load(stay("a", 0, 10, "web"))
    text = agg.run("report", *WINDOW, "--time-quantum", quantum, env={**os.environ, "TZ": zone}).stdout
    assert ("follow UTC" in text) == bool(start) and (not start or text.endswith(f"{start}.\n"))


def test_a_high_share_of_unpaired_exits_shows_among_many_good_hosts(agg):
    agg.load([line for n in range(150) for line in stay(f"good{n}", 0, 20, "web", unpaired=1)]
             + stay("old", 0, 20, "timers", "db", unpaired=200, labels={"kernel": "5.10.0"}))
    for argv, says in ((), "Kernel 5.10.0"), (("--group-by", "host"), "Host old"), (("--vm", "db"), "Host old"):
        text = agg.run("report", *WINDOW, *argv).stdout
        assert "unpaired exits (up to 50.0% of a host's)" in text and says in text
        assert agg.json("report", *WINDOW, *argv)["coverage"]["percent_unpaired"] == 50
    assert "unpaired" in agg.run("report", *WINDOW, "--format", "csv").stderr
    for argv in ("--host", "good1*"), ("--vm", "web"):
        assert "up to" not in agg.run("report", *WINDOW, *argv).stdout.lower()
