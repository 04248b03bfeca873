"""`kvmstat-agent report FILE` on real recordings."""
import csv
import io
import json
import os
import pty
import signal
import subprocess

import pytest

from corpus import FIELDS, FOLDER, KINDS, answers, assert_right, recording
from harness import AGENT, run, run_json

INTEL, AMD, ARM64 = (FOLDER / f"{name}-6.1.dat" for name in ("intel", "amd", "arm64"))


def report(*argv, **more):
    return run_json(AGENT, "report", *argv, **more)


def column(result, *names):
    return [tuple(row[name] for name in names) for row in result["rows"]]


@pytest.fixture(scope="module")
def amd_perf(tmp_path_factory):
    return recording("amd-6.1.perf.data", tmp_path_factory.mktemp("corpus"))


@pytest.mark.parametrize("name", ["amd-6.1.dat", "amd-6.1.perf.data", "amd-6.1-z.perf.data", "intel-6.1.dat",
                                  "intel-6.1-v6.dat", "intel-6.1-zlib.dat", "arm64-6.1.dat"])
def test_every_kind_of_event_has_the_known_answer(name, tmp_path):
    path = recording(name, tmp_path)
    for kind in KINDS:
        result = report(path, "--event", kind, *FIELDS)
        assert_right(result["rows"], name, kind)
        assert result["coverage"]["lost_events"] == 0
        assert result["rows"] or "arm64, which has no" in result["notes"][0]


@pytest.mark.parametrize("name", ["amd-6.1-pipe.perf.data", "whole.dat"])
def test_a_recording_of_exits_alone_says_how_to_record_the_other_kinds(name, tmp_path):
    path = recording(name, tmp_path)
    assert_right(report(path, *FIELDS)["rows"], name, "vmexit")
    for kind, event in zip(KINDS[1:], ["kvm_pio", "kvm_mmio", "kvm_msr", "kvm_userspace_exit"]):
        assert not answers(name, kind)
        failed = run(AGENT, "report", path, "--event", kind, status=1)
        assert f"has no {kind} samples" in failed.stderr and f" -e kvm:{event} " in failed.stderr


@pytest.mark.parametrize("name", ["amd-6.1-pipe.perf.data", "amd-6.1-z.perf.data", "intel-6.1.dat"])
def test_standard_input_gives_the_same(name, tmp_path):
    done = run(AGENT, "report", "-", *FIELDS, "--format", "json", input=recording(name, tmp_path).read_bytes(),
               text=False)
    assert_right(json.loads(done.stdout)["rows"], name, "vmexit")


def test_ctrl_c_on_a_pipeline_still_gives_the_report(tmp_path):
    data = recording("amd-6.1-pipe.perf.data", tmp_path).read_bytes()
    agent = subprocess.Popen([AGENT, "report", "-", *FIELDS, "--format", "json"], stdin=subprocess.PIPE,
                             stdout=subprocess.PIPE)
    agent.stdin.write(data[:1000000])
    agent.send_signal(signal.SIGINT)
    assert_right(json.loads(agent.communicate(data[1000000:])[0])["rows"], "amd-6.1-pipe.perf.data", "vmexit")


@pytest.mark.parametrize("name, lost", [("overrun.dat", 24024), ("overrun.perf.data", 34716)])
@pytest.mark.parametrize("quanta", [[], ["--time-quantum", "1h"]])
def test_overflowed_rings_give_no_false_sample(name, lost, quanta, tmp_path):
    result = report(recording(name, tmp_path), *quanta)
    assert dict(column(result, "ev_name", "max_t"))["io"] < 200_000_000
    assert result["total"]["sample"] >= 60_000
    assert result["coverage"]["lost_events"] == lost


def test_each_sample_of_an_overflowed_ring_is_one_of_the_whole_recording():
    def exits(name):
        listed = report(FOLDER / name, "--slower-than", "300us", "--ev-name", "*", "-F", "tid,ev_name,start,time")
        return column(listed, "tid", "ev_name", "start", "time")

    # The two recordings read the clock apart, and the emulated host may be held up in between.
    slack, whole = 5_000_000, {}
    for tid, name, start, time in exits("whole.dat"):
        whole.setdefault((tid, name), []).append((start, time))
    long_ones = [sample for sample in exits("overrun.dat") if sample[3] > 2 * slack]
    assert len(long_ones) > 100
    for tid, name, start, time in long_ones:
        assert any(abs(start - at) < 4 * slack and time < real + 4 * slack for at, real in whole[tid, name])


def test_ports_add_up_to_the_io_exits():
    io_exits = report(AMD, "--ev-name", "io")["total"]
    ports = report(AMD, "--event", "ioport")["total"]
    assert 0.99 * io_exits["sample"] < ports["sample"] <= io_exits["sample"]


def test_threads_stay_apart_unless_the_file_or_the_user_joins_them(amd_perf):
    by_vcpu = "--group-by", "vcpu", "--sort", "vm,vcpu:asc"
    assert column(report(AMD, *by_vcpu), "vm", "vcpu") == [("tid-206", 0), ("tid-210", 0), ("tid-211", 1)]
    assert column(report(amd_perf, *by_vcpu), "vm", "vcpu") == [("pid-162", 0), ("pid-162", 1), ("pid-163", 0)]
    named = report(AMD, "--group-by", "vm", "--vm-name", "210=db", "--vm-name", "211=db", "--vm-name", "9=gone")
    assert column(named, "vm", "sample") == [("db", 42205 + 3226), ("tid-206", 43955)]
    assert "9=gone names nothing" in named["notes"][0]
    assert column(report(amd_perf, "--vm-name", "162=db", "--vm", "db", "--vcpu", "1", *by_vcpu), "sample") == [(2254,)]


def test_the_vcpus_of_arm64_come_from_the_names_of_threads():
    assert column(report(ARM64, "--group-by", "vcpu"), "vcpu", "sample") == [(0, 1902), (1, 908)]


@pytest.mark.parametrize("quantum, length", [([], 10**8), (["--time-quantum", "7 ms"], 7 * 10**6)])
def test_quanta_lie_on_the_recordings_clock_and_add_up(quantum, length):
    result = report(INTEL, "--group-by", "quantum,ev_name", *quantum)
    assert result["total"] == report(INTEL)["total"]
    assert result["coverage"] == report(INTEL)["coverage"]
    starts = {row["quantum"] for row in result["rows"]}
    assert len(starts) > 5 and all(start % length == 0 and 10e9 < start < 11e9 for start in starts)


def test_since_and_until_split_a_recording(amd_perf):
    whole = report(amd_perf)
    for cut in "@20", "5s":
        before, after = report(amd_perf, "--until", cut), report(amd_perf, "--since", cut)
        assert before["coverage"]["until"] == after["coverage"]["since"]
        for total in "sample", "time":
            assert 0 < before["total"][total] == whole["total"][total] - after["total"][total]
    assert after["coverage"]["until"] - after["coverage"]["since"] == pytest.approx(5e9, abs=1)
    for outside in ("--since", "@99"), ("--until", "@1"):
        assert "which --since and --until leave out" in run(AGENT, "report", amd_perf, *outside, status=1).stderr
    assert "has no wall clock" in run(AGENT, "report", amd_perf, "--since", "14:05", status=2).stderr


def test_labels_tell_of_the_recorded_host(amd_perf):
    keys = "label:kernel", "label:isa", "label:engine"
    for path, engine in (AMD, "trace-cmd"), (amd_perf, "perf"):
        assert column(report(path, "--group-by", ",".join(keys)), *keys) == [("6.1.0-60-amd64", "svm", engine)]


def test_slow_exits_are_listed_with_their_access(amd_perf):
    slow = amd_perf, "--slower-than", "60ms", "--vm-name", "162=db"
    listed = report(*slow)
    assert column(listed, "vm", "vcpu", "ev_name", "access") == [
        ("pid-163", 0, "io", "0x518:POUT"), ("db", 0, "io", "0x518:POUT"), ("db", 0, "npf", None)]
    assert listed["rows"][1]["time"] == int(answers(amd_perf.name, "vmexit")["io"]["max_t"])
    assert listed["idle_left_out"] == len(report(*slow, "--ev-name", "hlt")["rows"]) == 27
    assert len(report(*slow, "--event", "ioport", "--vm", "db")["rows"]) == 1
    assert len(report(*slow, "--since", "@20")["rows"]) == 1
    assert column(report(*slow, "--event", "userspace", "--limit", "1"), "ev_name") == [("KVM_EXIT_IO",)]
    table = run(AGENT, "report", *slow).stdout.splitlines()
    assert table[3].split() == ["28.484757", "db", "0", "npf", "-", "93.3ms"] and "3 slower than 60ms" in table[5]
    rows = list(csv.DictReader(io.StringIO(run(AGENT, "report", *slow, "--format", "csv").stdout)))
    assert [int(row["start"]) for row in rows] == [row["start"] for row in listed["rows"]]


def test_the_list_of_all_exits_agrees_with_the_report():
    listed = report(INTEL, "--slower-than", "1", "--ev-name", "*", "--sort", "time")
    times = [row["time"] for row in listed["rows"]]
    assert {"sample": len(times), "time": sum(times)} == report(INTEL)["total"]
    assert times == sorted(times, reverse=True)
    assert report(INTEL, "--slower-than", "1h")["rows"] == []


def test_names_stay_text_in_the_list():
    slow = AGENT, "report", INTEL, "--slower-than", "80us", "--vm-name", "149==cmd\x1b[2J"
    assert "\x1b" not in run(*slow).stdout
    assert ",'=cmd" in run(*slow, "--format", "csv").stdout.replace('"', "")


def test_a_slow_read_shows_progress_on_a_terminal_only(tmp_path):
    data = recording("amd-6.1-pipe.perf.data", tmp_path).read_bytes()
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    agent = subprocess.Popen([AGENT, "report", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=theirs)
    shown, sent = b"", 0
    while b"MiB" not in shown:
        assert sent < len(data)
        sent += agent.stdin.write(data[sent:sent + 16384])
        with pytest.raises(subprocess.TimeoutExpired):
            agent.wait(0.05)
        shown += open(ours, "rb", closefd=False).read() or b""
    agent.communicate(data[sent:])
    assert agent.returncode == 0
    assert run(AGENT, "report", AMD).stderr == ""


@pytest.mark.parametrize("argv, says", [
    ([INTEL, "--for", "1s"], "--for is for a live host"),
    ([INTEL, "--pid", "1"], "--pid is for a live host"),
    ([INTEL, "--vm-labels", "labels"], "--vm-labels is for a live host"),
    ([INTEL, "--no-scheduler-hooks"], "--no-scheduler-hooks is for a live host"),
    ([INTEL, "--", "true"], "not both"),
    ([INTEL, "--vm-name", "web"], "is not PID=NAME"),
    ([INTEL, "--since", "@11", "--until", "@10"], "--since must be before --until"),
    ([INTEL, "--slower-than", "1ms", "--group-by", "vm"], "does not go with --slower-than"),
    ([INTEL, "--slower-than", "1ms", "--sort", "p99_t"], "start, vm, vcpu"),
    (["--since", "5m"], "--since is for a recording"),
    (["--keep-long-exits"], "--keep-long-exits is for a recording"),
    (["--time-quantum", "1ms"], "at least 10ms"),
])
def test_options_that_cannot_be_meant_are_refused(argv, says):
    assert says in run(AGENT, "report", *argv, status=2).stderr
