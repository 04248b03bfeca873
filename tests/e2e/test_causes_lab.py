"""Stages each cause of slow exits on an emulated host, and finds it in the right part with the right name.

A loaded machine stretches everything in the lab, so times are compared only with each other and with what the
host's own scheduler counted.
"""
import collections
import functools
import json

import pytest

import lab
from harness import AGENT, BUILD, need_programs, run_json

pytestmark = pytest.mark.lab

PARTS = ("kernel_time", "vmm_time", "waiting_time", "throttled_time", "asleep_time")

# The agent has CPU 0 and only its two capabilities. Each VM has CPU 1, a name of its own, and one cause.
SCRIPT = r"""
taskset -pc 0 $$ >/dev/null
start_aggregator lab
mkdir state /tmp/bin
cp "$shared/bin/kvmstat-agent" "$shared/bin/victim" "$shared/bin/storm" /tmp/bin
cp /bin/dash /tmp/bin/hog
cp /bin/dash /tmp/bin/decoy
cp /bin/bash /tmp/bin/sleeper
PATH=/tmp/bin:$PATH
chown 65534 lab.key state
few=-all,+bpf,+perfmon
setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps $few --ambient-caps $few \
    kvmstat-agent run --aggregator tcp://127.0.0.1:9462 --key-file lab.key --state-dir state \
    --time-quantum 500ms >agent.log 2>&1 &
agent=$!
await grep -q ready agent.log

groups=/sys/fs/cgroup
echo '+cpu +memory' >$groups/cgroup.subtree_control
mkdir $groups/capped $groups/frozen $groups/squeezed
echo +cpu >$groups/capped/cgroup.subtree_control
mkdir $groups/capped/emulator
vm() {
    name=$1
    shift
    taskset -c 1 victim -name "guest=$name" "$@" >"$name.waited"
}
vm_in() { sh -c 'echo $$ >"$0/cgroup.procs"; exec taskset -c 1 victim -name "guest=${0##*/}" "$@"' "$@"; }
spin() { taskset -c "$2" "$1" -c 'while :; do :; done' & }
end() { kill -9 "$@"; wait "$@" 2>/dev/null || true; }
cpu_ns() { cut -d' ' -f1 "/proc/$1/schedstat"; }

vm quiet busy
vm rested nap
taskset -c 1 storm -name guest=vmm-spins -n 300 -d 2000
taskset -c 1 storm -name guest=vmm-sleeps -n 100 -s 8000

spin hog 1; hog=$!
spin decoy 0; decoy=$!
vm hogged -t 3000 busy
end $decoy
taskset -c 1 sleeper -c 'exec 9<> <(:); while :; do read -rt .003 -u 9; done' & sleeper=$!
sleep .3
before="$(cpu_ns $hog) $(cpu_ns $sleeper)"
vm shared -t 3000 busy
echo "$before $(cpu_ns $hog) $(cpu_ns $sleeper)" >shared.cpu
end $sleeper
taskset -c 1 chrt --batch 0 victim -name guest=drowsy -t 1000 nap

trace=/sys/kernel/tracing/instances/causes
mkdir $trace
echo mono >$trace/trace_clock
echo kvm_exit kvm_entry kvm_pio kvm_userspace_exit kvm_fpu sched_switch sched_waking >$trace/set_event
taskset -c 1 chrt --batch 0 storm -name guest=recorded -n 100 -s 4000 -d 4000
echo 0 >$trace/tracing_on
end $hog
cat $trace/trace >trace.txt
rmdir $trace

taskset -c 1 victim -name guest=neighbour -t 99000 busy & other=$!
await runs $other
vm crowded -t 3000 busy
kill $other; wait $other

taskset -c 1 victim -name guest=capped -t 99000 busy & v=$!
echo $v >$groups/capped/emulator/cgroup.procs
await runs $v; sleep .5
echo '20000 100000' >$groups/capped/cpu.max; sleep 2; echo max >$groups/capped/cpu.max
sleep .6; kill $v; wait $v
cp $groups/capped/cpu.stat capped.stat

taskset -c 1 victim -name guest=signalled -t 99000 busy & v=$!
await runs $v; sleep .3; kill -STOP $v; sleep 2; kill -CONT $v; sleep .3; kill $v; wait $v
taskset -c 1 victim -name guest=frozen -t 99000 nap & v=$!
echo $v >$groups/frozen/cgroup.procs
await runs $v; sleep .3
echo 1 >$groups/frozen/cgroup.freeze; sleep .5; echo 0 >$groups/frozen/cgroup.freeze
sleep .3; kill $v; wait $v
vm paused paused

vm userfault userfault
vm async async
echo 8M >$groups/squeezed/memory.high
vm_in $groups/squeezed -t 99000 touch &
await grep -q 'high [1-9][0-9]' $groups/squeezed/memory.events
sleep 1
echo 1 >$groups/squeezed/cgroup.kill

$more

kill $agent
wait $agent
kvmstat-agg export --data-dir data --since 1h >summaries.jsonl
"""

# QEMU with its firmware alone, which idles and has no kvmclock; and a swap device whose reads take 5 ms.
MORE = r"""
more() {
    mkfifo monitor.in monitor.out
    cat monitor.out >/dev/null &
    qemu-system-x86_64 -accel kvm -name guest=qemu,debug-threads=on -m 32 -nodefaults -display none \
        -monitor pipe:monitor & v=$!
    await runs $v
    { sleep 4; echo stop; sleep 2; echo cont; sleep 1; echo quit; } >monitor.in
    wait $v

    modprobe -d "$MODULES" brd rd_size=200000 rd_nr=1
    modprobe -d "$MODULES" dm-delay
    dmsetup create --noudevsync slow --table "0 400000 delay /dev/ram0 0 5 /dev/ram0 0 0"
    mkswap -q /dev/dm-0
    swapon /dev/dm-0
    vm swapped -t 3000 swapped
}
more=more
"""


class Vm:
    """The sums of one VM over all summaries."""

    def __init__(self):
        self.cells, self.quanta, self.slow = [], [], []
        self.waits = collections.Counter()
        # QEMU also stops its vCPUs when it quits. That exit never ends, and so is no sample.
        self.stopped_until_last_sample_ns = 0

    def sum(self, field, event="vmexit", **wanted):
        return sum(cell.get(field, 0) for cell in self.cells
                   if cell["event"] == event and all(cell.get(key) == wanted[key] for key in wanted))

    def share(self, part, **wanted):
        return self.sum(part, **wanted) / self.sum("time", **wanted)

    def measure(self, name):
        return sum(quantum.get(name, 0) for quantum in self.quanta)

    def overhead(self):
        return self.measure("overhead_ns") / self.measure("working_ns")


def stage(folder, kernel):
    is_long = kernel != "6.1"
    need_programs("setpriv", *["dmsetup"] * is_long)
    results = lab.boot(folder, (MORE if is_long else "more=") + SCRIPT,
                       kernel, programs=[BUILD / "tests" / "victim"])
    results.summaries = [json.loads(line) for line in results.text("summaries.jsonl").splitlines()]
    results.vms = collections.defaultdict(Vm)
    for summary in results.summaries:
        for vm in summary["vms"]:
            results.vms[vm["vm"]].quanta.append(vm)
        for cell in summary["cells"]:
            vm = results.vms[cell["vm"]]
            vm.cells.append(cell)
            if cell["ev_name"] == "STOPPED":
                vm.stopped_until_last_sample_ns = vm.measure("stopped_ns")
        for wait in summary.get("waits", ()):
            results.vms[wait["vm"]].waits[wait["kind"], wait["name"]] += wait["time"]
        for slow in summary.get("slow_exits", ()):
            results.vms[slow["vm"]].slow.append(slow)
    return results


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """Boots each kernel once."""
    return functools.cache(lambda kernel: stage(tmp_path_factory.mktemp("causes"), kernel))


@pytest.fixture(scope="module", params=["6.1", pytest.param("6.12", marks=pytest.mark.long)])
def host(request, staged):
    return staged(request.param)


def on_both_kernels(*cases, long_only):
    """Parameters that begin with a kernel. Only the long run, on 6.12, stages `long_only`."""
    return [("6.1", *case) for case in cases] + [pytest.param("6.12", *case, marks=pytest.mark.long)
                                                 for case in (*cases, long_only)]


def test_nothing_is_lost_or_missing_and_the_parts_add_up_exactly(host):
    assert "on this host there are no" not in host.text("agent.log")
    for summary in host.summaries:
        assert summary["lost_events"] == 0
        for cell in summary["cells"]:
            assert sum(cell[part] for part in PARTS) == cell["time"]


def test_a_quiet_vm_spends_its_exits_in_the_kernel(host):
    vm = host.vms["quiet"]
    assert vm.share("kernel_time") > 0.8
    assert vm.sum("asleep_time", ev_name="cpuid") == vm.sum("throttled_time") == 0


def test_a_vmm_that_spins_is_told_from_one_that_sleeps(host):
    spins, sleeps = host.vms["vmm-spins"], host.vms["vmm-sleeps"]
    assert spins.share("vmm_time", ev_name="io") > 0.8
    assert sleeps.sum("asleep_time", ev_name="io") >= 100 * 7_500_000
    time, place = max((time, place) for (kind, place), time in sleeps.waits.items() if kind == "sleep")
    assert place == "vmm"
    assert time == pytest.approx(sleeps.sum("asleep_time"), rel=0.05)
    assert any("nanosleep" in slow["stack"] and slow["access"]["ev_name"] == "0x10:POUT" for slow in sleeps.slow)


@pytest.mark.parametrize("name", ["hogged", "shared", "crowded"])
def test_waiting_agrees_with_schedstat(host, name):
    vm = host.vms[name]
    waited = sum(time for (kind, _), time in vm.waits.items() if kind not in ("sleep", "device"))
    assert waited == pytest.approx(int(host.text(f"{name}.waited")), rel=0.05)
    # The exit in which the VM ends has its waits, but reaches no cell.
    assert 0.9 * waited < vm.sum("waiting_time") < 1.01 * waited
    assert vm.sum("throttled_time") == 0


def test_the_live_split_agrees_with_a_recording_of_the_same_exits(host):
    live = host.vms["recorded"]
    parts = [part for part in PARTS if part != "throttled_time"]
    [recorded] = run_json(AGENT, "report", host.dir / "trace.txt", "--ev-name", "io", "--format", "json",
                          "--fields", ",".join(["ev_name", "sample", "time", *parts]))["rows"]
    assert recorded["sample"] == live.sum("sample", ev_name="io") == 100
    for part in parts:
        assert recorded[part] == pytest.approx(live.sum(part, ev_name="io"), abs=0.03 * recorded["time"]), part
    assert min(recorded["vmm_time"], recorded["waiting_time"], recorded["asleep_time"]) > 0.1 * recorded["time"]


def test_a_hog_is_named_and_one_on_another_cpu_is_not(host):
    vm = host.vms["hogged"]
    assert vm.waits["process", "hog"] > 0.9 * vm.sum("waiting_time")
    assert vm.waits["process", "decoy"] == 0
    assert collections.Counter(slow["holder"] for slow in vm.slow).most_common(1)[0][0] == "hog"
    assert vm.overhead() > 0.4


def test_a_hog_beside_a_frequent_sleeper_gets_its_true_share(host):
    hog_before, sleeper_before, hog_after, sleeper_after = map(int, host.text("shared.cpu").split())
    hog, sleeper = hog_after - hog_before, sleeper_after - sleeper_before
    waits = host.vms["shared"].waits
    assert waits["process", "sleeper"] > 0
    assert waits["process", "hog"] / (waits["process", "hog"] + waits["process", "sleeper"]) == pytest.approx(
        hog / (hog + sleeper), abs=0.08)


def test_a_neighbour_is_named_as_a_vm(host):
    vm = host.vms["crowded"]
    assert vm.waits["vm", "neighbour"] > 0.9 * vm.sum("waiting_time")


def test_throttling_agrees_with_cpu_stat_and_names_the_cgroup_of_the_quota(host):
    vm = host.vms["capped"]
    counted = dict(line.split() for line in host.text("capped.stat").splitlines())
    assert vm.sum("throttled_time") == pytest.approx(int(counted["throttled_usec"]) * 1000, rel=0.05)
    assert vm.sum("waiting_time") < 0.3 * vm.sum("throttled_time")
    assert vm.waits["quota", "/capped"] > 0.7 * vm.sum("throttled_time")


def test_each_halt_that_slept_has_a_wakeup_which_a_hog_makes_longer(host):
    rested, drowsy = host.vms["rested"], host.vms["drowsy"]
    assert 0.8 * rested.sum("sample", ev_name="hlt") < rested.sum("sample", "wakeup")
    assert rested.sum("sample", "wakeup") <= rested.sum("sample", ev_name="hlt")
    assert rested.sum("time", "wakeup") < rested.sum("asleep_time", ev_name="hlt")
    assert drowsy.share("waiting_time", event="wakeup") > 0.5
    assert drowsy.waits["process", "hog"] > 0.8 * drowsy.sum("waiting_time")


@pytest.mark.parametrize("kernel, name, least_ns", on_both_kernels(
    ("signalled", 1.8e9), ("frozen", 0.4e9), ("paused", 39e6), long_only=("qemu", 1.8e9)))
def test_a_stop_is_kept_out_of_latency(staged, kernel, name, least_ns):
    vm = staged(kernel).vms[name]
    assert vm.sum("sample", ev_name="STOPPED") >= 1
    assert least_ns < vm.stopped_until_last_sample_ns <= vm.sum("time", ev_name="STOPPED")
    assert vm.sum("asleep_time", ev_name="cpuid") == 0


def test_a_stop_shows_while_it_lasts(host):
    assert any(quantum["stopped_ns"] > 0.95 * quantum["present_ns"] and not quantum["working_ns"] > 1e6
               for quantum in host.vms["signalled"].quanta)


def test_no_other_vm_counts_as_stopped(host):
    stopped = {name for name, vm in host.vms.items() if vm.measure("stopped_ns")}
    assert stopped <= {"signalled", "frozen", "paused", "qemu"}


@pytest.mark.parametrize("kernel, name, place", on_both_kernels(
    ("userfault", "userfaultfd"), ("async", "swap"), ("squeezed", "memory_limit /squeezed"),
    long_only=("swapped", "swap")))
def test_a_wait_for_memory_is_asleep_and_not_idle(staged, kernel, name, place):
    vm = staged(kernel).vms[name]
    of_memory = [cell for cell in vm.cells if cell["ev_name"] == "npf" and cell.get("class", "memory") == "memory"]
    assert sum(cell["asleep_time"] for cell in of_memory) > 0.8 * vm.sum("asleep_time") > 0
    assert vm.waits["sleep", place] > 0.7 * vm.sum("asleep_time")
    assert vm.sum("sample", "wakeup") == 0
