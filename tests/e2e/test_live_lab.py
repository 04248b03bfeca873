"""The live agent on an emulated AMD host, where kvm_exit fires: a small fleet, and a host's bad days."""
import datetime

import pytest

import lab
from harness import need_programs

pytestmark = pytest.mark.lab

TWO_HOSTS = r"""
start_aggregator prod
agent() {
    name=$1
    shift
    kvmstat-agent run --host "$name" --aggregator tcp://127.0.0.1:9462 --key-file prod.key --state-dir state \
        --event all --time-quantum 1s "$@" >"$name.log" 2>&1 &
    agents="${agents-} $!"
    await grep -q ready "$name.log"
}
agent hv-a --engine tracefs --per-vcpu
agent hv-b

report() { kvmstat-agg report --data-dir data --host-group prod --since 1h --format json "$@"; }
stop_and_report() {
    kill $agents
    for pid in $agents; do wait "$pid"; done
    for event in vmexit ioport mmio msr userspace; do
        report --event $event --group-by host,vm,vm_id,ev_name >$event.json
    done
}
"""

LINUX_GUEST = TWO_HOSTS + r"""
linux-guest web-1 2 1 >guest.log 2>&1
stop_and_report
report --host hv-a --vm web-1 --group-by vm --fields vm,vcpus,percent_runq,percent_host_cpu >guest.json
"""

FLEET = TWO_HOSTS + r"""
storm -name guest=pio -uuid 0b7e6c1a-52d4-4f0e-9a35-7c1d2e3f4a5b -n 3000 -s 200 &
storm -name guest=mmio -k mmio -n 1500 -c 2 -s 400
wait $!

# The same exits, as perf and trace-cmd record them.
cat >recorded <<'END'
storm -name guest=recorded -n 2000 -s 300
storm -name guest=recorded -n 700 -k mmio -s 800
END
perf kvm -o perf.data stat record -a -- trace-cmd record -B theirs -b 8192 -o trace.dat \
    -e kvm:kvm_exit -e kvm:kvm_entry sh recorded >record.log 2>&1
perf kvm -i perf.data stat report >perf.txt 2>&1
trace-cmd report -N trace.dat >trace-cmd.txt
kvmstat-agent report perf.data --format json >perf.json
kvmstat-agent report trace.dat --format json >trace-cmd.json

stop_and_report
report --host hv-a --vm mmio --group-by vcpu,ev_name >vcpus.json
report --group-by host,label:isa,label:engine,label:kernel >labels.json
report --group-by quantum --time-quantum 1s >quanta.json
"""

ONE_HOST = r"""
kvmstat-agg serve --data-dir data >agg.log 2>&1 &
await grep -q ready agg.log
agent() {
    kvmstat-agent run --host "$1" --host-group lab --aggregator "ipc://$PWD/data/agents.sock" \
        --state-dir state --engine "$2" --time-quantum 1s >"$1.log" 2>&1 &
    await grep -q ready "$1.log"
}
"""

BAD_DAYS = ONE_HOST + r"""
tracing=/sys/kernel/tracing
said() { [ "$(grep -c "$2" "$1.log")" -ge "$3" ]; }
vm() { name=$1; shift; storm -name "guest=$name" -n 500 -s 1000 "$@"; }
# For an instant after it has loaded, the module looks as if a VM used it. These agents do not get to see that.
load_kvm() { kill -STOP "$@"; modprobe -d "$MODULES" kvm_amd; kill -CONT "$@"; }
others_tracing() {
    for dir in $tracing $tracing/instances/kvmstat-mine; do
        (cd "$dir"; cat tracing_on trace_clock buffer_size_kb buffer_percent set_event trace_options)
    done
}

mkdir $tracing/instances/kvmstat-mine
echo 1 >$tracing/instances/kvmstat-mine/events/sched/sched_process_exec/enable
echo 0 >$tracing/options/overwrite
others_tracing >others-before.txt

rmmod kvm_amd kvm
kvmstat-agent check --format json >check-no-module.json || true
agent steady tracefs
steady=$!
agent late tracefs
late=$!
kill -STOP $late
agent early auto
early=$!
load_kvm $steady $early
await said steady 'measuring with' 1
await said early 'measuring with' 1
vm after-load
storm -name guest=before-the-agent -n 1000000 -s 5000 &
await grep -qv '^0$' /sys/module/kvm_amd/refcnt
kill -CONT $late
await said late 'measuring with' 1
kill $! $early $late
wait $! || true
wait $early $late

rmmod kvm_amd kvm
await said steady unloaded 1
load_kvm $steady
await said steady 'measuring with' 2
# Once its old instance is gone, the agent has looked for VMs that it missed.
one_instance() { [ "$(ls -d $tracing/instances/kvmstat-agent.$steady.* | wc -l)" = 1 ]; }
await one_instance
vm after-reload

for name in first-owner second-owner; do
    echo 19999 >/proc/sys/kernel/ns_last_pid
    storm -name guest=$name -n 500 -s 1000 &
    echo $! >>reused-pids.txt
    wait $!
done

agent killed tracefs
killed=$!
kill -9 $killed
wait $killed || true
cat $tracing/instances/kvmstat-agent.$killed.*/tracing_on >killed-tracing-on.txt
storm -name guest=checked -n 1000000 -s 5000 &
checked=$!
kvmstat-agent check --format json >check.json
ls $tracing/instances >instances-after-kill.txt

unshare --pid --fork --mount-proc kvmstat-agent report --for 300ms --group-by vm --format json \
    >container.json 2>container.log
few=-all,+bpf,+perfmon,+dac_override
setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps $few --ambient-caps $few \
    kvmstat-agent report --engine tracefs --for 300ms --group-by vm --format json >few-capabilities.json
setpriv --bounding-set -bpf,-perfmon,-sys_admin kvmstat-agent report --for 300ms --format json \
    >fallback.json 2>fallback.log
kill $checked

echo 0 >"$(echo $tracing/instances/kvmstat-agent.$steady.*/tracing_on)"
await said steady 'measuring with' 3
vm after-reset

kill $steady
wait $steady
ls $tracing/instances >instances-at-end.txt
others_tracing >others-after.txt
for host in steady early late; do
    kvmstat-agg report --data-dir data --host $host --since 1h --group-by vm,ev_name --format json >$host.json
done
"""

CPUS_COME_AND_GO = ONE_HOST + r"""
agent tracefs tracefs
agents=$!
agent bpf bpf
agents="$agents $!"

# The second CPU was not booted, so it has had no ring buffer so far.
echo 1 >/sys/devices/system/cpu/cpu1/online
taskset -c 1 storm -name guest=on-new-cpu -n 500 -s 1000
taskset -c 1 storm -name guest=cpu-removed -n 500 -s 2000 &
sleep 0.5
echo 0 >/sys/devices/system/cpu/cpu1/online
wait $!

kill $agents
wait $agents
kvmstat-agg report --data-dir data --since 1h --group-by host,vm,ev_name --format json >report.json
"""
KERNELS = ["6.1", pytest.param("6.12", marks=pytest.mark.long)]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    need_programs("perf", "trace-cmd")
    return lab.boot(tmp_path_factory.mktemp("fleet"), FLEET)


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    return lab.boot(tmp_path_factory.mktemp("linux"), LINUX_GUEST)


@pytest.fixture(scope="module", params=KERNELS)
def bad_days(tmp_path_factory, request):
    return lab.boot(tmp_path_factory.mktemp("bad-days"), BAD_DAYS, request.param, options=["-c", 1])


def samples(report, **keys):
    """The counts by reason, of the rows with these keys."""
    counts = {}
    for row in report["rows"]:
        if keys.items() <= row.items():
            counts[row["ev_name"]] = counts.get(row["ev_name"], 0) + row["sample"]
    return counts


@pytest.mark.parametrize("host", ["hv-a", "hv-b"])
def test_each_host_shows_its_vms_by_name_with_exact_counts(fleet, host):
    exits = fleet.json("vmexit.json")
    assert {row["vm"] for row in exits["rows"] if row["host"] == host} == {"pio", "mmio", "recorded"}
    assert samples(exits, host=host, vm="pio", vm_id="0b7e6c1a-52d4-4f0e-9a35-7c1d2e3f4a5b")["io"] == 3000
    assert exits["coverage"]["hosts_reporting"] == 2
    assert exits["coverage"]["lost_events"] == 0


@pytest.mark.parametrize("host", ["hv-a", "hv-b"])
def test_ports_addresses_and_trips_to_the_vmm_reach_the_aggregator(fleet, host):
    assert samples(fleet.json("ioport.json"), host=host, vm="pio") == {"0x10:POUT": 3000}
    assert samples(fleet.json("mmio.json"), host=host, vm="mmio") == {"0x100000:W": 3000}
    assert samples(fleet.json("userspace.json"), host=host, vm="mmio")["KVM_EXIT_MMIO"] == 3000


def test_a_linux_guest_shows_with_its_reasons_and_msrs(linux):
    exits = linux.json("vmexit.json")
    assert {(row["host"], row["vm"]) for row in exits["rows"]} == {("hv-a", "web-1"), ("hv-b", "web-1")}
    assert exits["coverage"]["lost_events"] == 0
    for host in ("hv-a", "hv-b"):
        assert {"io", "npf", "msr", "hlt"} <= samples(exits, host=host).keys()
        assert "0xc0000080:W" in samples(linux.json("msr.json"), host=host)


def test_the_ports_of_a_linux_guest_add_up_to_its_io_exits(linux):
    ports = samples(linux.json("ioport.json"), host="hv-a", vm="web-1")
    io_exits = samples(linux.json("vmexit.json"), host="hv-a", vm="web-1")["io"]
    # In each boot, KVM handles one I/O exit without firing kvm_pio.
    assert io_exits - 2 <= sum(ports.values()) <= io_exits


@pytest.mark.parametrize("event", ["vmexit", "ioport", "mmio", "msr", "userspace"])
def test_both_hosts_see_the_same_linux_guest(linux, event):
    report = linux.json(f"{event}.json")
    assert samples(report, host="hv-a", vm="web-1") == samples(report, host="hv-b", vm="web-1") != {}


def test_vcpus_are_kept_apart_on_request(fleet):
    for vcpu in (0, 1):
        assert 1500 <= samples(fleet.json("vcpus.json"), vcpu=vcpu)["npf"] < 1600


def test_a_guest_has_its_vcpu_times_from_proc(linux):
    [guest] = linux.json("guest.json")["rows"]
    assert 0 < guest["vcpus"] <= 2
    assert guest["percent_runq"] > 0 and guest["percent_host_cpu"] > 0
    assert guest["percent_runq"] + guest["percent_host_cpu"] <= 100


def test_hosts_are_labelled(fleet):
    rows = fleet.json("labels.json")["rows"]
    assert {row["host"]: row["label:engine"] for row in rows} == {"hv-a": "tracefs", "hv-b": "bpf"}
    assert all(row["label:isa"] == "svm" and row["label:kernel"].startswith("6.1.") for row in rows)


def test_quanta_lie_on_the_wall_grid(fleet):
    coverage = fleet.json("quanta.json")["coverage"]
    for edge in ("since", "until"):
        assert datetime.datetime.fromisoformat(coverage[edge]).microsecond == 0


def test_perf_and_trace_cmd_count_what_the_live_agents_count(fleet):
    live = samples(fleet.json("vmexit.json"), host="hv-a", vm="recorded")
    assert live["io"] == 2000 and live["npf"] >= 700
    assert samples(fleet.json("vmexit.json"), host="hv-b", vm="recorded") == live
    assert samples(fleet.json("perf.json")) == live
    assert samples(fleet.json("trace-cmd.json")) == live
    by_perf = {words[0]: int(words[1]) for words in map(str.split, fleet.text("perf.txt").splitlines())
               if len(words) > 3 and words[0] in live}
    assert by_perf == live
    # Each of the two VMs ends with a port write from which it never returns.
    assert fleet.text("trace-cmd.txt").count("reason io ") == live["io"] + 2


@pytest.mark.parametrize("vm", ["after-load", "after-reload", "after-reset"])
def test_the_agent_counts_on_through_changes_to_the_host(bad_days, vm):
    assert samples(bad_days.json("steady.json"), vm=vm)["io"] == 500


@pytest.mark.parametrize("kernel", KERNELS)
def test_both_engines_count_on_as_cpus_come_and_go(tmp_path, kernel):
    report = lab.boot(tmp_path, CPUS_COME_AND_GO, kernel, options=["-a", "maxcpus=1"]).json("report.json")
    for engine in ("tracefs", "bpf"):
        for vm in ("on-new-cpu", "cpu-removed"):
            assert samples(report, host=engine, vm=vm)["io"] == 500
    assert report["coverage"]["lost_events"] == 0


def test_auto_waits_for_the_module_and_then_takes_bpf(bad_days):
    log = bad_days.text("early.log")
    assert log.index("waiting for the kvm module") < log.index("measuring with the bpf engine")
    assert samples(bad_days.json("early.json"), vm="after-load")["io"] == 500


def test_a_vm_that_starts_between_the_module_and_the_engine_shows_as_a_loss(bad_days):
    assert bad_days.json("late.json")["coverage"]["lost_events"] == 1
    assert bad_days.json("early.json")["coverage"]["lost_events"] == 0


def test_only_the_time_in_which_its_instance_was_switched_off_shows_as_a_loss(bad_days):
    assert bad_days.json("steady.json")["coverage"]["lost_events"] == 1


def test_a_vm_inherits_nothing_from_the_last_owner_of_its_ids(bad_days):
    assert bad_days.text("reused-pids.txt").split() == ["20000", "20000"]
    for vm in ("first-owner", "second-owner"):
        assert samples(bad_days.json("steady.json"), vm=vm)["io"] == 500


def test_a_killed_agent_stops_tracing_and_the_next_one_clears_up(bad_days):
    assert bad_days.text("killed-tracing-on.txt") == "0\n"
    steady, mine = bad_days.text("instances-after-kill.txt").split()
    assert steady.startswith("kvmstat-agent.") and mine == "kvmstat-mine"


def test_it_leaves_tracefs_as_it_found_it(bad_days):
    assert bad_days.text("instances-at-end.txt").split() == ["kvmstat-mine"]
    assert "sched_process_exec" in bad_days.text("others-before.txt")
    assert bad_days.text("others-after.txt") == bad_days.text("others-before.txt")


def test_in_a_container_it_says_so_and_gives_numbers_for_names(bad_days):
    assert "not in the host's pid namespace" in bad_days.text("container.log")
    [row] = bad_days.json("container.json")["rows"]
    assert row["vm"][:4] in ("pid-", "tid-")


def test_three_capabilities_are_enough_to_name_a_vm_of_root(bad_days):
    [row] = bad_days.json("few-capabilities.json")["rows"]
    assert row["vm"] == "checked" and row["percent_runq"] is not None


def test_auto_falls_back_on_tracefs_and_says_why(bad_days):
    assert "measuring with the tracefs engine, as bpf cannot work here" in bad_days.text("fallback.log")
    assert samples(bad_days.json("fallback.json"))["io"] > 0


def test_check_tells_a_working_host_from_one_without_kvm(bad_days):
    good = {row["check"]: row for row in bad_days.json("check.json")["checks"]}
    assert [name for name, row in good.items() if row["status"] != "ok"] == ["aggregator"]
    assert good["vms"]["detail"] == "1 running: checked"
    bad = {row["check"]: row for row in bad_days.json("check-no-module.json")["checks"]}
    assert bad["kvm"]["status"] == "failed" and "modprobe kvm_amd" in bad["kvm"]["detail"]
