"""`kvmstat-agent report` on this host, whose KVM need only trace its exits to the VMM."""
import json
import os
import signal
import subprocess

import pytest

from harness import AGENT, STORM, need_kvm, run, run_json

USERSPACE = AGENT, "report", "--event", "userspace", "--ev-name", "KVM_EXIT_IO"


@pytest.fixture
def name():
    """Of a VM that no other test has."""
    need_kvm()
    return f"report-{os.getpid()}"


def storm(name, exits, delay_us):
    return [STORM, "-name", f"guest={name}", "-n", exits, "-d", delay_us]


def report_on(*argv, command, **more):
    return json.loads(run(*argv, "--format", "json", "--", *command, **more).stdout)


def test_it_measures_while_a_command_runs_and_keeps_that_out_of_the_report(name):
    result = report_on(*USERSPACE, "--vm", name, "--time-quantum", "100ms", command=storm(name, 500, 2000))
    assert result["total"]["sample"] == 500 and len(result["rows"]) >= 10


def test_slow_exits_are_listed_live(name):
    result = report_on(*USERSPACE, "--vm", name, "--slower-than", "20ms", command=storm(name, 40, 21000))
    assert len(result["rows"]) + result["coverage"]["lost_events"] >= 40 >= len(result["rows"])
    assert all(row["time"] > 21e6 and row["vm"] == name and row["start"].endswith("Z") for row in result["rows"])


@pytest.mark.parametrize("listing", [("--slower-than", "20ms"), ("--group-by", "vm,vm_label:project")])
def test_a_live_vm_is_selected_by_its_labels_and_its_given_name(name, tmp_path, listing):
    (tmp_path / name).write_text("project = acme\nname = web\n")
    result = report_on(*USERSPACE, "--vm-labels", tmp_path, "--vm", "web", "--vm-label", "project=acme", *listing,
                       command=storm(name, 10, 21000))
    assert {(row["vm"], row.get("vm_label:project", "acme")) for row in result["rows"]} == {(name, "acme")}


def test_for_and_pid_select_a_time_and_a_vm(name, spawn):
    ours, _ = (spawn(*storm(vm, 10**9, 1000)) for vm in (name, "other"))
    result = run_json(*USERSPACE, "--for", "1s", "--pid", ours.pid, "--group-by", "vm")
    assert [row["vm"] for row in result["rows"]] == [name]


def test_ctrl_c_ends_it_with_a_report(name):
    agent = subprocess.Popen([*USERSPACE, "--format", "json"], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                             text=True)
    assert any("Ctrl-C" in line for line in agent.stderr)
    run(*storm(name, 100, 0))
    agent.send_signal(signal.SIGINT)
    assert json.loads(agent.communicate()[0])["total"]["sample"] >= 100 and agent.returncode == 0


def test_a_command_that_fails_fails_the_report(name):
    assert "false ended with status 1" in run(*USERSPACE, "--", "false", status=1).stderr
    assert "cannot run /no/such" in run(*USERSPACE, "--", "/no/such", status=1).stderr
