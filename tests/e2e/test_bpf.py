"""The BPF engine on this machine's own KVM, by way of the `userspace` event, which fires on every back end."""
import json
import os
import pathlib
import re
import shutil
import signal
import tempfile

import pytest

from harness import AGENT, STORM, need_kvm, need_programs, run, run_json, wait_until

MEASURE = ("report", "--engine", "bpf", "--event", "userspace")


@pytest.fixture(autouse=True)
def kvm():
    need_kvm()


@pytest.fixture
def vm(request):
    """A name that the VMs of tests running beside this one do not have."""
    return f"{request.function.__name__[5:25]}-{os.getpid()}"


@pytest.fixture
def as_nobody():
    """Makes the command that runs the agent with just those capabilities, from a folder open to all."""
    need_programs("setpriv")
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        agent = shutil.copy(AGENT, folder)
        yield lambda caps: ("setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups", "--inh-caps", caps,
                            "--ambient-caps", caps, agent)


def quietly(script):
    return "--", "sh", "-ec", f"exec >/dev/null; {script}"


def held(pid, field, convert=int):
    """The values of a field over all of a process's descriptors."""
    text = "".join(path.read_text() for path in pathlib.Path(f"/proc/{pid}/fdinfo").iterdir())
    return [convert(value) for value in re.findall(rf"^{field}:\s*(\w+)", text, re.M)]


def start_agent(spawn, *options):
    agent = spawn(AGENT, "report", "--engine", "bpf", *options)
    agent.wait_for_log("measuring with the bpf engine")
    return agent


def loaded(kind):
    """The programs or maps in the kernel, by id. bpftool fails if one goes while it looks."""
    def listing():
        done = run("bpftool", "--json", kind, "show", status=None)
        return done.returncode == 0 and done.stdout

    need_programs("bpftool")
    return {item["id"]: item for item in json.loads(wait_until(listing, "bpftool"))}


@pytest.mark.parametrize("exits", [50_000, pytest.param(1_250_000, marks=pytest.mark.long)])
def test_a_storm_on_eight_vcpus_is_counted_exactly_across_short_quanta(vm, exits):
    report = run_json(AGENT, *MEASURE, "--vm", vm, "--time-quantum", "100ms", "--format", "json",
                      *quietly(f"{STORM} -name guest={vm} -c 8 -n {exits}"))
    rows = [row for row in report["rows"] if row["ev_name"] == "KVM_EXIT_IO"]
    assert sum(row["sample"] for row in rows) == 8 * exits
    assert len(rows) > 1
    assert report["coverage"]["lost_events"] == 0


def test_vms_that_come_and_go_keep_their_names_and_give_their_slots_back(vm):
    """More threads than there are slots, each VM gone long before its quantum ends."""
    vms, vcpus = 70, 64
    storms = f"for i in $(seq {vms}); do nice -n 15 {STORM} -name guest={vm}-$i -c {vcpus} -n 2 -s 25000; done"
    # However busy the machine is, the agent must get to run while each VM lives.
    report = run_json("nice", "-n", -15, AGENT, *MEASURE, "--vm", f"{vm}-*", "--group-by", "vm,ev_name",
                      "--format", "json", *quietly(storms))
    counts = {row["vm"]: row["sample"] for row in report["rows"] if row["ev_name"] == "KVM_EXIT_IO"}
    assert counts == {f"{vm}-{i + 1}": 2 * vcpus for i in range(vms)}
    assert report["coverage"]["lost_events"] == 0


def test_nothing_stays_in_the_kernel_after_kill_9(spawn):
    agent = start_agent(spawn, "--event", "mmio")
    programs, maps = set(held(agent.pid, "prog_id")), set(held(agent.pid, "map_id"))
    assert programs and programs <= loaded("prog").keys()
    assert maps and maps <= loaded("map").keys()
    agent.stop(signal.SIGKILL)
    wait_until(lambda: not programs & loaded("prog").keys(), "the programs to go")
    wait_until(lambda: not maps & loaded("map").keys(), "the maps to go")


EXITS, TRIPS = {"kvm_exit", "kvm_entry"}, {"kvm_userspace_exit", "kvm_fpu"}
SWITCHES = {"sched_switch", "sched_waking"}


@pytest.mark.parametrize("options, tracepoints", [
    ("--event msr", EXITS | TRIPS | SWITCHES | {"kvm_msr"}),
    ("--event msr --no-vmm-hooks", EXITS | SWITCHES | {"kvm_msr"}),
    ("--event msr --no-scheduler-hooks", EXITS | TRIPS | {"kvm_msr"}),
    ("--event userspace --no-scheduler-hooks", TRIPS),
])
def test_only_the_tracepoints_that_are_needed_are_attached(spawn, options, tracepoints):
    agent = start_agent(spawn, *options.split())
    assert set(held(agent.pid, "tp_name", str)) == tracepoints | {"sched_process_exit", "sched_process_exec"}


@pytest.mark.parametrize("vcpus, least_mb, most_mb", [(512, 40, 46), (8192, 280, 300)])
def test_the_maps_take_the_memory_that_the_manual_states(spawn, vcpus, least_mb, most_mb):
    agent = start_agent(spawn, "--max-vcpus", vcpus)
    assert least_mb < sum(held(agent.pid, "memlock")) / 1e6 < most_mb


def test_two_capabilities_are_enough_for_counts_and_names(vm, as_nobody, spawn):
    agent = spawn(*as_nobody("-all,+bpf,+perfmon"), *MEASURE, "--vm", vm, "--format", "json")
    agent.wait_for_log("measuring with the bpf engine")
    run(STORM, "-name", f"guest={vm}", "-n", 300, "-s", 1000)
    assert agent.stop(signal.SIGINT) == 0
    report = json.JSONDecoder().raw_decode(agent.log(), agent.log().index("{"))[0]
    assert {row["ev_name"]: row["sample"] for row in report["rows"]}["KVM_EXIT_IO"] == 300


@pytest.mark.parametrize("caps", ["-all", "-all,+bpf", "-all,+perfmon"])
def test_fewer_capabilities_get_one_line_with_the_remedy(as_nobody, caps):
    done = run(*as_nobody(caps), *MEASURE, "--for", "10ms", status=1)
    [line] = done.stderr.splitlines()
    assert "CAP_BPF and CAP_PERFMON" in line
