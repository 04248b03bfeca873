"""Parts, wake-ups, stops, waits and slow exits of recordings that hold the scheduler's events."""
import collections
import json
import re
import time

import pytest

from corpus import FOLDER, recording
from harness import AGENT, need_programs, run, run_json

HOG, AMD = FOLDER / "hog.perf.data", FOLDER / "amd-6.1.dat"
PARTS = ["kernel_time", "vmm_time", "waiting_time", "asleep_time"]
FIELDS = ["--fields", ",".join(["ev_name", "sample", "time", *PARTS, "throttled_time"])]
TIMES = ["--group-by", "vm", "--fields", "vm,followed_ns,working_ns,overhead_ns,stopped_ns,split_ns"]
SLOW = ["--slower-than", "2ms", "--fields", "start,time,ev_name,holder,waiting_time"]


def report(*argv, **more):
    return run_json(AGENT, "report", *argv, **more)


def by_name(result):
    return {row["ev_name"]: row for row in result["rows"]}


@pytest.fixture(scope="module")
def stop(tmp_path_factory):
    return recording("stop.perf.data", tmp_path_factory.mktemp("corpus"))


def time_off_the_cpu(text):
    """Works out from `perf script --ns -F tid,time,event,trace` how long exits waited and slept."""
    sums, exits, woken = collections.Counter(), {}, {}
    for tid, seconds, event, rest in re.findall(r"^ *(-?\d+) +([\d.]+): +\w+:(\w+): (.*)$", text, re.M):
        now = int(seconds.replace(".", ""))
        if event == "kvm_exit":
            exits[tid] = collections.Counter()
        elif event == "kvm_entry":
            sums.update({part: exits[tid][part] for part in PARTS} if tid in exits else {})
            exits.pop(tid, None)
        elif event == "sched_waking":
            woken[re.search(r" pid=(\d+)", rest)[1]] = now
        elif event == "sched_switch":
            prev, state, following = re.search(r"prev_pid=(\d+).*prev_state=(\S+).*next_pid=(\d+)", rest).groups()
            if prev in exits:
                exits[prev]["out"], exits[prev]["slept"] = now, state[0] != "R"
            if following in exits:
                books = exits[following]
                runnable = max(books["out"], woken[following]) if books["slept"] else books["out"]
                books.update(waiting_time=now - runnable, asleep_time=runnable - books["out"])
    return sums


@pytest.mark.parametrize("name", ["hog.perf.data", "stop.perf.data"])
def test_waiting_and_sleeping_are_what_the_switches_say(name, tmp_path):
    need_programs("perf")
    path = recording(name, tmp_path)
    wanted = time_off_the_cpu(run("perf", "script", "-f", "-i", path, "--ns", "-F", "tid,time,event,trace").stdout)
    rows = report(path, *FIELDS)["rows"]
    for part in "waiting_time", "asleep_time":
        assert sum(row[part] for row in rows) == wanted[part] > 0


@pytest.mark.parametrize("path", [HOG, AMD])
@pytest.mark.parametrize("kind", ["vmexit", "wakeup", "msr"])
def test_the_parts_add_up_and_throttling_is_absent(path, kind):
    rows = report(path, "--event", kind, *FIELDS)["rows"]
    assert rows and all(sum(row[part] for part in PARTS) == row["time"] for row in rows)
    assert all(row["throttled_time"] is None for row in rows)


def test_a_trip_to_the_vmm_is_the_vmms_time():
    trips = sum(row["vmm_time"] for row in report(AMD, "--event", "userspace", *FIELDS)["rows"])
    exits = sum(row["vmm_time"] for row in report(AMD, *FIELDS)["rows"])
    # The trips before a vCPU's first exit, and those of its last, are in no exit.
    assert 0.9 * trips < exits <= trips


def test_a_hog_is_named_as_the_holder_of_slow_exits():
    rows = report(HOG, "--slower-than", "5ms", *SLOW[2:])["rows"]
    assert len(rows) >= 18 and {row["holder"] for row in rows} == {"backup-agent"}
    assert {row["ev_name"] for row in rows} == {"interrupt", "WAKEUP"}
    assert all(row["waiting_time"] > 0.9 * row["time"] for row in rows)


def test_a_stop_is_no_latency_and_no_work(stop):
    rows = by_name(report(stop, "--vm", "pid-143", *FIELDS))
    assert rows["STOPPED"]["sample"] == 1 and rows["STOPPED"]["time"] > 2.5e9
    vm = report(stop, "--vm", "pid-143", *TIMES)["rows"][0]
    assert 2.5e9 < vm["stopped_ns"] < 3e9 and vm["overhead_ns"] < vm["working_ns"] < 0.6e9
    assert "STOPPED" not in by_name(report(stop, *SLOW))


def test_without_switches_parts_are_absent_and_working_time_is_not(tmp_path):
    path = recording("amd-6.1.perf.data", tmp_path)
    assert {row[part] for row in report(path, *FIELDS)["rows"] for part in PARTS} == {None}
    vms = report(path, *TIMES)["rows"]
    assert len(vms) == 2
    for vm in vms:
        assert vm["split_ns"] is None and 0 < vm["overhead_ns"] < vm["working_ns"] < vm["followed_ns"]
    refusal = run(AGENT, "report", path, "--event", "wakeup", status=1).stderr
    assert "-e sched:sched_switch -e sched:sched_waking" in refusal


def test_the_switches_of_one_process_give_no_parts_and_a_note(tmp_path):
    result = report(recording("one-process.perf.data", tmp_path), *FIELDS)
    assert result["rows"] and all(row["waiting_time"] is None for row in result["rows"])
    assert "not split into parts" in " ".join(result["notes"])


def test_an_exit_has_the_class_of_its_access():
    rows = report(AMD, "--group-by", "ev_name,class", "--fields", "ev_name,class,sample")["rows"]
    counts = {(row["ev_name"], row["class"]): row["sample"] for row in rows}
    assert {("npf", "memory"), ("npf", "io"), ("msr", "timer"), ("io", "clock"), ("io", "io")} <= set(counts)
    ports = report(AMD, "--event", "ioport", "--class", "clock")["total"]["sample"]
    assert counts["io", "clock"] == ports


@pytest.mark.parametrize("name, command", [("stop.perf.data", ["perf", "script", "-f", "--ns", "-F", "+pid", "-i"]),
                                           ("amd-6.1.dat", ["trace-cmd", "report", "-t", "-i"]),
                                           ("amd-6.1.dat", ["trace-cmd", "report", "-t", "-N", "-i"]),
                                           ("amd-6.1.dat", ["trace-cmd", "report", "-t", "-R", "-i"])])
def test_the_text_of_a_recording_gives_the_same(name, command, tmp_path):
    need_programs(command[0])
    path, text = recording(name, tmp_path), tmp_path / "trace.txt"
    text.write_text(run(*command, path).stdout)
    for options in FIELDS, ["--event", "wakeup", *FIELDS], SLOW:
        assert report(text, *options)["rows"] == report(path, *options)["rows"]


def test_a_tasks_name_cannot_pass_for_the_fields_of_a_switch():
    name = "a prev_pid=501 "
    lines = [("CPU 0/KVM-501", 0, "sched_waking: comm=x pid=9 prio=120 target_cpu=001"),
             ("CPU 0/KVM-501", 1, "kvm_exit: vcpu 0 reason CPUID rip 0x1 info1 0x0 info2 0x0"),
             ("CPU 0/KVM-501", 2, "sched_switch: prev_comm=CPU 0/KVM prev_pid=501 prev_prio=120 prev_state=R+ ==> "
                                  "next_comm=b:1 [120] R ==> next_pid=7 next_prio=120"),
             ("b-7", 9002, f"sched_switch: prev_comm={name} prev_pid=7 prev_prio=120 prev_state=S ==> "
                           "next_comm=CPU 0/KVM next_pid=501 next_prio=120"),
             ("CPU 0/KVM-501", 9003, "kvm_entry: vcpu 0, rip 0x2")]
    text = "".join(f"{task} [001] d..1. 10.{micros:06}: {rest}\n" for task, micros, rest in lines)
    [row] = report("-", *SLOW, input=text)["rows"]
    assert (row["holder"], row["waiting_time"]) == (name, 9_000_000)


def test_replay_sends_parts_waits_and_slow_exits(agg, stop):
    agg.serve()
    key = agg.enroll("prod")
    for host, path, quantum in ("hog", HOG, "1s"), ("stop", stop, "100ms"):
        run(AGENT, "replay", path, "--aggregator", agg.endpoint, "--key-file", key, "--host", host, "--time-quantum",
            quantum, "--vm-name", "143=web-7", "--vm-name", "228=noisy", "--start", f"@{int(time.time()) - 120}")
        for options in FIELDS, ["--event", "wakeup", *FIELDS]:
            assert by_name(agg.json("report", "--host", host, *options)) == by_name(report(path, *options))
    assert {row["holder"] for row in agg.json("report", "--host", "hog", "--slower-than", "5ms")["rows"]} == {
        "backup-agent"}

    summaries = [json.loads(line) for line in agg.run("export").stdout.splitlines()]
    waits = collections.Counter()
    for summary in summaries:
        for wait in summary.get("waits", []):
            waits[summary["host"], wait["vm"], wait["kind"], wait["name"]] += wait["time"]
    waiting = sum(row["waiting_time"] for row in report(HOG, *FIELDS)["rows"])
    assert sum(time for (host, _, kind, _), time in waits.items() if host == "hog" and kind != "device") == waiting
    assert waits["hog", "web-7", "process", "backup-agent"] > 0.95 * waiting
    assert waits["stop", "web-7", "vm", "noisy"] > 0 and waits["stop", "noisy", "vm", "web-7"] > 0


def test_a_stop_shows_in_each_quantum_and_adds_up_wherever_the_quanta_are_cut(agg, stop):
    agg.serve()
    key, start_s = agg.enroll("prod"), int(time.time()) - 120
    # With 10.5 and 11 ms, a quantum ends while the signal that stops the VM is waking its halted vCPU.
    phases_us = [10_500, 11_000, *range(0, 100_000, 5000)]
    for phase_us in phases_us:
        run(AGENT, "replay", stop, "--aggregator", agg.endpoint, "--key-file", key, "--host", f"hv{phase_us}",
            "--time-quantum", "100ms", "--start", f"@{start_s}.{phase_us:06}")
    summaries = [json.loads(line) for line in agg.run("export").stdout.splitlines()]
    stopped_ns = report(stop, "--vm", "pid-143", *TIMES)["rows"][0]["stopped_ns"]
    for phase_us in phases_us:
        # Slow exits are exported on lines of their own, whose VMs have no times.
        quanta = [vm for summary in summaries if summary["host"] == f"hv{phase_us}" and summary["measured_ns"]
                  for vm in summary["vms"] if vm["vm"] == "pid-143"]
        assert sum(vm["stopped_ns"] == 100_000_000 and vm["working_ns"] == 0 for vm in quanta) >= 24, phase_us
        assert sum(vm["stopped_ns"] for vm in quanta) == stopped_ns, phase_us
