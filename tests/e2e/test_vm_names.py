"""The names and ids of live VMs whose command lines are those of real launchers."""

import pytest

import live
from harness import AGENT, run_json
from live import start_as

kvm, name, start_agent = live.kvm, live.name, live.start_agent

UUID = "11111111-0000-4000-8000-00000000000a"


@pytest.mark.parametrize("command, expected", [
    ("/fc/firecracker --api-sock /tmp/fc-sandbox1.sock", "fc-sandbox1"),
    ("microvm@one --api-socket one.sock", "one"),
    ("microvm@two --config-file two.json --api-sock two.sock", "two"),
    ("cloud-hypervisor --api-socket /var/lib/vm/web/cloudhypervisor.sock", "web"),
    ("cloud-hypervisor --api-socket /tmp/cloud-hypervisor.sock", "pid-{pid}"),
])
def test_a_vm_has_the_name_that_its_launcher_gave_it(spawn, command, expected):
    vm = start_as(spawn, *command.split())
    report = run_json(AGENT, "report", "--engine", "tracefs", "--event", "userspace", "--pid", vm.pid,
                      "--for", "200ms", "--group-by", "vm")
    assert [row["vm"] for row in report["rows"]] == [expected.format(pid=vm.pid)]


def test_a_proxmox_vm_has_its_uuid_as_id_and_is_still_found_by_its_number(agg, spawn, start_agent, name):
    def found(report):
        return [(row["vm"], row["vm_id"]) for row in report["rows"]]

    start_as(spawn, "/usr/bin/kvm", "-id", 987654, "-name", f"{name},debug-threads=on",
             "-smbios", f"type=1,uuid={UUID.upper()}")
    agent = start_agent("--event", "userspace")
    select = ["--event", "userspace", "--group-by", "vm,vm_id", "--vm"]
    assert found(run_json(AGENT, "report", "--for", "200ms", *select, 987654)) == [(name, UUID)]
    assert agent.stop() == 0
    for vm in (987654, UUID, name):
        assert found(agg.json("report", *select, vm)) == [(name, UUID)]
