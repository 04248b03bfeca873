"""Fixtures and helpers for tests of the live agent on this machine's own KVM."""
import pathlib
import uuid

import pytest

from harness import AGENT, STORM, need_kvm, wait_until

FOREVER = 10**12


@pytest.fixture(autouse=True)
def kvm():
    need_kvm()


@pytest.fixture
def name():
    return f"vm-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def start_agent(agg, spawn, tmp_path):
    agg.serve()

    def start(*argv, host="hv", **more):
        agent = spawn(AGENT, "run", "--host", host, "--host-group", "test", "--state-dir", tmp_path / "state",
                      "--aggregator", agg.local_endpoint, *argv, **more)
        agent.wait_for_log("kvmstat-agent: ready")
        return agent
    return start


def storm(name, *argv):
    return [STORM, "-name", "guest=" + name.replace(",", ",,"), *argv]


def once_it_has_a_vcpu(vm):
    tasks = pathlib.Path(f"/proc/{vm.pid}/task")
    wait_until(lambda: any("KVM" in path.read_text() for path in tasks.glob("*/comm")), "a vCPU")
    return vm


def start_vm(spawn, name, *argv):
    return once_it_has_a_vcpu(spawn(*storm(name, "-n", FOREVER, *argv)))


def start_as(spawn, program, *argv):
    """Starts a VM whose command line has the name and the arguments of another VMM."""
    return once_it_has_a_vcpu(
        spawn("bash", "-c", 'exec -a "$0" "$@"', program, STORM, "-n", FOREVER, "-s", 5000, "--", *argv))


def io_exits(report):
    return [row for row in report["rows"] if row["ev_name"] == "KVM_EXIT_IO"]
