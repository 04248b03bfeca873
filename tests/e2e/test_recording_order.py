"""Every event of a recording comes out once and in order, however its CPUs and rounds lie in the file."""
import random

import pytest

from corpus import recording
from forge import ROUND, PerfData, TraceDat, enter, exit_of, leave
from harness import AGENT, run, run_json


def samples(path, **more):
    rows = run_json(AGENT, "report", path, "--slower-than", "1ns", "--fields", "start,time,tid", **more)["rows"]
    return [(row["start"], row["time"], row["tid"]) for row in rows]


def wander(chance, cpus, count):
    """Threads that take exits and change CPU, in bursts. Returns the events and the samples, both in order."""
    events, wanted, pending, place, now = [], [], {}, {}, 10**9
    while len(events) < count:
        tid = 100 + chance.randrange(2 * cpus)
        # Bursts of whole blocks of the reader's queues are among these.
        for _ in range(chance.choice([1, 2, 3, 127, 128, 129, 256, chance.randrange(600)])):
            now += chance.randrange(2, 500)
            if tid not in pending:
                events.append(leave(now, place.setdefault(tid, chance.randrange(cpus)), tid))
                pending[tid] = now
                continue
            if chance.random() < 0.01:
                place[tid] = chance.randrange(cpus)
            events.append(enter(now, place[tid], tid))
            wanted.append((pending[tid], now - pending.pop(tid), tid))
    return events, wanted


def in_rounds(chance, events, cpus):
    """As perf writes them: it empties one ring after another, while the others go on filling."""
    rings, script, written = [[] for _ in range(cpus)], [], 0
    while written < len(events) or any(rings):
        pace = chance.choice([1, 10, 128, 256, 2000])
        for ring in rings:
            more = chance.choice([0, pace, chance.randrange(pace + 1)])
            for event in events[written:written + more]:
                rings[event.cpu].append(event)
            written += more
            script += ring
            ring.clear()
        script += [ROUND] * (chance.random() < 0.8)
    return script


@pytest.mark.parametrize("seed, cpus", enumerate([1, 2, 2, 3, 8, 64, 300]))
def test_many_cpus_and_irregular_rounds_give_what_a_plain_sort_gives(seed, cpus, tmp_path):
    chance, path = random.Random(seed), tmp_path / "recording"
    events, wanted = wander(chance, cpus, 12000)
    script = in_rounds(chance, events, cpus)
    assert sorted(item for item in script if item is not ROUND) == events
    perf = type("Wide", (PerfData,), {"CPUS": cpus})()
    for data in perf.file(script), TraceDat(cpus=cpus).v7({"": ("mono", events)}, "zlib"):
        path.write_bytes(data)
        assert samples(path) == wanted
    path.write_bytes(perf.pipe(script))
    with open(path, "rb") as file:
        assert samples("-", stdin=file) == wanted


def test_a_queue_whose_blocks_lie_side_by_side_is_not_dropped(tmp_path):
    result = run_json(AGENT, "report", recording("silent-drop.perf.data", tmp_path))
    assert result["total"] == {"sample": 1280, "time": 640_000} and result["coverage"]["unpaired"] == 0


def test_events_that_come_later_than_the_rounds_allow_are_put_in_their_place(tmp_path):
    script = [leave(100), enter(5 * 10**9), ROUND]
    for at in range(6 * 10**9, 9 * 10**9, 10**6):
        script += [*exit_of(7, at), ROUND]
    script += [enter(105, cpu=1), leave(5 * 10**9 - 6, cpu=1)]
    (tmp_path / "in").write_bytes(PerfData().file(script))
    assert run_json(AGENT, "report", tmp_path / "in")["total"] == {"sample": 3002, "time": 5 + 6 + 3000 * 7}
    assert [time for _, time, _ in samples(tmp_path / "in")] == [5, 6] + [7] * 3000
    assert b"too late" in run(AGENT, "report", "-", input=PerfData().pipe(script), text=False).stdout


def test_events_out_of_order_within_a_ring_give_no_false_sample(tmp_path):
    script = [*exit_of(5, 10), leave(100), enter(9000), enter(105), leave(8995), *exit_of(5, 20000), *exit_of(5, 30000)]
    (tmp_path / "in").write_bytes(PerfData().file(script))
    result = run_json(AGENT, "report", tmp_path / "in")
    assert result["total"] == {"sample": 3, "time": 15} and "out of order" in result["notes"][0]
