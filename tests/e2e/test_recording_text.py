"""The text of traces: as trace-cmd and perf print the real recordings, and as other kernels print theirs."""
import json
import subprocess
import time

import pytest

from corpus import FIELDS, FOLDER, KINDS, assert_right, recording
from harness import AGENT, need_programs, run, run_json

BY_THREAD = "--group-by", "vm,vcpu,ev_name"
ALL_EXITS = "--slower-than", "1ns", "--ev-name", "*"


def report(*argv, **more):
    return run_json(AGENT, "report", *argv, **more)


def read(text, *argv):
    return report("-", *argv, input=text)


def refusal(text, *argv):
    return run(AGENT, "report", "-", *argv, input=text, status=1).stderr


def samples(text, *argv):
    return [(row["ev_name"], row["time"]) for row in read(text, *ALL_EXITS, *argv)["rows"]]


def printed(tmp_path, *command):
    need_programs(command[0])
    with open(tmp_path / "trace.txt", "w") as out:
        subprocess.run(command, stdout=out, stderr=subprocess.DEVNULL, check=True)
    return tmp_path / "trace.txt"


def assert_same_report(text, binary, *argv):
    got, wanted = report(text, *argv), report(binary, *argv)
    # Where nothing was lost, perf's text cannot show that it would have told.
    if any("--show-lost-events" in note for note in got["notes"]):
        wanted["coverage"]["doubt"] = "the text may not show losses"
    assert (got["rows"], got["coverage"]) == (wanted["rows"], wanted["coverage"])


def line(microseconds, event, tid=501, cpu=1):
    return f" CPU 0/KVM-{tid} [{cpu:03}] d..1. {10 + microseconds / 1e6:.6f}: {event}\n"


def leave(microseconds, reason="MSR_WRITE", **where):
    return line(microseconds, f"kvm_exit: reason {reason} rip 0x1000 info 0 0", **where)


def enter(microseconds, vcpu=0, **where):
    return line(microseconds, f"kvm_entry: vcpu {vcpu}", **where)


@pytest.mark.parametrize("name, options", [
    ("intel-6.1.dat", ""), ("intel-6.1.dat", "-N -l"), ("intel-6.1.dat", "-R --ts-diff"), ("amd-6.1.dat", ""),
    ("arm64-6.1.dat", "-l"), ("arm64-6.1.dat", "-R"), ("arm64-6.1.dat", "-N")])
def test_trace_cmds_text_gives_the_report_of_its_file(name, options, tmp_path):
    text = printed(tmp_path, "trace-cmd", "report", "-t", *options.split(), FOLDER / name)
    for kind in KINDS:
        if name.startswith("arm64") and kind in ("ioport", "msr"):
            assert "arm64, which has no" in report(text, "--event", kind)["notes"][0]
        else:
            assert_right(report(text, "--event", kind, *FIELDS)["rows"], name, kind)
    assert_same_report(text, FOLDER / name, *BY_THREAD)
    assert report(text)["notes"] == report(FOLDER / name)["notes"]


def test_perfs_text_gives_the_report_of_its_file(tmp_path):
    binary = recording("amd-6.1.perf.data", tmp_path)
    text = printed(tmp_path, "perf", "script", "-i", binary, "--ns", "--header", "-F", "+pid,+period,+ip,+misc")
    for kind in KINDS:
        assert_right(report(text, "--event", kind, *FIELDS)["rows"], "amd-6.1.perf.data", kind)
    assert_same_report(text, binary, "--group-by", "host,vm,vcpu,ev_name", "--time-quantum", "5s")
    assert_same_report(text, binary, "--since", "3s")


@pytest.mark.parametrize("fields", [[], ["-F", "tid,time,event,trace"]])
def test_perfs_other_columns_give_the_same_exits(fields, tmp_path):
    name = "amd-6.1-z.perf.data"
    text = printed(tmp_path, "perf", "script", "-i", FOLDER / name, "--ns", *fields)
    result = report(text, *FIELDS)
    assert_right(result["rows"], name, "vmexit")
    assert "--show-lost-events" in result["notes"][-1]


@pytest.mark.parametrize("fields, cause", [
    ("comm,tid,event,trace", "no timestamps"), ("comm,tid,time,trace", "no names"),
    ("comm,pid,time,event,trace", "which thread"), ("time,event,trace", "which thread"),
    ("comm,tid,time,event", "garbled")])
def test_a_column_that_perf_left_out_is_named(fields, cause, tmp_path):
    text = printed(tmp_path, "perf", "script", "-i", FOLDER / "amd-6.1-z.perf.data", "-F", fields)
    assert cause in run(AGENT, "report", text, status=1).stderr


def test_no_sample_spans_trace_cmds_marks_of_loss(tmp_path):
    assert_same_report(printed(tmp_path, "trace-cmd", "report", "-t", FOLDER / "overrun.dat"), FOLDER / "overrun.dat")


def test_no_sample_spans_perfs_marks_of_loss(tmp_path):
    """The file also shows when perf emptied each ring, which ends some gaps sooner."""
    binary = recording("overrun.perf.data", tmp_path)
    text = printed(tmp_path, "perf", "script", "--ns", "--show-lost-events", "-F", "+pid", "-i", binary)
    got, wanted = (set(run(AGENT, "report", path, *ALL_EXITS, "--format", "csv").stdout.splitlines())
                   for path in (text, binary))
    assert got <= wanted and len(got) > 0.99 * len(wanted)
    assert report(text)["coverage"]["lost_events"] == report(binary)["coverage"]["lost_events"]


def test_microseconds_are_said_to_limit_the_precision(tmp_path):
    binary = FOLDER / "intel-6.1.dat"
    got, wanted = report(printed(tmp_path, "trace-cmd", "report", binary)), report(binary)
    assert "precision of 1us" in got["notes"][0] and "trace-cmd report -t" in got["notes"][0]
    for row, exact in zip(got["rows"], wanted["rows"], strict=True):
        assert row["sample"] == exact["sample"] and abs(row["max_t"] - exact["max_t"]) <= 1000


def test_diff_takes_text(tmp_path):
    binary = FOLDER / "intel-6.1.dat"
    text = printed(tmp_path, "trace-cmd", "report", "-t", binary)
    assert run_json(AGENT, "diff", text, binary)["rows"] == run_json(AGENT, "diff", binary, binary)["rows"]


def test_replay_takes_text_and_knows_it_for_the_events_of_its_file(agg, tmp_path):
    agg.serve()
    key, binary = agg.enroll("prod"), FOLDER / "intel-6.1.dat"
    start = time.strftime("%Y-%m-%dT%H:%M:00Z", time.gmtime(time.time() - 300))
    replay = AGENT, "replay", "--aggregator", agg.endpoint, "--key-file", key, "--host", "h", "--start", start
    run(*replay, "-", input=printed(tmp_path, "trace-cmd", "report", "-t", binary).read_text())
    for _ in range(2):
        for kind in KINDS:
            assert_right(agg.json("report", "--event", kind, *FIELDS)["rows"], binary.name, kind)
        run(*replay, binary)


@pytest.mark.parametrize("exit_fields, entry_fields, wanted", [
    ("reason PENDING_INTERRUPT rip 0x22da info 0 0", "vcpu 0", ("INTERRUPT_WINDOW", "vmx", 7)),
    ("reason PF excp rip 0xffffffff8103be46 info b ffffffffff5fd380", "vcpu 0", ("PF excp", "svm", 0x4e)),
    ("reason EXIT_EXCP_PF rip 0x10 start_kernel+0x5 info 0 0", " vcpu 0 rip 0x10", ("PF excp", "svm", 0x4e)),
    ("vcpu 0 reason idle-halt rip 0x1 info1 0x0 info2 0x0 intr_info 0x0 error_code 0x0 requests 0x0",
     "vcpu 0, rip 0x1 intr_info 0x0 error_code 0x0[immediate exit]", ("idle-halt", "svm", 0xa6)),
    ("vcpu 0 reason INVALID_STATE FAILED_VMENTRY rip 0xfff0 info1 0x0", "vcpu 0, rip 0xfff0",
     ("INVALID_STATE FAILED_VMENTRY", "vmx", 0x80000021)),
    ("vcpu 0 reason EPT_VIOLATION 0x4000000 rip 0x1", "vcpu 0", ("EPT_VIOLATION BUS_LOCK_DETECTED", "vmx", 0x4000030)),
    ("[FAILED TO PARSE] exit_reason=120 guest_rip=0x1 isa=2 info1=0 vcpu_id=0", "[FAILED TO PARSE] vcpu_id=0",
     ("hlt", "svm", 0x78)),
    ("TRAP: HSR_EC: 0x0024 (DABT_LOW), PC: 0xffffff8008432954", "PC: 0xffffff8008432940", ("DABT_LOW", "arm64", 0x224)),
    ("0x2: HSR_EC: 0x0001 (WFx), PC: 0x10", "PC: 0x10", ("WFx", "arm64", 0x201)),
    ("IRQ: HSR_EC: 0x0001 (WFx), PC: 0x10", "PC: 0x10", ("IRQ", "arm64", 0)),
    ("idx=2 exit_reason=22 vcpu_pc=0x10", "vcpu_pc=0x10", ("HVC64", "arm64", 0x216))])
def test_each_kernels_spelling_of_a_reason_gives_its_code(exit_fields, entry_fields, wanted):
    text = line(100, "kvm_exit: " + exit_fields) + line(102, "kvm_entry: " + entry_fields)
    row, = read(text, "--fields", "ev_name,isa,code,time")["rows"]
    assert (row["ev_name"], row["isa"], row["code"], row["time"]) == (*wanted, 2000)


def test_a_number_takes_its_vendor_from_other_exits_and_an_unknown_name_stays():
    reasons = ["0x34", "UNKNOWN (2147483681)", "HLT", "0x63", "NEWER_THAN_KVMSTAT"]
    text = "".join(leave(10 * at, reason) + enter(10 * at + 1) for at, reason in enumerate(reasons, 1))
    assert [name for name, _ in samples(text)] == ["PREEMPTION_TIMER", "INVALID_STATE FAILED_VMENTRY", "HLT", "99",
                                                   "NEWER_THAN_KVMSTAT"]


@pytest.mark.parametrize("kind, event, name", [
    ("ioport", "kvm_pio: pio_write at 0x3f8 size 1 count 1", "0x3f8:POUT"),
    ("ioport", "kvm_pio: pio_read at 0x1f0 size 2 count 256 val 0x0 (...)", "0x1f0:PIN"),
    ("ioport", "kvm_pio: rw=1 port=1016 size=1 count=1 val=10", "0x3f8:POUT"),
    ("msr", "kvm_msr: msr_read 48 = 0x0 (#GP)", "0x48:R"),
    ("msr", "kvm_msr: write=1 ecx=2096 data=253 exception=0", "0x830:W"),
    ("msr", "kvm_msr: write=1 ecx=830 data=0xfd exception=0", "0x830:W"),
    ("mmio", "kvm_mmio: mmio unsatisfied-read len 4 gpa 0xfed000f0 val 0x0", "0xfed000f0:R"),
    ("mmio", "kvm_fast_mmio: fast mmio at gpa 0xfe003000", "0xfe003000:W"),
    ("userspace", "kvm_userspace_exit: reason restart (4)", "KVM_EXIT_INTR"),
    ("userspace", "kvm_userspace_exit: reason error (14)", "KVM_EXIT_UNKNOWN"),
    ("userspace", "kvm_userspace_exit: reason 0x27 (39)", "39")])
def test_each_spelling_of_an_access_or_a_return_to_the_vmm(kind, event, name):
    row, = read(leave(100) + line(100, event) + enter(105), "--event", kind)["rows"]
    assert (row["ev_name"], row["time"]) == (name, 5000)


@pytest.mark.parametrize("columns, vm", [
    ("qemu-system-x86-501 [001] 10.{:06}:", "tid-501"),
    ("           <...>-501     [001] .... 10.{:06}:", "tid-501"),
    ("       CPU 0/KVM-501     (    498) [001] d..1.    10.{:06}:", "pid-498"),
    ("       CPU 0/KVM-501     (-------) [001] d..1.    10.{:06}:", "tid-501"),
    ("CPU 0/KVM-501       1d..1. {}us+:", "tid-501"),
    ("[  812.345678] qemu-sys-501     1d... {}us :", "tid-501"),
    ("a [7] 1.5 b-2-501 [001] 10.{:06}:", "tid-501"),
    ("            :501   501 [001] 10.{:06}:", "tid-501"),
    ("       CPU 0/KVM   498/501   [001] K     2026-01-01 09:35:17.729918    10.{:06}:", "pid-498"),
    ("trace.txt:{0}:  CPU 0/KVM-501 [001] 10.{0:06}:", "tid-501"),
    ("10.{:06}:", "tid-0")])
def test_each_layout_of_columns(columns, vm):
    text = f"{columns.format(100)} kvm_exit: reason MSR_WRITE rip 0x1\n{columns.format(102)} kvm_entry: vcpu 0"
    row, = read(text, *BY_THREAD)["rows"]
    assert (row["vm"], row["vcpu"], row["time"]) == (vm, 0, 2000)


@pytest.mark.parametrize("chain", [
    "\tffffffffc0a1b2c3 vcpu_enter_guest+0x9a3 ([kvm])\n\t    7f3a1c2e4d6b ioctl+0xb (/usr/lib/libc.so.6)\n"
    "\t               0 [unknown] ([unknown])\n\n",
    line(100, "<stack trace>") + " => vcpu_enter_guest\n => kvm_vcpu_ioctl\n",
    line(100, "kernel_stack:         <stack trace >") + "=> vcpu_run (ffffffffc0a1b2c3)\n"])
def test_call_chains_are_no_cut(chain):
    result = read(enter(99) + chain + leave(100) + chain + enter(102) + chain)
    assert [row["time"] for row in result["rows"]] == [2000] and len(result["notes"]) == 1


def test_of_two_instances_with_the_same_events_one_is_read():
    text = "".join(f"{name}{event}" for event in (leave(100), enter(102)) for name in ("", "copy: ")) + leave(105)
    result = read(text)
    assert result["rows"][0]["sample"] == 1 and "'copy' is left out" in result["notes"][0]


@pytest.mark.parametrize("mark, count", [("CPU:2 [LOST 40 EVENTS]", 40), ("CPU:2 [LOST EVENTS]", 1),
                                         ("CPU:2 [7 EVENTS DROPPED]", 7), ("CPU:2 [EVENTS DROPPED]", 1)])
def test_a_mark_of_loss_reaches_back_to_its_cpus_last_event(mark, count):
    text = (leave(1) + enter(3) + enter(5, tid=9, cpu=2) + leave(10) + enter(500) + f"{mark}\n"
            + enter(600, tid=9, cpu=2) + leave(700) + enter(704))
    assert samples(text) == [("MSR_WRITE", 2000), ("MSR_WRITE", 4000)]
    assert read(text)["coverage"]["lost_events"] == count


@pytest.mark.parametrize("late_exits, kept", [(40, 41), (1, 52)])
def test_a_trace_file_counts_from_when_its_last_full_buffer_starts(late_exits, kept):
    """A CPU with few events was idle before them, and has lost nothing."""
    lines = [leave(10 * at) + enter(10 * at + 1) for at in range(1, 51)] + ["##### CPU 2 buffer started ####\n"]
    lines += [leave(1000 + 10 * at, tid=9, cpu=2) + enter(1001 + 10 * at, tid=9, cpu=2) for at in range(late_exits)]
    lines += [leave(2000) + enter(2001)]
    count = 2 * (51 + late_exits)
    result = read(f"# tracer: nop\n#\n# entries-in-buffer/entries-written: {count}/{count + 900}   #P:4\n#\n"
                  + "".join(lines))
    assert (result["rows"][0]["sample"], result["coverage"]["lost_events"]) == (kept, 900)


@pytest.mark.parametrize("header", ["cpus=2\n", "# cmdline : /usr/bin/perf record -C 1 -e kvm:* sleep 1\n"])
def test_a_text_of_only_some_cpus_gives_no_exit_of_seconds(header):
    assert samples(header + leave(1) + enter(3) + leave(10) + enter(1700000)) == [("MSR_WRITE", 2000)]


def test_a_thread_id_that_is_used_again_is_another_thread():
    text = leave(1) + enter(2) + leave(3) + line(4, "sched_process_exit: comm=CPU 0/KVM pid=501 prio=120") + enter(9000)
    assert samples(text) == [("MSR_WRITE", 1000)]


@pytest.mark.parametrize("text, cause", [
    ("Dear list,\nmy guest is slow.\n", "is not a recording"),
    (" qemu-501 [001] d..1 8812345678901: kvm_exit: reason HLT rip 0x1\n", "counts of a clock"),
    ("kvm_exit: reason HLT rip 0x1\nkvm_entry: vcpu 0\n", "line 1: its KVM events have no timestamps"),
    (line(1, "kvm_s390_sie_exit: exit sie icptcode 4"), "s390, and this architecture is not supported"),
    (line(1, "kvm_exit: SEPC:0x10, SCAUSE:0xa, STVAL:0x0"), "this architecture is not supported"),
    (line(1, "kvm_exit: HSR_EC: 0x0001, PC: 0x10"), "this kernel is too old"),
    (line(1, "sched_switch: a:1 [120] R ==> b:2 [120]"), "It holds sched:sched_switch"),
    ("".join(leave(5000 - at) for at in range(2000)), "line 1025: time has gone back")], ids=lambda text: text[:20])
def test_text_that_cannot_be_used_is_told_why(text, cause):
    assert cause in refusal(text)


@pytest.mark.parametrize("path", ["/dev/zero", "/dev/urandom"])
def test_endless_bytes_that_are_no_text_are_refused_at_once(path):
    assert "is not a recording" in run(AGENT, "report", path, status=1, timeout=20).stderr


def test_memory_does_not_grow_with_a_pipe():
    limit = 1000000
    agent = subprocess.Popen([AGENT, "report", "-", "--format", "json"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    block = "".join(leave(10 * at) + enter(10 * at + 3) for at in range(1000))
    for second in range(limit // 1000):
        agent.stdin.write(block.replace(" 10.", f" {10 + second}.").encode())
    agent.stdin.flush()
    with open(f"/proc/{agent.pid}/status") as status:
        peak_kb = next(int(entry.split()[1]) for entry in status if entry.startswith("VmHWM"))
    row, = json.loads(agent.communicate()[0])["rows"]
    assert (row["sample"], row["time"]) == (limit, 3000 * limit)
    assert peak_kb < (60000 if b"libasan" not in AGENT.read_bytes() else 200000)  # the events take 80 MB
