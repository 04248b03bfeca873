"""Rates and averages are right however the hosts' quanta lie in the window or in the rows' quantum."""
import random
import time

import pytest

from harness import wait_until
from samples import EPOCH_S, at, between, cell, summary
from store_suite import exported, notes

SECOND = 10 ** 9
FIELDS = ("--fields", "+rate,hosts,vms,vcpus")
# Name: group, quantum, phase, and the exits a second of each of its two VMs.
HOSTS = {"fast": ("a", 10, 0, 50), "slow": ("a", 300, 0, 700), "odd": ("b", 7, 3, 11), "same": ("c", 10, 0, 90)}
END_S = 7500


def quantum(host, start_s, length_s, rate=50, group="prod", measured_s=None, epoch_s=EPOCH_S):
    """Two VMs of three vCPUs, with `rate` exits a second each."""
    measured_s = measured_s or length_s
    names = [{"vm": f"{host}-{n}", "vm_id": f"id-{host}-{n}"} for n in range(2)]
    cells = [cell("MSR_WRITE", vm["vm"], {1000: rate * measured_s}, vm_id=vm["vm_id"]) for vm in names]
    return summary(host, cells, start_s, group, epoch_s) | {
        "length_ns": length_s * SECOND, "measured_ns": measured_s * SECOND,
        "vms": [vm | {"vcpu_ns": 3 * measured_s * SECOND} for vm in names]}


def figures(report):
    return [(row["rate"], row["hosts"], row["vms"], row["vcpus"]) for row in report["rows"]]


def check_random_report(store, rng):
    since_s = rng.randrange(300, 3000)
    until_s = since_s + rng.randrange(300, 4000)
    key = rng.choice(["ev_name", "host_group", "host", "vm", "vm_id"])
    selection, hosts = rng.choice([((), list(HOSTS)), (("--host-group", "a"), ["fast", "slow"]),
                                   (("--host-group", "b,c"), ["odd", "same"]), (("--host", "fast"), ["fast"]),
                                   (("--vm", "slow-*,odd-*"), ["slow", "odd"])])
    step = rng.choice([(), (), *(("--time-quantum", each) for each in ("15s", "7m", "10m", "1000s"))])
    argv = (*between(since_s, until_s), *selection, "--group-by", key, *step, *FIELDS)
    report = store.json("report", *argv)
    times = sorted({row.get("quantum") for row in report["rows"]})
    assert report["rows"] and not report["coverage"]["missing_quanta"], argv
    for row in report["rows"]:
        name = row.get("host") or row.get("vm", "").partition("-")[0]
        own = [name] if name else [host for host in hosts if row.get("host_group") in (None, HOSTS[host][0])]
        # The slivers at both ends of the window may hold no start of a slow host's quantum.
        if step and not name and row["quantum"] in (times[0], times[-1]) and row["hosts"] < len(own) - 0.5:
            continue
        vms = 1 if "vm" in row else 2
        expected = (sum(vms * HOSTS[host][3] for host in own), len(own), vms * len(own), 3 * vms * len(own))
        assert (row["rate"], row["hosts"], row["vms"], row["vcpus"]) == pytest.approx(expected, rel=1e-4), (
            argv, row, report["notes"])


def test_steady_hosts_have_their_true_rates_in_any_window_and_at_any_level(store):
    store.load(quantum(host, start_s, length_s, rate, group) for host, (group, length_s, phase_s, rate) in HOSTS.items()
               for start_s in range(phase_s, END_S, length_s))
    rng, rounds = random.Random(1), 10 if "--clickhouse" in store.store_options else 100
    for _ in range(rounds):
        check_random_report(store, rng)
    server = store.serve("--keep-detail", "1ms")
    wait_until(lambda: all("widened" in notes(store, *between(END_S - 95, END_S), "--group-by", key)
                           for key in ("ev_name", "host", "vm")), "the detail to expire")
    assert server.stop() == 0
    for _ in range(rounds):
        check_random_report(store, rng)


def test_the_unmeasured_part_of_a_quantum_does_not_lower_the_rate(agg):
    agg.load([quantum("a", 0, 10, measured_s=2), quantum("a", 10, 10), quantum("a", 20, 10, measured_s=5)])
    assert figures(agg.json("report", *between(0, 60), *FIELDS)) == [(100, 1, 2, 6)]
    assert figures(agg.json("report", *between(0, 60), *FIELDS, "--time-quantum", "10s")) == [(100, 1, 2, 6)] * 3
    assert figures(agg.json("report", *between(0, 60), *FIELDS, "--vm", "a-0")) == [(50, 1, 1, 3)]


def test_missing_quanta_lower_the_rate_and_the_coverage_says_so(agg):
    agg.load(quantum(host, at_s, 10) for host in "ab" for at_s in range(0, 100, 10) if (host, at_s) != ("a", 50))
    report = agg.json("report", *between(0, 100), *FIELDS)
    assert figures(report) == [(190, 1.9, 3.8, 11.4)] and report["coverage"]["missing_quanta"] == 1


def test_a_summary_of_several_quanta_from_an_agent_that_was_held_up(agg):
    agg.load([quantum("calm", at_s, 10) for at_s in range(0, 200, 10)] + [quantum("held", 50, 40)]
             + [quantum("held", at_s, 10) for at_s in range(0, 200, 10) if not 50 <= at_s < 90])
    for argv in between(0, 200), between(45, 65), between(60, 120), (*between(0, 200), "--time-quantum", "10s"):
        report = agg.json("report", *argv, *FIELDS)
        assert set(figures(report)) == {(200, 2, 4, 12)} and not report["coverage"]["missing_quanta"], argv
    assert "leaves out held" in notes(agg, *between(60, 80))
    assert figures(agg.json("report", *between(60, 80), "--host", "held", *FIELDS)) == [(100, 1, 2, 6)]


def test_in_a_large_fleet_agents_that_were_held_up_are_weighted_and_widen_nothing(store):
    """More of them than one scan lists, each for 30 s across the end of a minute; and the last one for 150 s."""
    def lines(host, held_s, length_s):
        yield quantum(host, held_s, length_s)
        yield from (quantum(host, at_s, 10) for at_s in range(0, 360, 10) if not held_s <= at_s < held_s + length_s)

    fleet = [line for n in range(140) for line in lines(f"h{n}", 50 + 60 * (n % 3), 30 if n < 69 else 10)]
    store.load(line | {"origin": "agent"} for line in [*fleet, *lines("stuck", 170, 150)])
    report = store.json("report", *between(0, 360), *FIELDS, "--time-quantum", "1m")
    assert [row[:2] for row in figures(report)] == [(100 * hosts, hosts) for hosts in (141, 141, 141, 140, 140, 141)]
    assert not report["coverage"]["missing_quanta"] and "held up, stuck for 150s" in report["notes"][0]
    report = store.json("report", *between(0, 360), *FIELDS, "--time-quantum", "1m", "--host", "stuck")
    assert figures(report) == [(100, 1, 2, 6)] * 2 and "from 1m to 3m: an agent was held up" in report["notes"][0]


def test_missing_quanta_after_a_long_summary_are_of_the_usual_length(agg):
    agg.load(quantum("a", *times) | {"origin": "agent"} for times in ((0, 10), (10, 10), (20, 40), (60, 30)))
    assert agg.json("report", *between(0, 150))["coverage"]["missing_quanta"] == 6


def test_a_quantum_that_is_not_due_yet_does_not_lower_the_rate(agg):
    now_s = int(time.time())
    lines = [quantum("fast", at_s, 10, epoch_s=0) for at_s in range(now_s - 3600, now_s - 9, 10)]
    lines += [quantum("slow", at_s, 900, epoch_s=0) for at_s in range(now_s - 3100, now_s - 900, 900)]
    agg.load(line | {"origin": "agent"} for line in lines)
    report = agg.json("report", "--since", f"@{now_s - 2000}", "--until", f"@{now_s}", *FIELDS)
    assert figures(report) == [(200, 2, 4, 12)]


def test_diff_takes_a_vms_rate_over_the_time_that_it_was_there(agg):
    lines = [quantum("a", at_s, 10) for at_s in range(0, 7200, 10)]
    for line in lines[30:360]:
        line["cells"], line["vms"] = line["cells"][1:], line["vms"][1:]
    agg.load(lines + [quantum(f"other{n}", at_s, 3600) for n in range(10) for at_s in (0, 3600)])
    server = agg.serve("--keep-detail", "1ms", "--keep-minutes", "1ms")
    wait_until(lambda: {line.get("rollup") for line in exported(agg)} == {"hour"}, "the minutes to expire")
    assert server.stop() == 0
    row, = agg.json("diff", "--vm", "a-0", "--since", at(0), "--until", at(3600), "--vs", *between(3600, 7200))["rows"]
    assert (row["rate_a"], row["rate_b"]) == (50, 50)
