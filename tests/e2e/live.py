"""Fixtures and helpers for tests of the live agent on this machine's own KVM."""
import os
import pathlib
import uuid

import pytest

from harness import AGENT, STORM, need, need_root, wait_until

FOREVER = 10**12


@pytest.fixture(autouse=True)
def kvm():
    need_root()
    need(os.path.exists("/dev/kvm"), "/dev/kvm")


@pytest.fixture
def name():
    return f"vm-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def start_agent(agg, spawn, tmp_path):
    agg.serve()

    def start(*argv, host="hv", **more):
        agent = spawn(AGENT, "run", "--host", host, "--host-group", "test", "--state-dir", tmp_path / "state",
                      "--aggregator", f"ipc://{agg.dir}/agents.sock", *argv, **more)
        agent.wait_for_log("kvmstat-agent: ready")
        return agent
    return start


def storm(name, *argv):
    return [STORM, "-name", "guest=" + name.replace(",", ",,"), *argv]


def start_vm(spawn, name, *argv):
    vm = spawn(*storm(name, "-n", FOREVER, *argv))
    tasks = pathlib.Path(f"/proc/{vm.pid}/task")
    wait_until(lambda: any("KVM" in path.read_text() for path in tasks.glob("*/comm")), "a vCPU")
    return vm


def io_exits(report):
    return [row for row in report["rows"] if row["ev_name"] == "KVM_EXIT_IO"]
