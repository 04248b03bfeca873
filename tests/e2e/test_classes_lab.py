"""One guest program on emulated hosts of each vendor: its classes, its devices and KVM's counters."""
import json

import pytest

import both_engines

pytestmark = pytest.mark.lab

ROUNDS = 400

# No agent is given --event.
SCRIPT = r"""
# A page that the host moves faults again.
echo 0 >/proc/sys/vm/compaction_proactiveness
storm -name guest=guest -n $rounds $guest

stop_agents
for engine in bpf tracefs; do
    kvmstat-agg report --data-dir data --since 1h --host $engine --group-by class,ev_name --format json \
        >$engine.json
done
kvmstat-agg export --data-dir data --since 1h --host bpf >export.jsonl
"""


def boot(folder, name):
    guest = "-k mmio -s 6000" if name.startswith("arm64") else "-k mix -s 1500"
    return both_engines.boot(folder, name, f"rounds={ROUNDS} guest='{guest}'", SCRIPT)


@pytest.fixture(scope="module", params=["amd-6.1", *(
    pytest.param(name, marks=pytest.mark.long)
    for name in ("amd-5.10", "amd-6.12", "amd-newest", "intel-6.1", "intel-6.12", "intel-newest"))])
def x86(request, tmp_path_factory):
    return boot(tmp_path_factory.mktemp("classes"), request.param)


def classes(host, engine):
    """KVM forces an exit with Intel's preemption timer now and then, and the guest has no part in that."""
    counts = {}
    for row in host.json(f"{engine}.json")["rows"]:
        if row["ev_name"] != "PREEMPTION_TIMER":
            counts[row["class"]] = counts.get(row["class"], 0) + row["sample"]
    return counts


def exported(host, part):
    return [item for line in host.text("export.jsonl").splitlines() for item in json.loads(line).get(part, [])]


@pytest.mark.parametrize("engine", ["bpf", "tracefs"])
def test_one_guest_program_has_the_same_classes_on_every_vendor(x86, engine):
    counts = classes(x86, engine)
    each_round = {"io": 2, "clock": 4, "timer": 1, "ipi": 1, "msr": 1, "instruction": 1}
    assert {name: counts.get(name, 0) / ROUNDS for name in each_round} == each_round
    # The guest's code and page tables fault once too.
    assert ROUNDS <= counts["memory"] <= ROUNDS + 10


def test_the_devices_that_took_longest_are_named(x86):
    names = {wait["name"] for wait in exported(x86, "waits") if wait["kind"] == "device"}
    assert len(names) >= 3
    assert names <= {"ioport 0x10:POUT", "ioport 0x608:PIN", "ioport 0x70:POUT", "mmio 0x100000:W",
                     "mmio 0xfed000f0:R", "msr 0x40000020:R"}


def test_the_counters_of_kvm_describe_the_guest(x86, request):
    counted = [vm for vm in exported(x86, "vms") if "counted_ns" in vm]

    def total(name):
        return sum(vm[name] for vm in counted)

    # They end with the VM's last whole quantum, so the faults are compared by their rate.
    present_ns = sum(vm["present_ns"] for vm in exported(x86, "vms"))
    assert present_ns / 2 < total("counted_ns") <= present_ns * 1.05
    assert total("faults_fixed") / total("counted_ns") == pytest.approx(ROUNDS / present_ns, rel=0.35)
    assert all({"poll_success_ns", "poll_fail_ns"} <= set(vm) for vm in counted)
    # Neither emulator has APICv.
    assert total("apicv_off_ns") == total("counted_ns")
    if request.node.callspec.params["x86"].endswith("5.10"):
        # What the kernel does not count is absent, and not 0.
        later = {"faults_taken", "pages_4k_ns", "dirty_logging_ns", "nested_entries", "apicv_disabled_ns"}
        assert all(later.isdisjoint(vm) for vm in counted)
        return
    assert total("faults_taken") >= total("faults_fixed")
    # Three page tables, the code, and the page that comes and goes.
    assert 4 <= total("pages_4k_ns") / total("counted_ns") <= 5
    assert total("pages_2m_ns") == total("dirty_logging_ns") == total("nested_entries") == 0
    assert total("apicv_disabled_ns") == total("counted_ns")
    assert total("apicv_pit_ns") == 0


@pytest.mark.long
def test_mmio_is_io_on_arm64(tmp_path):
    host = boot(tmp_path, "arm64-6.1")
    for engine in ("bpf", "tracefs"):
        assert classes(host, engine)["io"] == ROUNDS
        assert 1 <= classes(host, engine)["memory"] <= 3
    assert {wait["name"] for wait in exported(host, "waits") if wait["kind"] == "device"} == {"mmio 0x100000:W"}
