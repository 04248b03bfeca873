"""Recordings that the real trace-cmd and perf make of a KVM host, with the options that change their form."""
import pytest

import lab
from harness import AGENT, need_programs, run, run_json

pytestmark = [pytest.mark.lab, pytest.mark.long]

SCRIPT = """
guest="storm -n 3000 -d 300"
exits="-b 4096 -e kvm:kvm_exit -e kvm:kvm_entry"
trace-cmd record -o dated -C mono --date $exits $guest > dated.log 2>&1
trace-cmd record -o v6-instance --file-version 6 -B own -C boot $exits $guest > v6.log 2>&1
trace-cmd record -o two-instances $exits -B own $exits $guest > two.log 2>&1
trace-cmd record -o ticks -C x86-tsc $exits $guest > ticks.log 2>&1
trace-cmd record -o other -e sched:sched_switch $guest > other.log 2>&1
perf kvm -o kvm-stat stat record -k mono $guest > perf.log 2>&1
trace-cmd record -o tsc2nsec --tsc2nsec $exits $guest > tsc.log 2>&1
trace-cmd record -o tsc2nsec-ticks -C x86-tsc --tsc2nsec $exits $guest > tsc-ticks.log 2>&1

# A vCPU that runs on CPU 0, but for one second on CPU 1.
storm -n 100000000 -d 300 &
vm=$!
await sh -c "[ \\$(ls /proc/$vm/task | wc -l) -ge 2 ] && ls /proc/$vm/fd/* -l | grep -q kvm-vcpu"
taskset -a -p 1 $vm
visit="sleep .2; taskset -a -p 2 $vm; sleep 1; taskset -a -p 1 $vm; sleep .2"
# As a group, both begin at once. Else perf starts one after the other, and the exits in between have no entry.
events="-e {kvm:kvm_exit,kvm:kvm_entry}"
trace-cmd record -o masked -M 1 $exits sh -c "$visit" > masked.log 2>&1
perf record -o one-cpu -C 0 $events sh -c "$visit" > one-cpu.log 2>&1
perf record -o per-thread --per-thread -m 8M -p $vm $events sh -c "$visit" > per-thread.log 2>&1

# Another reader takes some of the events.
trace-cmd start $exits
sleep .3
trace-cmd stop
head -n 100 /sys/kernel/tracing/trace_pipe > /dev/null
trace-cmd extract -o robbed > robbed.log 2>&1
kill $vm
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_programs("perf", "trace-cmd")
    return lab.boot(tmp_path_factory.mktemp("lab"), SCRIPT).dir


def report(path, *options):
    result = run_json(AGENT, "report", path, "--ev-name", "io", *options)
    return result["rows"][0], result["coverage"], " ".join(result["notes"])


@pytest.mark.parametrize("name, options", [("dated", ["--since", "2020-01-01T00:00:00Z"]), ("v6-instance", []),
                                           ("two-instances", []), ("kvm-stat", ["--since", "2020-01-01T00:00:00Z"])])
def test_each_exit_of_the_guest_is_there_once(name, options, folder):
    # A busy machine can stall the emulated host for longer than a sample may be when a CPU has no events.
    row, coverage, _ = report(folder / name, "--keep-long-exits", *options)
    assert row["sample"] == 3000 and row["min_t"] > 300_000 and coverage["lost_events"] == 0


def test_ticks_and_other_events_are_refused(folder):
    assert "the clock 'x86-tsc'" in run(AGENT, "report", folder / "ticks", status=1).stderr
    assert "It holds sched:sched_switch." in run(AGENT, "report", folder / "other", status=1).stderr


@pytest.mark.parametrize("name", ["tsc2nsec", "tsc2nsec-ticks"])
def test_tsc2nsec_gives_true_times_on_either_clock(name, folder):
    row, coverage, _ = report(folder / name, "--keep-long-exits")
    assert row["sample"] == 3000 and coverage["lost_events"] == 0
    # The wrong factor is the TSC's frequency in GHz, one way or the other.
    assert 300_000 < row["min_t"] < 1.5 * report(folder / "dated")[0]["min_t"]


@pytest.mark.parametrize("name, longest, note", [("masked", 250e6, "1 of 2 CPUs has no events"),
                                                 ("one-cpu", 1e6, "Only 1 of 2 CPUs was recorded")])
def test_a_visit_to_a_cpu_that_was_not_recorded_is_no_exit(name, longest, note, folder):
    row, coverage, notes = report(folder / name)
    assert row["max_t"] <= longest and coverage["unpaired"] > 0 and note in notes
    assert report(folder / name, "--keep-long-exits")[0]["max_t"] > 1e9


def test_a_buffer_for_each_thread_follows_it_to_every_cpu(folder):
    row, coverage, notes = report(folder / "per-thread")
    assert row["max_t"] < 1e9 and coverage["lost_events"] == 0 and notes == ""


def test_events_that_another_reader_took_are_lost(folder):
    _, coverage, notes = report(folder / "robbed")
    assert coverage["lost_events"] >= 100 and "Another reader" in notes
