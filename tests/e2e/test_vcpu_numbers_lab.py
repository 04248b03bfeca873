"""Real QEMUs with two sockets of three cores, whose APIC ids are 0, 1, 2, 4, 5 and 6."""
import shutil

import pytest

import lab
from harness import need_programs

pytestmark = pytest.mark.lab

# Firmware wakes every vCPU, so the VMs need no kernel. They start paused, for the agents to see all exits.
SCRIPT = r"""
vm() {
    name=$1
    shift
    mkfifo "/tmp/$name.in" "/tmp/$name.out"
    qemu-system-x86_64 -accel kvm -cpu qemu64 -m 32 -nodefaults -display none -S -monitor "pipe:/tmp/$name" \
        -debugcon "file:$name.log" -global isa-debugcon.iobase=0x402 -name "$name" "$@" &
    vms="${vms-} $!"
}
vm named -name debug-threads=on -smp 6,sockets=2,cores=3
vm unnamed -smp 6,sockets=2,cores=3
vm no-smp -machine smp.sockets=2,smp.cores=3
vm plugged -smp 1,sockets=2,cores=3,maxcpus=6 -device qemu64-x86_64-cpu,socket-id=1,core-id=1,thread-id=0

cp "$shared/bin/kvmstat-agent" /tmp/agent
agent() {
    name=$1 engine=$2
    shift 2
    "$@" /tmp/agent report --engine "$engine" --group-by vm,vcpu --format json >"$name.json" 2>"$name.log" &
    agents="${agents-} $!"
    await grep -q Ctrl-C "$name.log"
}
few=-all,+bpf,+perfmon
agent bpf bpf
agent tracefs tracefs
agent not-root bpf "$shared/bin/setpriv" --reuid 65534 --regid 65534 --clear-groups --inh-caps $few --ambient-caps $few

for name in named unnamed no-smp plugged; do
    echo cont >/tmp/$name.in
    await grep -q 'cpu(s)' $name.log
    echo stop >/tmp/$name.in
done
kill $agents
wait $agents
kill $vms
"""


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    need_programs("setpriv")
    return lab.boot(tmp_path_factory.mktemp("vcpus"), SCRIPT, programs=[shutil.which("setpriv")])


def numbers(host, agent, vm):
    return {row["vcpu"] for row in host.json(f"{agent}.json")["rows"] if row["vm"] == vm}


@pytest.mark.parametrize("agent", ["bpf", "tracefs", "not-root"])
@pytest.mark.parametrize("vm", ["named", "unnamed", "no-smp"])
def test_vcpus_are_numbered_as_qemu_numbers_them(host, agent, vm):
    assert numbers(host, agent, vm) == set(range(6))


@pytest.mark.parametrize("agent", ["bpf", "tracefs", "not-root"])
def test_a_vcpu_that_was_plugged_into_a_later_socket_keeps_its_place(host, agent):
    assert numbers(host, agent, "plugged") == {0, 4}
