"""What every kind of store must do. A module runs it by importing all of it. The kind is that of one fixture:

    new_store(): returns an Aggregator on a new, empty store, each time that it is called.

The one in conftest.py is for ClickHouse, and test_store.py overrides it for SQLite.
"""
import json
import random
import signal
import time

import pytest

from delivery import BACKLOG, SECOND, Client, request
from harness import AGG, DATA, json_lines, wait_until
from samples import WINDOW, at, between, cell, summary

GROUPINGS = ("ev_name", "host_group,label:kernel", "host", "vm,ev_name", "label:rack")
EXACT = ("-F", "+p50_t,+rate,+vms,+hosts")


@pytest.fixture
def store(new_store):
    return new_store()


def one(host, at_s, **more):
    return summary(host, [cell("MSR_WRITE", "web", {1000: 1})], at_s, **more)


def fleet(seed=1):
    """Three hosts around the end of an hour, with gaps, one of which gets a new kernel."""
    rng = random.Random(seed)
    return [summary(host, [cell(reason, vm, {rng.randrange(1, 10 ** rng.randrange(2, 9)): rng.randrange(1, 900)
                                             for _ in range(4)})
                           for reason in ("HLT", "MSR_WRITE", "CPUID") for vm in ("web", "db") if rng.random() < 0.8],
                    at_s, kernel="new" if host == "hv1" and at_s > 3620 else "old", rack=host[-1])
            | {"lost_events": rng.randrange(2)}
            for at_s in range(3420, 3900, 10) for host in ("hv1", "hv2", "hv3") if rng.random() < 0.9]


def samples(lines, since_s=0, until_s=86400):
    return sum(each["sample"] for line in lines if at(since_s) <= line["start"] < at(until_s) for each in line["cells"])


def reports(store, *window):
    """All that must be equal. Notes may differ, as a copy may have other holes where there was no data."""
    return [(report["rows"], report["total"], report["coverage"])
            for report in (store.json("report", *(window or WINDOW), "--group-by", keys, *EXACT) for keys in GROUPINGS)]


def notes(store, *options):
    return " ".join(store.json("report", *options).get("notes", []))


def coverage(store, *options):
    found = store.json("report", *options)["coverage"]
    return found["hosts_known"], found["hosts_reporting"], found["missing_quanta"]


def exported(store, *options):
    return [json.loads(line) for line in store.run("export", *options).stdout.splitlines()]


def expire(store, *keep):
    """Serves until the levels that `keep` shortens are gone."""
    server = store.serve(*(word for name in keep for word in (f"--keep-{name}", "1ms")))
    left = {"detail": ("minute", None), "minutes": ("hour", None), "hours": ("hour", "group")}[keep[-1]]

    def gone():
        kinds = {(line.get("rollup"), line.get("detail")) for line in exported(store)}
        return kinds == {left} and all("widened" in notes(store, *between(3430, 3890), "--group-by", keys)
                                       for keys in GROUPINGS[:1 if left[1] else None])
    wait_until(gone, f"{keep} to expire")
    assert server.stop() == 0


@pytest.mark.parametrize("since_s, until_s", [(0, 86400), (3430, 3890), (3600, 7200), (3541, 3599), (3660, 3780)])
def test_any_window_holds_the_summaries_that_start_in_it(store, since_s, until_s):
    lines = fleet()
    store.load(lines)
    for keys in ("ev_name", "host,ev_name", "vm,ev_name"):
        report = store.json("report", *between(since_s, until_s), "--group-by", keys)
        assert report["total"]["sample"] == samples(lines, since_s, until_s)


def test_late_summaries_reach_every_level(new_store):
    lines, at_once, late = fleet(), new_store(), new_store()
    at_once.load(lines)
    for part in range(3):
        late.load(lines[part::3][::-1])
    for window in WINDOW, between(3600, 7200), between(3430, 3890):
        assert reports(late, *window) == reports(at_once, *window)


def test_importing_a_file_twice_counts_it_once(store):
    lines = fleet()
    store.load(lines + lines[:9])
    before = reports(store)
    store.load(lines)
    assert reports(store) == before
    assert before[0][1]["sample"] == samples(lines)


def test_two_runs_in_one_quantum_both_count_and_a_resent_one_does_not(store):
    store.load([one("hv1", 0) | {"run": run, "sequence": 1} for run in (7, 8, 7)])
    assert store.json("report", *WINDOW)["total"]["sample"] == 2
    assert coverage(store, *WINDOW) == (1, 1, 0)


def test_hosts_with_different_quanta_merge(store):
    store.load([one("fast", at_s) | {"length_ns": SECOND} for at_s in range(120)]
               + [one("slow", at_s) | {"length_ns": 60 * SECOND} for at_s in (0, 60)])
    options = (*WINDOW, "--time-quantum", "10s", "--group-by", "quantum")
    assert [row["sample"] for row in store.json("report", *options)["rows"]] == [61, 61]
    assert "widened from 10s to 1m" in notes(store, *options)
    assert len(store.json("report", *options, "--host", "fast")["rows"]) == 12
    assert coverage(store, *WINDOW) == (2, 2, 0)


def test_a_window_inside_one_quantum_is_widened(store):
    store.load([one("hv1", at_s) for at_s in (0, 10, 20)])
    assert store.json("report", *between(12, 15))["total"]["sample"] == 1
    assert "widened" in notes(store, *between(12, 15))


def test_history_stays_under_the_old_group_and_labels(store):
    store.load([one("hv1", 10, group="prod", kernel="b"), one("hv1", 20, group="prod", kernel="b")])
    store.load([one("hv1", 0, group="canary", kernel="a")])
    rows = store.json("report", *WINDOW, "--group-by", "host_group,label:kernel")["rows"]
    assert [(row["host_group"], row["label:kernel"], row["sample"]) for row in rows] == [
        ("prod", "b", 2), ("canary", "a", 1)]
    assert [(host["host_group"], host["labels"]) for host in store.json("hosts")["hosts"]] == [
        ("prod", {"kernel": "b"})]
    assert coverage(store, *WINDOW, "--host-group", "canary") == (1, 1, 0)


def test_coverage_says_exactly_what_is_lacking(store):
    store.load([one("whole", at_s) for at_s in range(0, 300, 10)]
               + [one("gappy", at_s) for at_s in range(0, 300, 10) if at_s not in (50, 60, 250)]
               + [one("died", at_s) for at_s in range(0, 100, 10)]
               + [one("new", at_s) for at_s in range(200, 300, 10)])
    assert coverage(store, *WINDOW) == (4, 4, 3 + 20)
    assert coverage(store, *between(60, 100)) == (3, 3, 1)
    assert coverage(store, *between(120, 180)) == (3, 2, 6)
    assert coverage(store, *WINDOW, "--host", "whole") == (1, 1, 0)
    assert "Nothing came from died" in notes(store, *between(120, 180))
    assert "died (20), gappy (3)" in notes(store, *WINDOW)
    store.run("hosts", "--forget", "died")
    assert coverage(store, *between(120, 180)) == (2, 2, 0)
    assert store.json("report", *WINDOW, "--host", "died")["total"]["sample"] == 10


def test_a_backlog_closes_the_gap_before_an_agents_first_summary(store):
    store.serve()
    start_s = int(time.time()) - 100
    window = ("--since", f"@{start_s - 50}", "--until", f"@{start_s + 6}")
    with Client(store.endpoint, store.enroll("prod")) as client:
        for sequence, missing in (5, 4), (4, 3), (1, 2), (4, 2), (3, 1), (2, 0):
            client.ask(request(sequence=sequence, kind=BACKLOG, start_ns=(start_s + sequence) * SECOND))
            assert coverage(store, *window) == (1, 1, missing)
    assert store.json("report", *window)["total"]["sample"] == 5 * 3
    assert coverage(store, "--since", f"@{start_s + 10}", "--until", f"@{start_s + 30}") == (1, 0, 20)


def test_an_empty_report_says_why_and_where_there_is_data(store):
    store.load([])
    assert "no data yet" in notes(store)
    store.load([one("hv1", 0) | {"events": ["vmexit"]}])
    assert f"--since {at(0)} --until {at(10)}" in notes(store)
    assert "the groups prod and the hosts hv1" in notes(store, *WINDOW, "--host-group", "prd")
    assert "--event vmexit" in notes(store, *WINDOW, "--event", "mmio")
    assert "matches the selection" in notes(store, *WINDOW, "--vm", "nobody")


def test_percentiles_under_a_limit_are_those_of_the_whole_report(store):
    store.load([summary(f"hv[{host}]", [cell("CPUID", "web", {900 + host: 90, 5000 * (host + 1): 9, 10 ** 7: 1})], at_s)
                for host in range(12) for at_s in range(50, 130, 10)])
    options = (*WINDOW, "--group-by", "vm", "--sort", "mean_t")
    assert store.json("report", *options, "--limit", "2")["rows"] == store.json("report", *options)["rows"][:2]


@pytest.mark.parametrize("keep", [(), ("detail",), ("detail", "minutes")], ids=["raw", "minutes", "hours"])
def test_an_export_gives_the_same_reports_at_the_finest_level_left(new_store, keep):
    first, second = new_store(), new_store()
    first.load(fleet() + [summary("hv4", [cell("HLT", "idle", {2 ** 62 + 1: 9})], at_s) for at_s in (3500, 3510)])
    before = reports(first)
    if keep:
        expire(first, *keep)
    lines = exported(first)
    for target in second, second, first:
        target.load(lines)
    assert reports(first) == reports(second) == before
    assert before[0][1]["time"] > 2 ** 66
    assert sorted(map(json.dumps, exported(second))) == sorted(map(json.dumps, lines))
    assert reports(second, *between(3430, 3890)) == reports(first, *between(3430, 3890))
    second.load(fleet())
    assert reports(second) == before


def rolled_up(host, at_s, seconds, period="hour", **more):
    """What is left of one(host, ...) in each quantum of so many seconds."""
    cover = {"start": at(at_s), "length_ns": seconds * SECOND, "quantum_ns": 10 * SECOND}
    return (summary(host, [cell("MSR_WRITE", "web", {1000: seconds // 10})], at_s, **more)
            | {"rollup": period, "length_ns": seconds * SECOND, "covers": [cover]})


def of_group(line):
    """A group's rollup and its host's coverage."""
    return line | {"detail": "group", "host": "", "covers": []}, line | {"detail": "group", "cells": []}


def refusal(store, lines):
    return store.run("import", "-", input=json_lines(lines), status=1).stderr


def test_a_rollup_past_the_limits_of_one_summary_is_imported(new_store):
    first, second = new_store(), new_store()
    first.load([summary("hv1", [cell("CPUID", "web", {1000: 2 ** 53})], at_s) | {"lost_events": 2 ** 53}
                for at_s in (3420, 3430, 3440)])
    expire(first, "detail")
    second.load(exported(first))
    assert reports(second) == reports(first)
    assert second.json("report", *WINDOW)["total"]["sample"] == 3 * 2 ** 53


def test_a_rollup_that_the_store_has_only_in_part_fails_the_import(store):
    store.load([one(host, at_s) for host in ("hv1", "hv2") for at_s in (0, 10)])
    said = refusal(store, [rolled_up("hv1", 0, 20), rolled_up("hv2", 0, 600), rolled_up("hv2", 3600, 600)])
    assert "left out 1 that the store already had" in said
    assert f"for their time: 1, first the hour of host hv2 from {at(0)}" in said
    assert store.json("report", *WINDOW)["total"]["sample"] == 4 + 60
    assert coverage(store, *between(0, 3600), "--host", "hv2") == (1, 1, 358)


def test_a_groups_rollup_that_was_left_out_does_not_count_as_covered(store):
    hours = [of_group(rolled_up("hv2", at_s, 3600))[0] for at_s in (0, 3600, 7200)]
    lines = [one("hv1", 3600), *hours, of_group(rolled_up("hv2", 0, 10800))[1]]
    for _ in range(2):
        assert f"for their time: 1, first the hour of group prod from {at(3600)}" in refusal(store, lines)
        assert store.json("report", *WINDOW)["total"]["sample"] == 1 + 720
        assert coverage(store, *between(3600, 7200))[:2] == (2, 1)


def test_a_longer_export_of_groups_adds_its_coverage(store):
    hours = [of_group(rolled_up("hv1", at_s, 3600))[0] for at_s in (0, 3600)]
    store.load([hours[1], of_group(rolled_up("hv1", 3600, 3600))[1]])
    store.load([*hours, of_group(rolled_up("hv1", 0, 7200))[1]])
    assert store.json("report", *WINDOW)["total"]["sample"] == 720
    assert coverage(store, *between(0, 3600)) == (1, 1, 0)


def test_imported_rollups_hide_no_detail_of_other_hosts(store):
    store.load([one("hv1", at_s) for at_s in (0, 10)])
    store.load(of_group(rolled_up("old", 0, 3600, group="retired")))
    report = store.json("report", *between(10, 20), "--host-group", "prod", "--group-by", "vm")
    assert report["total"]["sample"] == 1


def test_export_selects_hosts_and_times(store):
    lines = fleet()
    store.load(lines)
    chosen = exported(store, "--host", "hv2", *between(3500, 3610))
    assert [line["start"] for line in chosen] == [
        line["start"] for line in lines if line["host"] == "hv2" and at(3500) <= line["start"] < at(3610)]


def test_what_is_finer_than_is_left_is_widened_and_says_so(store):
    lines = fleet()
    store.load(lines)
    expire(store, "detail")
    assert store.json("report", *between(3490, 3610))["total"]["sample"] == samples(lines, 3480, 3660)
    assert "window was widened" in notes(store, *between(3490, 3610))
    assert "widened" not in notes(store, *between(3480, 3660))
    assert "widened from 90s to 2m" in notes(store, *WINDOW, "--time-quantum", "90s")
    store.load([one("replayed", at_s) for at_s in (3480, 3490)])
    assert store.json("report", *between(3490, 3610), "--host", "replayed")["total"]["sample"] == 1
    store.load(lines)
    assert store.json("report", *WINDOW)["total"]["sample"] == samples(lines) + 2


def test_groups_and_their_coverage_outlive_the_hosts_data(new_store):
    first, second = new_store(), new_store()
    first.load(fleet())
    options = (*WINDOW, "--group-by", "label:kernel,ev_name", *EXACT)
    before = first.json("report", *options)
    expire(first, "detail", "minutes", "hours")
    second.load(exported(first) * 2)
    for store in first, second:
        assert store.json("report", *options) == before
        assert "has expired" in notes(store, *WINDOW, "--group-by", "vm")


def test_old_data_is_not_thrown_away_on_arrival(store):
    store.serve().wait_for_log("keeping full detail for 6h, minutes for 7d, hours for 90d")
    ancient_s = -3 * 365 * 86400
    store.load([one("hv1", ancient_s + at_s) for at_s in (0, 10)])
    assert store.server.stop() == 0
    assert store.serve().stop() == 0  # upkeep takes a step before it can be stopped
    assert store.json("report", *between(ancient_s + 10, ancient_s + 20), "--vm", "web")["total"]["sample"] == 1


def test_an_import_that_is_killed_can_be_done_again(new_store, spawn, tmp_path):
    lines = [one(f"hv{host}", at_s) for at_s in range(0, 7200, 10) for host in range(12)]
    path = tmp_path / "fleet.jsonl"
    path.write_text(json_lines(lines))
    store, rng = new_store(), random.Random(6)
    store.load([])

    def totals():
        return {store.json("report", *window, "--group-by", keys)["total"]["sample"]
                for keys in ("ev_name", "vm") for window in (WINDOW, (*WINDOW, "--time-quantum", "450s"))}

    for _ in range(8):
        importing = spawn(AGG, "import", *store.store_options, path)
        time.sleep(rng.uniform(0, 0.25))
        importing.stop(signal.SIGKILL)
        # A server may finish an insert after its client has died.
        wait_until(lambda: len(totals()) == 1, "all levels to agree")
    store.run("import", path)
    assert totals() == {len(lines)}


def test_a_groups_minute_does_not_count_again_in_its_hour(store):
    store.load(of_group(rolled_up("hv1", 0, 3600)))
    assert "the minute of group prod" in refusal(store, of_group(rolled_up("hv1", 60, 60, "minute")))
    assert store.json("report", *WINDOW)["total"]["sample"] == 360


def test_the_export_of_the_first_release_still_imports(store):
    store.run("import", DATA / "formats" / "export-1.jsonl")
    check_golden(store)


def check_golden(store):
    """The samples of tests/data/formats: a day as a group's hours, a day as minutes, and a day of raw summaries."""
    for day in range(3):
        report = store.json("report", *between(day * 86400, (day + 1) * 86400), "--host-group", f"day{day}")
        assert [(row["ev_name"], row["sample"], row["time"], row["min_t"], row["max_t"]) for row in report["rows"]] == [
            ("MSR_WRITE", 300, 277200, 800, 2400), ("HLT", 15, 15 * 2 ** 62, 2 ** 62, 2 ** 62)]
        assert report["rows"][0]["p99_t"] == pytest.approx(1000, rel=0.07)
        assert (report["coverage"]["hosts_reporting"], report["coverage"]["missing_quanta"]) == (1, 5)
    rows = store.json("report", *between(86400, 3 * 86400), "--group-by", "vm")["rows"]
    assert [(row["host"], row["vm"], row["sample"]) for row in rows] == [("hv1", "wéb", 300), ("hv2", "wéb", 300)]


def test_losses_are_set_against_whichever_kind_a_host_measures(store):
    trips = {**cell("CPUID", "v", {900: 10 ** 6}), "event": "userspace", "code": 2, "ev_name": "KVM_EXIT_IO"}
    del trips["isa"]
    store.load({**summary(host, [trips], at_s), "lost_events": lost}
               for at_s in range(0, 360, 10) for host, lost in (("fine", 1), ("lossy", 10 ** 5)))
    alerts = store.json("alerts", "--backtest", *between(0, 360))["alerts"]
    assert [(alert["kind"], alert["host"]) for alert in alerts] == [("lossy", "lossy")]
