"""The BPF engine, the tracefs engine and two recordings watch the same VMs at once, and must agree.

Tracers on one tracepoint run in the order in which they attached, so the first times the others' probes as a part of
each exit. On an emulated host that is microseconds. So counts are compared exactly, and times only where exits are
long. Only BPF counts a VM's last exit, which never ends, as overhead; the scenes are long enough to dwarf that.
"""
import collections
import json

import pytest

import lab
from harness import BUILD, need_programs

pytestmark = [pytest.mark.lab, pytest.mark.long]

SCRIPT = r"""
taskset -pc 0 $$ >/dev/null
start_aggregator lab
send="--aggregator tcp://127.0.0.1:9462 --key-file lab.key"
agents=
for engine in bpf tracefs; do
    mkdir $engine
    kvmstat-agent run $send --state-dir $engine --host $engine --engine $engine --time-quantum 1s \
        >$engine.log 2>&1 &
    agents="$agents $!"
    await grep -q ready $engine.log
done

cp /bin/dash /tmp/hog
cat >stage <<'END'
vm() { name=$1 program=$2; shift 2; taskset -c 1 $program -name guest=$name "$@" >/dev/null & vm=$!; }
named() { echo "--vm-name $vm=$name" >>names; }
vm vmm-spins storm -n 400 -d 5000; named; wait $vm
vm vmm-sleeps storm -n 50 -s 20000; named; wait $vm
vm stopped victim -t 99000 busy; named
until [ "$(cat /sys/kernel/debug/kvm/$vm-*/exits)" -gt 20 ]; do sleep 0.05; done 2>/dev/null
sleep 2; kill -STOP $vm; sleep 3; kill -CONT $vm; sleep 2; kill $vm; wait $vm
taskset -c 1 /tmp/hog -c 'while :; do :; done' & hog=$!
vm crowded storm -n 150 -d 5000; named; wait $vm
# Under SCHED_BATCH, a vCPU that wakes up does not take the CPU from the hog at once.
vm napping 'chrt -b 0 victim' -t 2000 nap; named; wait $vm
kill $hog
END
events=$(for name in exit entry pio mmio fast_mmio msr userspace_exit fpu vcpu_wakeup; do echo "-e kvm:kvm_$name"; done)
events="$events -e sched:sched_switch -e sched:sched_waking"
trace-cmd start -C mono -b 32768 $events -e sched:sched_process_exit >start.log 2>&1
perf record -a -k mono -m 32M -o /tmp/perf.data $events bash stage >perf.log 2>&1
trace-cmd stop
trace-cmd extract -o /tmp/trace.dat >extract.log 2>&1
trace-cmd reset
kill $agents
wait $agents
kvmstat-agent replay /tmp/perf.data $send --host perf $(cat names) >replay.log 2>&1
kvmstat-agg export --data-dir data >export.jsonl
for source in perf.data trace.dat; do
    kvmstat-agent report /tmp/$source --fields ev_name,sample,time,waiting_time,asleep_time --format json >$source.json
done

taskset -c 1 /tmp/hog -c 'while :; do :; done' &
list="kvmstat-agent report --slower-than 10ms --format json"
guest="taskset -c 1 storm -name guest=listed -n 40 -s 20000"
$list --fields time,access,asleep_time,waiting_time,holder -- $guest >all.json 2>all.log
$list --fields time,asleep_time,stack -- $guest >slowest.json 2>slowest.log
kill $!
"""


class Sums:
    """What one source said of each VM, over all its summaries."""

    def __init__(self, summaries):
        self.counts, self.times, self.waits = (collections.defaultdict(collections.Counter) for _ in range(3))
        self.stopped_quanta = 0
        for summary in summaries:
            assert not summary["lost_events"]
            for cell in summary["cells"]:
                self.counts[cell["vm"]][cell["event"], cell["ev_name"], cell.get("class")] += cell["sample"]
                for part in "time", "vmm_time", "waiting_time", "asleep_time":
                    self.times[cell["vm"]][cell["event"], part] += cell.get(part, 0)
            for vm in summary["vms"]:
                for name in "working_ns", "overhead_ns", "stopped_ns":
                    self.times[vm["vm"]][name] += vm.get(name, 0)
                self.stopped_quanta += vm.get("stopped_ns", 0) > 0.99 * summary["length_ns"]
            for wait in summary.get("waits", []):
                self.waits[wait["vm"]][wait["kind"], wait["name"]] += wait["time"]

    def exits(self, vm):
        return {key: count for key, count in self.counts[vm].items() if key[0] == "vmexit"}


@pytest.fixture(scope="module", params=["6.1", "6.12"])
def results(request, tmp_path_factory):
    need_programs("perf", "trace-cmd", "chrt")
    return lab.boot(tmp_path_factory.mktemp("lab"), SCRIPT, kernel=request.param,
                    programs=[BUILD / "tests" / "victim"])


@pytest.fixture(scope="module")
def sums(results):
    summaries = [json.loads(line) for line in results.text("export.jsonl").splitlines()]
    return {host: Sums(summary for summary in summaries if summary["host"] == host)
            for host in ("bpf", "tracefs", "perf")}


@pytest.mark.parametrize("vm", ["vmm-spins", "vmm-sleeps", "stopped", "crowded", "napping"])
def test_all_count_the_same_exits_in_the_same_classes(vm, sums):
    assert sums["bpf"].exits(vm) == sums["perf"].exits(vm) == sums["tracefs"].exits(vm) != {}
    wakeups = "wakeup", "WAKEUP", None
    assert sums["bpf"].counts[vm][wakeups] == sums["perf"].counts[vm][wakeups]


@pytest.mark.parametrize("vm, figure", [
    ("vmm-spins", ("vmexit", "vmm_time")), ("vmm-spins", "overhead_ns"), ("vmm-sleeps", ("vmexit", "asleep_time")),
    ("stopped", "stopped_ns"), ("stopped", "working_ns"), ("crowded", ("vmexit", "waiting_time")),
    ("crowded", ("vmexit", "vmm_time")), ("napping", ("vmexit", "asleep_time")),
    ("napping", ("wakeup", "waiting_time"))])
def test_the_live_split_is_that_of_the_recording(vm, figure, sums):
    assert sums["perf"].times[vm][figure] > 50e6
    assert sums["bpf"].times[vm][figure] == pytest.approx(sums["perf"].times[vm][figure], rel=0.05)


def test_both_blame_the_hog_for_as_much(sums):
    live, recorded = (sums[source].waits["crowded"]["process", "hog"] for source in ("bpf", "perf"))
    assert live == pytest.approx(recorded, rel=0.05)
    assert live > 0.9 * sums["bpf"].times["crowded"]["vmexit", "waiting_time"]


def test_the_tracefs_engine_sees_a_stop_while_it_lasts_and_working_time(sums):
    for vm, figure in ("stopped", "stopped_ns"), ("stopped", "working_ns"), ("vmm-spins", "overhead_ns"):
        assert sums["tracefs"].times[vm][figure] == pytest.approx(sums["bpf"].times[vm][figure], rel=0.05)
    # This VM's exits are short, so its overhead is held to the engine's own samples: all of them but the stop.
    own = sums["tracefs"].times["stopped"]
    assert own["overhead_ns"] == pytest.approx(own["vmexit", "time"] - own["stopped_ns"], rel=0.02)
    assert all(source.stopped_quanta >= 1 for source in sums.values())


def test_trace_cmd_and_perf_record_the_same_split(results):
    for part in "waiting_time", "asleep_time":
        by_perf, by_trace_cmd = (sum(row[part] for row in results.json(f"{source}.json")["rows"])
                                 for source in ("perf.data", "trace.dat"))
        assert by_trace_cmd == pytest.approx(by_perf, rel=0.05)


def test_a_live_list_has_every_exit_with_its_parts(results):
    rows = [row for row in results.json("all.json")["rows"] if row["access"]]
    assert len(rows) == 40 and all(row["asleep_time"] > 10e6 for row in rows)
    assert "tracefs engine" in results.text("all.log") and "hog" in {row["holder"] for row in rows}


def test_a_live_list_that_asks_for_stacks_takes_them_from_bpf(results):
    result = results.json("slowest.json")
    assert "bpf engine" in results.text("slowest.log") and "only the slowest" in " ".join(result["notes"])
    assert sum("nanosleep" in (row["stack"] or "") for row in result["rows"]) >= 5
