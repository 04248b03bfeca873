"""Parts, overhead, stops, wake-ups and classes in reports, on both stores."""
import csv
import io

import pytest

from samples import EPOCH_S, WINDOW, cell
from split_fleet import MS, PARTS, S, line, plain_cells, split_cells, stated, stop, wakeup
from top import Top
from web import Site

SHARES = [f"percent_{part}" for part in PARTS]
LEVELS = ("vm", "vm_id", "host", "host_group")
# Whole days, hours and minutes are read from rollups.
WINDOWS = [("--since", f"@{EPOCH_S}", "--until", f"@{EPOCH_S + length}") for length in (86400, 3600, 120, 119)]


def report(agg, *options):
    return agg.json("report", *WINDOW, *options)


def values(agg, by, fields, *options):
    rows = report(agg, "--group-by", by, "--sort", by, "--fields", fields, *options)["rows"]
    return [tuple(row.values()) for row in rows]


def said(answer, words):
    return any(words in note for note in answer["notes"])


def at_every_level(agg, field):
    return {agg.json("report", *window, "--group-by", by, "--fields", field)["rows"][0][field]
            for by in LEVELS for window in WINDOWS}


def test_shares_are_of_what_was_split_and_absent_elsewhere(store):
    store.load([line("new", split_cells("a")), line("old", plain_cells("b"))])
    assert values(store, "host", "parts") == [(30, 10, 60, 0, 0), (None,) * 5]
    both = report(store, "--group-by", "host_group", "--fields", "+parts")
    assert [both["rows"][0][share] for share in SHARES] == [30, 10, 60, 0, 0]
    assert said(both, "only 50% of this time")
    assert report(store, "--host", "new", "--fields", "+parts")["notes"] == []
    assert said(report(store, "--host", "old", "--fields", "+parts"), "Parts were not measured")


@pytest.mark.parametrize("cells, percent", [
    (plain_cells("a"), 25),
    (split_cells("a"), 40),
    (plain_cells("a") + [cell("HLT", "a", {MS: 1000}, code=40, ev_name="PAUSE_INSTRUCTION")], 50),
    (plain_cells("a") + [cell("HLT", "a", {MS: 1000}, **{"class": "memory"})], 50),
    (plain_cells("a") + [stop("a", 2 * S)], 50),
    (plain_cells("a") + [cell("CPUID", "a", {MS: 500}, event="ioport", isa="", code=2, ev_name="0x1:PIN")], 25),
], ids=["plain", "wake-ups", "spinning", "page wait", "stop", "access"])
def test_overhead_follows_from_cells_whatever_is_selected(store, cells, percent):
    store.load(line("hv1", cells, at_s) for at_s in (0, 10, 70))
    for selection in ((), ("--ev-name", "HLT"), ("--class", "msr"), ("--no-idle",)):
        assert values(store, "vm", "percent_overhead", *selection) == [(percent,)]
    for event in {each["event"] for each in cells}:
        assert values(store, "host_group", "percent_overhead", "--event", event) == [(percent,)]


def test_a_halt_across_quanta_does_not_distort_overhead(store):
    exits = cell("MSR_WRITE", "a", {MS: 1000})
    store.load([line("hv1", [exits]), *(line("hv1", [], at_s, {"a": {}}) for at_s in range(10, 70, 10)),
                line("hv1", [cell("HLT", "a", {76 * S: 1})], 70)])
    assert at_every_level(store, "percent_overhead") == {25}


def test_an_agents_measures_come_before_its_cells(store):
    store.load([line("hv1", plain_cells("a"), vms={"a": stated(8, 1)})])
    assert at_every_level(store, "percent_overhead") == {12.5}


def test_old_and_new_data_in_one_rollup_both_count(store):
    store.load([line("hv1", plain_cells("a")),
                line("hv1", [cell("MSR_WRITE", "a", {MS: 6000})], 10, {"a": stated(10, 6, parts=False)})])
    assert at_every_level(store, "percent_overhead") == {50}


def test_overhead_with_parts_does_not_pass_for_overhead_without(store):
    store.load([line("new", split_cells("a")), line("old", plain_cells("b")),
                line("bare", plain_cells("c"), vms={"c": {"vcpu_ns": 0}}) | {"host_group": "test"}])
    assert values(store, "host", "percent_overhead,percent_split,percent_stopped") == [
        (None, None, None), (40, 100, 0), (25, 0, None)]
    for by in LEVELS:
        answer = report(store, "--group-by", by, "--fields", "percent_overhead")
        assert said(answer, "do not compare") and said(answer, "some VMs is unknown")
    assert report(store, "--host", "new", "--fields", "percent_overhead")["notes"] == []


def stopped_fleet(minutes=1, since_s=0):
    return [line("hv1", split_cells("web") + (split_cells("db") if at_s < since_s else []), at_s,
                 {"web": stated(5, 2), "db": stated(5, 2) if at_s < since_s else stated(0, 0, 10)})
            for at_s in range(0, 60 * minutes, 10)]


def test_a_vm_has_a_row_while_it_is_stopped(store):
    store.load(stopped_fleet())
    assert values(store, "vm", "vm,sample,mean_t,p99_t,percent_overhead,percent_stopped") == [
        ("db", 0, None, None, None, 100), ("web", 6000, MS, MS, 40, 0)]
    assert values(store, "vm_id", "percent_stopped", "--vm", "db") == [(100,)]
    assert values(store, "host", "percent_stopped") == [(50,)]
    usual = report(store, "--group-by", "vm")
    assert len(usual["rows"]) == 1 and said(usual, "stopped")


def test_a_stop_is_in_no_latency(store):
    store.load([line("hv1", plain_cells("a") + [stop("a", 4 * S)])])
    assert report(store)["mean_exit_latency"] == MS
    assert values(store, "vm", "max_t,percent_stopped") == [(MS, 40)]
    assert values(store, "ev_name", "class", "--ev-name", "stopped") == [("idle",)]


def test_a_limit_alerts_while_a_stop_lasts(store):
    store.load(stopped_fleet(12, since_s=300))
    [alert] = store.backtest("[alert stops]\nlimit = percent_stopped > 50%\nby = vm\n")
    assert (alert["vm"], alert["onset"], alert["end"], alert["value"]) == ("db", "2026-01-01T00:05:00Z", None, 100)
    assert "exits" not in alert["summary"]


def test_wakeups_are_reported_compared_and_alerted_on(agg):
    agg.load(line("hv1", plain_cells("a") + [wakeup("a", {20_000 if at_s < 1800 else 400_000: 1000})], at_s)
             for at_s in range(0, 2400, 10))
    assert values(agg, "vm", "max_t", "--event", "wakeup") == [(400_000,)]
    sides = [("--since", f"@{EPOCH_S + since_s}", "--until", f"@{EPOCH_S + since_s + 600}") for since_s in (0, 1800)]
    assert agg.json("diff", "--event", "wakeup", *sides[0], "--vs", *sides[1])["overall"]["ratio"] == 20
    alerts = agg.backtest("[alert wake]\nevent = wakeup\nlatency = on\nlimit = mean_t > 100us\n")
    assert sorted((alert["kind"], alert["event"]) for alert in alerts) == [("latency", "wakeup"), ("limit", "wakeup")]


def test_one_reason_falls_into_several_classes(store):
    store.load([line("new", [cell("MSR_WRITE", "a", {1000: count}, **{"class": name})
                             for name, count in (("timer", 90), ("ipi", 9), ("msr", 1))]),
                line("old", [cell("MSR_WRITE", "b", {1000: 1000}), cell("HLT", "b", {MS: 5})])])
    assert values(store, "ev_name", "ev_name,class,sample", "--host", "new") == [("MSR_WRITE", None, 100)]
    assert values(store, "class", "class,sample", "--class", "Timer,ipi") == [("ipi", 9), ("timer", 90)]
    assert values(store, "host", "sample", "--class", "!timer") == [(10,), (1000,)]
    assert values(store, "host", "sample", "--class", "idle") == [(5,)]
    assert said(report(store, "--class", "timer"), "from the reason alone")
    assert said(report(store, "--group-by", "class"), "from the reason alone")
    assert report(store, "--group-by", "class", "--host", "new")["notes"] == report(store)["notes"] == []
    assert "timer" in store.run("report", "--class", "timers", status=2).stderr


def test_a_halt_that_waited_for_a_page_is_told_from_the_idle_ones(agg):
    agg.load([line("hv1", plain_cells("a") + [cell("HLT", "a", {MS: 7}, **{"class": "memory"})])])
    table = [row.split()[:3] for row in agg.run("report", *WINDOW).stdout.splitlines()]
    assert ["HLT", "idle", "1000"] in table and ["HLT", "memory", "7"] in table


def test_only_the_table_for_people_grows_and_only_where_there_are_parts(agg):
    agg.load([line("hv1", split_cells("a"), vms={"a": stated(5, 2, 1)}), line("old", plain_cells("b"))])

    def heading(*options):
        return agg.run("report", *WINDOW, "--group-by", "vm", *options).stdout.splitlines()[0]

    assert heading("--host", "hv1").split()[-4:] == ["P99", "Overhead%", "Stopped%", "Mostly"]
    assert heading().split()[-2:] == ["P99", "Mostly"]
    assert heading("--host", "old").endswith("P99")
    assert heading("--host", "hv1", "--ns").endswith("P99 (ns)")
    assert next(csv.reader(io.StringIO(heading("--host", "hv1", "--format", "csv"))))[-1] == "p99_t"


def test_a_server_and_top_show_the_same(agg):
    agg.load([*stopped_fleet(), line("old", plain_cells("b"))])
    site = Site(agg)
    for options in (("--host", "hv1"), ("--fields", "+parts,percent_overhead,percent_stopped"), ("--class", "msr")):
        for form in ("table", "json"):
            argv = ("report", *WINDOW, "--group-by", "vm", "--format", form, *options)
            assert agg.run(*argv, "--server", site.url).stdout == agg.run(*argv).stdout
    top = Top("--data-dir", agg.dir, *WINDOW, "--host", "hv1")
    try:
        top.wait_for_table()
        assert all(word in top.drawn for word in (b"Overhead%", b"Stopped%", b"40.00%", b"100.00%")), top.drawn.decode()
    finally:
        top.close()
