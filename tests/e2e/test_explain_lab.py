"""Stages causes on an emulated KVM host with a real agent and aggregator, and asks `explain` about each.

The aggregator's store is brought out of the lab, and the questions are put to it here.
"""
import shlex
import tarfile

import pytest

import lab
from harness import AGG, BUILD, need_programs, run, run_json
from staging import BOOT_LINUX, SERVICES, TOOLS

pytestmark = [pytest.mark.lab, pytest.mark.long]

BEGIN = TOOLS + SERVICES + r"""
now() { date -u +%FT%TZ; }
# phase NAME: notes four seconds in which nothing else changes.
phase() { sleep 2; since=$(now); sleep 4; echo "--since $since --until $(now)" >"$1.phase"; }
began=$(now)
"""

END = r"""
sleep 1
echo "--since $began --until $(now)" >all.phase
kill $agent; wait $agent
kill $aggregator; wait $aggregator
tar cf data.tar data
"""

TINY_GUESTS = r"""
cp /bin/dash /tmp/bin/hog
cp /bin/dash /tmp/bin/decoy
briefly() { start "$@"; sleep 3; end $vm; }
ever='-n 1000000000'

spin decoy 0; decoy=$!
briefly undisturbed storm -k compute
spin hog 1; hog=$!
briefly hogged storm -k compute
end $decoy
start hogged-then-paused storm -k compute; sleep 6; kill -STOP $vm; sleep 1; kill -CONT $vm; sleep 1; end $vm
start paused-then-hogged storm -k compute; sleep 1; kill -STOP $vm; sleep 4; kill -CONT $vm; sleep 1; end $vm
end $hog

start neighbour storm -k compute; neighbour=$vm
briefly crowded storm -k compute
end $neighbour
briefly cramped storm -k compute -c 2
mkdir $groups/capped
echo '30000 100000' >$groups/capped/cpu.max
briefly capped storm -k compute
start signalled storm -k compute; sleep 1; kill -STOP $vm; sleep 2; kill -CONT $vm; sleep 1; end $vm

briefly vmm-sleeps storm $ever -s 8000
briefly vmm-spins storm $ever -d 3000
briefly port storm $ever -k pio
briefly mmio storm $ever -k mmio
briefly interrupting storm $ever -k ipi

briefly faulting victim -t 99000 touch
briefly lazy victim -t 99000 userfault
mkdir $groups/squeezed
echo 8M >$groups/squeezed/memory.high
start squeezed victim -t 99000 touch
await grep -q 'high [1-9][0-9]' $groups/squeezed/memory.events
sleep 3; end $vm

# A swap device whose reads take 10 ms.
modprobe -d "$MODULES" brd rd_size=200000 rd_nr=1
modprobe -d "$MODULES" dm-delay
dmsetup create --noudevsync slow --table "0 400000 delay /dev/ram0 0 10 /dev/ram0 0 0"
mkswap -q /dev/dm-0
swapon /dev/dm-0
# Each read brings back one page, so the trouble outlasts the phase.
echo 0 >/proc/sys/vm/page-cluster
start swapped victim -t 99000 swapped
phase swapped; end $vm
"""

LINUX_GUEST = BOOT_LINUX + r"""
sleep 2
phase idle
guest 'while :; do :; done & job=$!'
phase computing
echo stop >&8; phase paused; echo cont >&8

guest 'kill $job; while :; do read -r time </proc/uptime; done & job=$!'
for clock in kvm-clock acpi_pm hpet; do
    guest "echo $clock >$clocksource"
    phase $clock
done
guest "kill \$job; echo kvm-clock >$clocksource"

guest 'while :; do dd if=/dev/zero of=/file bs=64k count=64 conv=notrunc 2>/dev/null; done & job=$!'
echo 'migrate_set_parameter max-bandwidth 4M' >&8
echo 'migrate -d "exec:taskset -c 0 cat >/dev/null"' >&8
phase migrating
echo migrate_cancel >&8

guest 'kill $job; for module in irqbypass kvm ccp kvm-amd; do insmod /$module.ko; done'
guest 'storm -k cpuid -n 1; storm -k cpuid -n 1000000000 & job=$!'
phase nested
end $vm
"""


def boot(factory, script):
    host = lab.boot(factory.mktemp("explain"), BEGIN + script + END, programs=[BUILD / "tests" / "victim"],
                    is_timed=True)
    with tarfile.open(host.dir / "data.tar") as archive:
        archive.extractall(host.dir)
    return host


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    need_programs("dmsetup")
    return boot(tmp_path_factory, TINY_GUESTS)


@pytest.fixture(scope="module")
def linux(tmp_path_factory):
    return boot(tmp_path_factory, LINUX_GUEST)


def ask(host, command, *options):
    return run_json(AGG, command, "--data-dir", host.dir / "data", *options)


def about(host, vm, phase="all"):
    return ["--vm", vm, *host.text(f"{phase}.phase").split()]


def causes(host, selection):
    return [(finding["cause"], finding["culprit"]) for finding in ask(host, "explain", *selection)["findings"]]


def assert_is_first(host, selection, cause, culprit):
    first, *_ = ask(host, "explain", *selection)["findings"]
    assert (first["cause"], first["culprit"]) == (cause, culprit)
    assert ask(host, *shlex.split(first["command"])[1:])["rows"], first["command"]


def assert_is_healthy(host, selection):
    assert "\nNothing stands out.\n" in run(AGG, "explain", "--data-dir", host.dir / "data", *selection).stdout


@pytest.mark.parametrize("name, cause, culprit", [
    ("hogged", "host_process", "hog"),
    ("crowded", "neighbour_vm", "neighbour"),
    ("cramped", "own_threads", None),
    ("capped", "cpu_quota", "/capped"),
    ("signalled", "stopped", None),
    ("vmm-sleeps", "slow_vmm", None),
    ("vmm-spins", "slow_vmm", None),
    ("port", "emulated_device", "DMA controller 1 (ioport 0x10:POUT)"),
    ("mmio", "emulated_device", "mmio 0x100000:W"),
    ("interrupting", "software_apic", "off on this host"),
    ("faulting", "page_faults", "small pages"),
    ("lazy", "userfaultfd", None),
    ("squeezed", "memory_limit", "/squeezed"),
])
def test_the_cause_of_a_tiny_guest_is_named_first(tiny, name, cause, culprit):
    assert_is_first(tiny, about(tiny, name), cause, culprit)


def test_swap_is_named_first(tiny):
    assert_is_first(tiny, about(tiny, "swapped", "swapped"), "swap", None)


def test_nothing_is_said_to_be_unseen(tiny):
    assert ask(tiny, "explain", *about(tiny, "*"))["notes"] == []


def test_two_causes_are_both_named_in_the_order_of_their_cost(tiny):
    hog, stop = ("host_process", "hog"), ("stopped", None)
    assert causes(tiny, about(tiny, "hogged-then-paused"))[:2] == [hog, stop]
    assert causes(tiny, about(tiny, "paused-then-hogged"))[:2] == [stop, hog]


def test_a_hog_on_another_cpu_is_not_named(tiny):
    assert ("host_process", "decoy") not in causes(tiny, about(tiny, "hogged"))
    assert_is_healthy(tiny, about(tiny, "undisturbed"))


def test_slow_exits_are_listed_with_their_holder_or_stack(tiny):
    def slow(name):
        return ask(tiny, "report", "--slower-than", "1ms", *about(tiny, name))["rows"]

    assert "hog" in {row["holder"] for row in slow("hogged")}
    assert any("nanosleep" in (row["stack"] or "") for row in slow("vmm-sleeps"))


@pytest.mark.parametrize("phase, cause, culprit", [
    ("paused", "stopped", None),
    ("acpi_pm", "emulated_clock", "ACPI PM timer (ioport 0x608:PIN)"),
    ("hpet", "emulated_clock", "HPET (mmio 0xfed000f0:R)"),
    ("migrating", "migration", None),
    ("nested", "nested", None),
])
def test_the_cause_of_a_linux_guest_is_named_first(linux, phase, cause, culprit):
    assert_is_first(linux, about(linux, "linux", phase), cause, culprit)


@pytest.mark.parametrize("phase", ["idle", "computing", "kvm-clock"])
def test_nothing_stands_out_in_a_healthy_linux_guest(linux, phase):
    assert_is_healthy(linux, about(linux, "linux", phase))
