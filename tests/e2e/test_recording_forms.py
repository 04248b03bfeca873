"""Recordings in every form, and broken ones: forged where need be, and else made by perf and trace-cmd."""
import gzip
import json
import os
import random
import re
import struct
import subprocess

import pytest

from corpus import FIELDS, FOLDER, answers, assert_right, recording
from forge import ROUND, Event, Lost, PerfData, TraceDat, enter, exit_of, leave
from harness import AGENT, BUILD, STORM, need_kvm, need_programs, run, run_json

# The second exit moves to another CPU, and the third is too long for a record's own time field.
EVENTS = [*exit_of(500, 1000), leave(2000), Event(2100, 0, 7, "kvm_pio", (1, 0x3f8)), enter(2700, cpu=1),
          *exit_of(2**33, 3000, cpu=1, reason=12)]
TIMES = {"IO_INSTRUCTION": 1200, "HLT": 2**33}
# The ring holds a whole run, so that a busy machine loses nothing.
PERF_RECORD = "perf", "record", "-q", "-N", "-B", "--no-bpf-event", "-m", "32M"
USERSPACE = "-e", "kvm:kvm_userspace_exit", "-e", "kvm:kvm_fpu"


@pytest.fixture
def save(tmp_path):
    def write(data):
        (tmp_path / "recording").write_bytes(data)
        return tmp_path / "recording"
    return write


def report(*argv, **more):
    return run_json(AGENT, "report", *argv, **more)


def times(result):
    return {row["ev_name"]: row["time"] for row in result["rows"]}


def durations(*argv, **more):
    return [row["time"] for row in report(*argv, "--slower-than", "1ns", **more)["rows"]]


def refusal(path, *argv):
    failed = run(AGENT, "report", path, *argv, status=1)
    assert failed.stdout == "" and failed.stderr.count("\n") == 1
    return failed.stderr


@pytest.mark.parametrize("order", "<>")
def test_every_form_in_either_byte_order_gives_one_answer(order, save):
    dat, perf = TraceDat(order), PerfData(order)
    forms = [dat.v6({"": ("mono", EVENTS)}), dat.v6({"own": ("boot", EVENTS)}),
             *(dat.v7({"own": ("local", EVENTS)}, compression) for compression in ("none", "zlib", "zstd")),
             *(form(EVENTS, packed_as=kind) for form in (perf.file, perf.pipe) for kind in (None, 81, 83))]
    for data in forms:
        assert times(report(save(data))) == TIMES
        assert times(report(save(data), "--event", "ioport")) == {"0x3f8:POUT": 700}


def test_ticks_are_converted_where_the_file_says_how(save):
    dat = TraceDat(options=[(14, struct.pack("<IIQ", 1 << 29, 30, 0))])
    assert times(report(save(dat.v7({"": ("x86-tsc", EVENTS)})))) == {"IO_INSTRUCTION": 600, "HLT": 2**32}
    assert "clock 'counter'" in refusal(save(dat.v7({"": ("counter", EVENTS)})))
    for clock in "x86-tsc", "uptime":
        assert f"clock '{clock}'" in refusal(save(TraceDat().v6({"": (clock, EVENTS)})))


def test_a_wall_clock_serves_since_and_until(save):
    noon = 1767268800
    events = exit_of(5, 10**9) + exit_of(7, 3 * 10**9)
    for data in (TraceDat(options=[(1, f"{noon * 10**6:#x}\0".encode())]).v7({"": ("mono", events)}),
                 PerfData(features={29: struct.pack("<IIQQ", 1, 1, noon * 10**9 + 50, 50)}).file(events)):
        assert durations(save(data), "--since", "2026-01-01T12:00:02Z") == [7]
        assert durations(save(data), "--until", "2026-01-01T12:00:02Z") == [5]


def test_instances_complete_each_other_and_never_count_twice(save):
    exits, entries = ([event for event in EVENTS if event.name == name] for name in ("kvm_exit", "kvm_entry"))
    other = [Lost(0, 0, 9), Event(2**40, 0, 7, "kvm_vcpu_wakeup", (1,))]
    split = report(save(TraceDat().v7({"a": ("mono", exits), "b": ("mono", entries), "c": ("counter", other)})))
    assert times(split) == TIMES and split["coverage"]["lost_events"] == 0
    twice = report(save(TraceDat().v7({"part": ("mono", EVENTS[:2]), "all": ("mono", EVENTS)})))
    assert times(twice) == TIMES and "'part' is left out" in twice["notes"][0]
    assert "two clocks" in refusal(save(TraceDat().v7({"a": ("mono", exits), "b": ("local", entries)})))


def test_a_guest_that_the_file_names_is_one_vm(save):
    guest = (13, b"web\xff\0" + struct.pack("<QIIIII", 0, 2, 0, 7, 1, 8))
    data = TraceDat(options=[guest]).v7({"": ("mono", exit_of(5, 10) + exit_of(5, 20, tid=8, vcpu=1))})
    assert [(row["vm"], row["sample"]) for row in report(save(data), "--group-by", "vm")["rows"]] == [("web\\xff", 2)]


def test_a_doorbell_is_an_mmio_write(save):
    events = [leave(10), Event(11, 0, 7, "kvm_fast_mmio", (0xfe003000,)), enter(15)]
    assert times(report(save(PerfData().file(events)), "--event", "mmio")) == {"0xfe003000:W": 5}


def test_a_thread_that_visits_a_cpu_during_its_loss_gives_no_sample(save):
    # From 200 to 900 thread 7 is on CPU 1, whose record of that is lost. Both its ends are seen on CPU 0.
    events = [*exit_of(1, 50, cpu=1, tid=8), leave(100), enter(1000), Lost(2000, 1, 2), *exit_of(3, 2000, cpu=1, tid=8),
              *exit_of(4, 3000)]
    for data in TraceDat().v7({"": ("mono", events)}), PerfData().file(events):
        assert report(save(data))["total"] == {"sample": 3, "time": 8}
        assert report(save(data))["coverage"]["lost_events"] == 2


@pytest.mark.parametrize("told_at_all", [True, False])
def test_a_loss_of_which_perf_tells_late_gives_no_false_sample(told_at_all, save):
    perf = PerfData()
    # Thread 7 fills the ring of CPU 1 and moves on. Nothing else is written to that ring for a long time.
    script = [leave(100, cpu=1), ROUND, enter(10**6), ROUND]
    for at in range(10**9, 10**10, 10**6):
        script += [*exit_of(5, at), ROUND]
    script += [Lost(10**10, 1, 6)] * told_at_all + [perf.lost_total(1, 6)]
    path = save(perf.file(script))
    for result in report(path), report(path, "--time-quantum", "1s"):
        assert max(row["max_t"] for row in result["rows"]) == 5 and result["total"]["sample"] > 8990
        assert result["coverage"]["lost_events"] == 6
    assert set(durations(path)) == {5}
    piped = run(AGENT, "report", "-", input=perf.pipe(script), text=False).stdout
    assert b"told of some losses too late" in piped


def test_losses_without_a_mark_break_no_sample_across_pages(save):
    events = [event for at in range(1000, 10**6, 1000) for event in exit_of(5, at)]
    cut = next(count for count in range(1, 999) if len(TraceDat().pages(events[:count + 1], 0)) > 1)
    assert events[cut - 1].name == "kvm_exit"
    stats = (2, b"CPU: 0\noverrun: 0\ndropped events: 10\n\0")
    result = report(save(TraceDat(options=[stats]).v7({"": ("mono", events[:cut] + events[cut + 10:])})))
    assert result["rows"][0]["max_t"] == 5 and result["total"]["sample"] > 980
    assert result["coverage"]["lost_events"] == 10


def test_no_sample_spans_two_threads_of_one_id(save):
    perf = PerfData()
    other_process = PerfData(pids={7: 6}).encode
    script = [leave(100), perf.thread_end(200, 7), enter(300), leave(400), other_process(enter(500)),
              other_process(leave(600)), other_process(enter(700, vcpu=3)), *exit_of(5, 800, tid=9)]
    result = report(save(perf.file(script)))
    assert result["total"] == {"sample": 1, "time": 5} and result["coverage"]["unpaired"] == 3


def test_keys_beyond_the_limit_go_to_other(save):
    script = []
    for port in range(40000):
        script += [leave(10 * port + 1), Event(10 * port + 2, 0, 7, "kvm_pio", (0, port)), enter(10 * port + 4)]
    result = report(save(PerfData().file(script)), "--event", "ioport", "--limit", "1")
    assert times(result) == {"other": 3 * (40000 - 32768)} and result["total"]["sample"] == 40000


@pytest.mark.plain
def test_a_file_without_rounds_is_ordered_in_flat_memory(save):
    perf = PerfData()
    early, late = (perf.records(exit_of(0, 5 + cpu, cpu)) * 700000 for cpu in (0, 1))
    path = save(perf.file([late, early]))
    assert float(run(BUILD / "tests" / "cost_of", AGENT, "report", path).stdout.split()[1]) < 64
    assert report(path)["total"] == {"sample": 1400000, "time": 0}
    path.unlink()


@pytest.mark.plain
def test_memory_does_not_grow_with_the_slow_exits_listed(tmp_path):
    path = recording("amd-6.1.dat", tmp_path)
    few, many = (float(run(BUILD / "tests" / "cost_of", AGENT, "report", path, *options).stdout.split()[1])
                 for options in (["--slower-than", "1h"], ["--slower-than", "1ns"]))
    assert many < few + 1


def test_a_cut_among_the_pages_is_said_to_be_in_the_events(save):
    cut = save((FOLDER / "amd-6.1.dat").read_bytes()[:1_000_000])
    assert "cut short at byte 1000000, in the events" in run(AGENT, "report", cut, status=1).stderr


def test_a_file_that_lost_all_says_so(save):
    events = [leave(10), Lost(20, 0, 5), enter(20)]
    assert "larger buffer" in refusal(save(PerfData().file(events)))


def test_sampled_events_are_refused(save):
    assert "record with -c 1" in refusal(save(PerfData(period=100).file(EVENTS)))


def test_what_is_no_recording_gets_a_cause_and_a_remedy(save, tmp_path):
    assert "is empty" in refusal(save(b""))
    assert "is not a recording" in refusal(save(b"The guest has been slow since Tuesday.\n"))
    assert "gzip -d" in refusal(save(gzip.compress(PerfData().file(EVENTS))))
    assert "No such file" in refusal(tmp_path / "missing")
    assert "is a folder" in refusal(tmp_path)
    killed = bytearray(PerfData().file(EVENTS))
    killed[48:56] = bytes(8)
    assert "was killed" in refusal(save(killed))
    assert "formats of events at the end" in refusal(save(PerfData().file(EVENTS)[:1200]))


def test_a_file_of_other_events_names_them_and_the_command_to_use(save):
    events = [Event(5, 0, 7, "kvm_vcpu_wakeup", (1,))]
    for data, command in (TraceDat().v7({"": ("mono", events)}), "trace-cmd"), (PerfData().file(events), "perf"):
        assert re.search(f"holds kvm:kvm_vcpu_wakeup.*{command} record .*-e kvm:kvm_exit -e kvm:kvm_entry",
                         refusal(save(data)))
    assert "no events at all" in refusal(save(TraceDat().v6({})))


@pytest.mark.parametrize("name", ["amd-6.1.dat", "whole.dat", "intel-6.1-v6.dat", "amd-6.1-pipe.perf.data"])
@pytest.mark.parametrize("lacks", [0.03, 0.15])
def test_a_truncated_file_gives_what_could_be_read(name, lacks, save, tmp_path):
    data = recording(name, tmp_path).read_bytes()
    size = int(len(data) * (1 - (lacks / 2 if "v6" in name else lacks))) | 1
    failed = run(AGENT, "report", save(data[:size]), "--format", "json", status=1)
    assert f"cut short at byte {size}" in failed.stderr
    rows, whole = json.loads(failed.stdout)["rows"], answers(name, "vmexit")
    assert sum(row["sample"] for row in rows) > sum(int(row["sample"]) for row in whole.values()) / 4
    assert all(row["max_t"] <= int(whole[row["ev_name"]]["max_t"]) for row in rows)


@pytest.mark.parametrize("compression", ["none", "zlib"])
def test_a_file_that_lacks_a_whole_cpu_gives_only_short_samples(compression, save):
    events = [*exit_of(5, 10), leave(100), enter(200, cpu=1), leave(10**7, cpu=1), enter(10**7 + 9), *exit_of(6, 10**8)]
    events += [event for at in range(10**9, 2 * 10**9, 10**6) for event in exit_of(7, at, tid=8)]
    data = TraceDat().v7({"": ("mono", events)}, compression)
    failed = run(AGENT, "report", save(data[:len(data) - 4300 if compression == "none" else 5000]), "--format", "json",
                 status=1)
    result = json.loads(failed.stdout)
    assert result["rows"][0]["max_t"] == 7 and "over 1ms are left out" in result["notes"][0]


def test_damage_in_one_chunk_costs_only_that_chunk(save):
    data = bytearray((FOLDER / "amd-6.1.dat").read_bytes())
    at = data.index(b"\x28\xb5\x2f\xfd", 500000)
    data[at:at + 4] = bytes(4)
    failed = run(AGENT, "report", save(data), "--format", "json", status=1)
    assert f"damaged at byte {at - 8}" in failed.stderr
    assert 89000 < json.loads(failed.stdout)["total"]["sample"] < 90212


def test_no_cut_and_no_changed_byte_crashes(save):
    chance = random.Random(1)
    for data in (FOLDER / "intel-6.1.dat").read_bytes(), PerfData().file(EVENTS):
        for _ in range(8):
            assert run(AGENT, "report", save(data[:chance.randrange(len(data) - 200)]), status=1).stderr
            broken = bytearray(data)
            broken[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
            done = run(AGENT, "report", save(broken), status=None)
            assert done.returncode in (0, 1) and "Sanitizer" not in done.stderr and "runtime error" not in done.stderr


@pytest.fixture
def storm():
    """A guest of two vCPUs with 2,000 port writes each."""
    need_kvm()
    need_programs("perf")
    if not os.path.exists("/sys/kernel/tracing/events"):
        run("mount", "-t", "tracefs", "nodev", "/sys/kernel/tracing")
    return [STORM, "-n", "2000", "-c", "2"]


def storm_rows(path, **more):
    rows = report(path, "--event", "userspace", "--ev-name", "KVM_EXIT_IO", "--group-by", "vm", **more)["rows"]
    return [(row["vm"][:4], row["sample"]) for row in rows]


@pytest.mark.parametrize("options", [[], ["-g"], ["--call-graph", "dwarf,256"], ["-z"], ["--threads"],
                                     ["--threads=package", "-z"], ["-k", "mono", "-e", "cpu-clock", "-d", "-s"]],
                         ids=" ".join)
def test_the_real_perf_in_each_of_its_forms(options, storm, tmp_path):
    run(*PERF_RECORD, "-o", tmp_path / "out", *options, *USERSPACE, *storm)
    assert storm_rows(tmp_path / "out") == [("pid-", 4000)]
    if options == ["--threads"]:
        assert storm_rows(tmp_path / "out" / "data") == [("pid-", 4000)]
        (tmp_path / "out" / "data.0").unlink()
        assert "data.0: No such file" in refusal(tmp_path / "out")


def test_the_real_perf_through_a_pipe(storm):
    perf = subprocess.Popen([*PERF_RECORD, "-g", "-o", "-", *USERSPACE, *storm], stdout=subprocess.PIPE)
    assert storm_rows("-", stdin=perf.stdout) == [("pid-", 4000)]
    assert perf.wait() == 0


def test_the_real_perf_without_kvm_events(storm, tmp_path):
    run(*PERF_RECORD, "-o", tmp_path / "out", "-e", "cpu-clock", *storm)
    assert "It holds cpu-clock." in refusal(tmp_path / "out")


@pytest.mark.parametrize("name", ["amd-6.1.dat", "whole.dat"])
@pytest.mark.parametrize("options", [["--file-version", "6"], ["--compression", "none"]], ids=" ".join)
def test_the_real_trace_cmd_in_each_of_its_forms(name, options, tmp_path):
    need_programs("trace-cmd")
    run("trace-cmd", "convert", "-i", FOLDER / name, "-o", tmp_path / "out", *options)
    assert_right(report(tmp_path / "out", *FIELDS)["rows"], name, "vmexit")
