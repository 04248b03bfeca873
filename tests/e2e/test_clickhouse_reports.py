"""The ClickHouse store gives the reports of the SQLite store, from raw rows and from rollups."""
import json
import random
import time

import pytest

from clickhouse import assert_close
from harness import Aggregator
from samples import CODES, EPOCH_S, WINDOW, between, cell, summary

FIELDS = ("--fields", "+stddev_t,p50_t,p999_t,rate,hosts,vms")
AWKWARD = ["it's", "back\\slash", "a\tb\nc", "'); DROP TABLE data; --", "{x:String}", "%_*", "žluťoučký 🐎"]
QUESTIONS = [
    (),
    ("--group-by", "class,host_group"),
    ("--group-by", "label:kernel", "--time-quantum", "1h"),
    ("--group-by", "label:rack", "--host-group", "p*"),
    ("--group-by", "host", "--label", "kernel=6.1"),
    ("--group-by", "host,ev_name", "--host", "hv[12]", "--time-quantum", "90s"),
    ("--group-by", "vm", "--no-idle"),
    ("--group-by", "vm_id", "--vm", "id-1*", "--time-quantum", "1m"),
    ("--group-by", "vm,vcpu", "--vcpu", "1"),
    ("--event", "ioport"),
    ("--host-group", "nobody"),
    ("--vm", "nothing"),
]


def fleet(seed, epoch_s=EPOCH_S):
    """Six hosts that report now and then over three days, and change their kernel on the way."""
    rng = random.Random(seed)
    times_s = [base + 10 * step for base in (0, 3540, 50000, 86370, 180000) for step in range(14)]
    for at_s in times_s:
        for number in range(6):
            cells = [cell(reason, f"vm{vm}", {rng.randrange(200, 10 ** rng.randrange(3, 8)): rng.randrange(1, 999)
                                              for _ in range(4)}, vm_id=f"id-{number}{vm}", vcpu=rng.randrange(2))
                     for vm in range(3) for reason in rng.sample(sorted(CODES), 3)]
            cells.append(cell("CPUID", "vm0", {5000: 2}, event="ioport", isa="", code=0xcf8 * 2 + 1,
                              ev_name="0xcf8:POUT"))
            if rng.random() > 0.1:
                yield summary(f"hv{number}", cells, at_s, ["prod", "test"][number % 2], epoch_s, rack=f"r{number % 3}",
                              kernel="6.1" if at_s < 3600 * number else "6.12") | {"lost_events": rng.randrange(3)}


def assert_equal_reports(ours, theirs, windows, questions=QUESTIONS):
    for window in windows:
        for question in questions:
            assert_close(ours.json("report", *window, *FIELDS, *question),
                         theirs.json("report", *window, *FIELDS, *question), (window, question))


def test_reports_equal_those_of_sqlite_with_late_and_repeated_lines(agg, new_store):
    store, lines = new_store(), list(fleet(1))
    random.Random(1).shuffle(lines)
    for part in lines[:300], lines[200:]:
        agg.load(part)
        store.load(part)
    assert_equal_reports(store, agg, [between(0, 4 * 86400), between(35, 180075)])
    assert_close(*([host | {"last_seen": 0, "age_ns": 0} for host in each.json("hosts")["hosts"]]
                   for each in (store, agg)))


def test_export_moves_a_store_over_and_back(agg, new_store, spawn, tmp_path):
    store, back = new_store(), Aggregator(tmp_path / "back", spawn)
    agg.load(fleet(2))
    lines = agg.run("export").stdout
    store.run("import", "-", input=lines)
    assert "left out" in store.run("import", "-", input=lines).stderr
    exported = store.run("export").stdout
    assert len(exported.splitlines()) == len(lines.splitlines())
    back.run("import", "-", input=exported)
    for each in store, back:
        assert_equal_reports(each, agg, [between(0, 4 * 86400)], QUESTIONS[::3])


@pytest.mark.parametrize("durations", [
    [{10 ** 15 + 1: 10 ** 6, 10 ** 15 + 2: 1}, {10 ** 15 + 3: 10 ** 6}],  # a float's squares would be all error
    [{2 ** 40: 2 ** 52}, {2 ** 40 + 2 ** 20: 2 ** 52}],  # totals of 93 bits, and buckets of 53
    [{1: 2 ** 33}, {2 ** 62: 2 ** 20}],  # M2 past 128 bits
    [{777: 3}, {777: 5}],
])
def test_merging_is_exact(agg, new_store, durations):
    store = new_store()
    lines = [summary(f"hv{host}", [cell("MSR_WRITE", "vm", durations[(host + at) % 2])], 10 * at)
             for host in range(4) for at in range(8)]
    agg.load(lines)
    store.load(lines)
    assert_equal_reports(store, agg, [WINDOW, between(10, 50)], [(), ("--group-by", "vm")])
    row = store.json("report", *WINDOW, *FIELDS)["rows"][0]
    whole = cell("MSR_WRITE", "vm", {ns: 16 * sum(each.get(ns, 0) for each in durations)
                                     for ns in durations[0] | durations[1]})
    assert (row["sample"], row["time"]) == (whole["sample"], whole["time"])
    assert row["stddev_t"] == pytest.approx((whole["m2"] / (whole["sample"] - 1)) ** 0.5, rel=1e-9, abs=0.06)


def test_names_and_globs_stay_data(agg, new_store):
    store = new_store()
    plain = [name for name in AWKWARD if name.isprintable()]
    lines = [summary(host, [cell("MSR_WRITE", vm, {900: 1 + n}) for n, vm in enumerate(AWKWARD)], group=host,
                     kernel=host) for host in plain]
    agg.load(lines)
    store.load(lines)
    assert_equal_reports(store, agg, [WINDOW], [("--group-by", "vm", "--vm", name) for name in AWKWARD] + [
        ("--group-by", "host", "--host", name, "--host-group", name, "--label", f"kernel={name}") for name in plain])
    store.run("hosts", "--forget", plain[2])
    assert {row["host"] for row in store.json("hosts")["hosts"]} == set(plain) - {plain[2]}


def test_periods_that_are_still_open_are_read_from_their_sources(agg, new_store):
    store, now_s = new_store(), int(time.time()) // 10 * 10
    lines = [summary(f"hv{host}", [cell("CPUID", "vm", {500 + at: 1 + host})], at, epoch_s=now_s - 100)
             for host in range(4) for at in range(0, 150, 10)]
    agg.load(lines)
    store.load(lines)
    assert_equal_reports(store, agg, [("--since", f"@{now_s - 3 * 86400}", "--until", f"@{now_s + 3 * 86400}")],
                         [(), ("--group-by", "host"), ("--group-by", "vm", "--time-quantum", "1h")])


def test_diff_is_the_same(agg, new_store):
    store, lines = new_store(), list(fleet(3))
    agg.load(lines)
    store.load(lines)
    question = ("diff", *between(0, 86400), "--host-group", "prod", "--vs", "--host-group", "test", "--format", "json")
    assert_close(*(json.loads(each.run(*question, status=None).stdout) for each in (store, agg)))
