"""The live agent on this machine's own KVM, by `userspace` events, which every back end fires.

Other tests may run VMs and agents at the same time, so each looks only at its own.
"""
import collections
import json
import os
import pathlib
import re
import signal
import socket

import pytest

import live
from harness import AGENT, need_programs, run, run_json, wait_until
from live import FOREVER, io_exits, start_vm, storm

INSTANCES = pathlib.Path("/sys/kernel/tracing/instances")
TRACEFS = ["--engine", "tracefs", "--event", "userspace"]

kvm, name, start_agent = live.kvm, live.name, live.start_agent


def report_on(command, *argv):
    return json.loads(run(AGENT, "report", "--format", "json", *argv, "--",
                          "sh", "-c", '"$@" >/dev/null', "sh", *command).stdout)


def instance_of(agent):
    return next(INSTANCES.glob(f"kvmstat-agent.{agent.pid}.*"), None)


def test_a_report_on_a_command_counts_each_vcpu_of_a_vm_that_ends_within_it(name):
    report = report_on(storm(name, "-n", 1000, "-c", 3, "-s", 500), *TRACEFS, "--vm", name,
                       "--group-by", "vcpu,ev_name")
    assert {row["vcpu"]: row["sample"] for row in io_exits(report)} == {0: 1000, 1: 1000, 2: 1000}
    assert all(row["min_t"] >= 500_000 for row in io_exits(report))


@pytest.mark.parametrize("engine", ["tracefs", "bpf"])
@pytest.mark.parametrize("quanta", [[], ["--time-quantum", "50ms"]])
def test_an_agent_that_is_behind_when_told_to_stop_catches_up(name, engine, quanta):
    script = 'kill -STOP $PPID; sleep 0.3; "$@" >/dev/null; (sleep 0.1; kill -CONT $PPID) &'
    done = run(AGENT, "report", "--format", "json", "--engine", engine, "--event", "userspace", *quanta,
               "--group-by", "vm,ev_name", "--", "sh", "-c", script, "sh", *storm(name, "-n", 1319))
    counts = collections.Counter()
    for row in io_exits(json.loads(done.stdout)):
        counts[row["vm"]] += row["sample"]
    assert 1319 in counts.values()


def test_a_hostile_name_stays_text(spawn, name):
    vm = start_vm(spawn, os.fsdecode(b"=\x1b[2J,\xff\n" + name.encode()), "-s", 1000)
    argv = [AGENT, "report", *TRACEFS, "--pid", vm.pid, "--for", "300ms", "--group-by", "vm"]
    assert [row["vm"] for row in run_json(*argv)["rows"]] == [f"=\x1b[2J,\\xff\n{name}"]
    assert "\x1b" not in run(*argv).stdout


@pytest.mark.parametrize("engine", ["tracefs", "bpf"])
def test_pid_selects_one_vm_of_two_with_the_same_name(spawn, name, engine):
    wanted = start_vm(spawn, name, "-s", 1000, "-k", "mmio")
    start_vm(spawn, name, "-s", 1000)
    report = run_json(AGENT, "report", "--engine", engine, "--event", "userspace", "--pid", wanted.pid,
                      "--for", "500ms", "--group-by", "vm,ev_name")
    assert [(row["vm"], row["ev_name"]) for row in report["rows"]] == [(name, "KVM_EXIT_MMIO")]


def test_a_vm_that_is_gone_before_it_is_looked_up_keeps_its_samples(agg, start_agent, name):
    agent = start_agent(*TRACEFS)
    agent.child.send_signal(signal.SIGSTOP)
    run(*storm(name, "-n", 1237))
    agent.child.send_signal(signal.SIGCONT)
    assert agent.stop() == 0
    rows = io_exits(agg.json("report", "--event", "userspace", "--group-by", "vm,ev_name", "--vm", "tid-*"))
    assert 1237 in [row["sample"] for row in rows]


def test_agents_side_by_side_count_alike_across_quanta_and_leave_nothing(agg, start_agent, name):
    agents = [start_agent(*TRACEFS, "--time-quantum", quantum, host=quantum) for quantum in ("100ms", "1h")]
    assert all("[mono]" in (instance_of(agent) / "trace_clock").read_text() for agent in agents)
    run(*storm(name, "-n", 20000, "-c", 2, "-d", 20))
    for agent in agents:
        agent.child.send_signal(signal.SIGHUP)
        agent.wait_for_log("SIGHUP changes nothing")
        assert agent.stop() == 0
        assert instance_of(agent) is None
    report = agg.json("report", "--event", "userspace", "--since", "2h", "--vm", name,
                      "--group-by", "host,ev_name")
    short, long = io_exits(report)
    assert short["sample"] == long["sample"] == 40000
    assert short["time"] == pytest.approx(long["time"], rel=0.2)


def test_an_overrun_is_reported_and_makes_no_false_sample(agg, spawn, start_agent, name):
    def overrun():
        stats = (instance_of(agent) / "per_cpu" / f"cpu{cpu}" / "stats").read_text()
        return int(re.search(r"^overrun: (\d+)", stats, re.M)[1])

    cpu = min(os.sched_getaffinity(0))
    agent = start_agent(*TRACEFS, "--time-quantum", "1s")
    vm = spawn("taskset", "-c", cpu, *storm(name, "-n", FOREVER, "-d", 10))
    wait_until(lambda: agg.json("report", "--event", "userspace", "--vm", name)["rows"], "the first samples")
    agent.child.send_signal(signal.SIGSTOP)
    # Three events to an exit of 10 us or more: a sample across this gap would last over a second.
    wait_until(lambda: overrun() > 300_000, "lost events")
    agent.child.send_signal(signal.SIGCONT)
    vm.stop()
    assert agent.stop() == 0
    report = agg.json("report", "--event", "userspace", "--vm", name)
    assert report["coverage"]["lost_events"] > 300_000
    assert io_exits(report)[0]["max_t"] < 10**9


def test_after_a_kill_the_quantum_shows_a_loss_though_its_vm_is_gone(agg, start_agent, name):
    agent = start_agent("--event", "userspace", "--time-quantum", "1h")
    run(*storm(name, "-n", 100))
    agent.stop(signal.SIGKILL)
    assert start_agent("--event", "userspace", "--time-quantum", "1h").stop() == 0
    assert agg.json("report", "--event", "userspace", "--since", "2h")["coverage"]["lost_events"] == 1


def test_a_host_without_exits_still_sends(agg, start_agent):
    start_agent("--event", "msr", "--time-quantum", "100ms")
    wait_until(lambda: agg.json("report", "--event", "msr")["coverage"]["hosts_reporting"], "a summary")


def test_run_reads_its_settings_from_a_file_and_talks_to_systemd(agg, start_agent, tmp_path, name):
    config = tmp_path / "agent.conf"
    config.write_text("event = msr, userspace\nengine = tracefs\nper-vcpu = yes\ntime-quantum = 100ms\n")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0{name}")
        systemd.settimeout(60)
        agent = start_agent("--config", config,
                            env={**os.environ, "NOTIFY_SOCKET": f"@{name}", "WATCHDOG_USEC": "60000000"})
        assert b"READY=1" in systemd.recv(256)
        assert b"WATCHDOG=1" in systemd.recv(256)
    run(*storm(name, "-n", 500, "-c", 2, "-s", 1000))
    assert agent.stop() == 0
    report = agg.json("report", "--event", "userspace", "--vm", name, "--group-by", "vcpu,ev_name")
    assert {row["vcpu"]: row["sample"] for row in io_exits(report)} == {0: 500, 1: 500}


def test_check_and_run_say_whether_kvm_exit_fires(spawn, start_agent, name):
    agent = start_agent("--time-quantum", "100ms")
    start_vm(spawn, name)
    done = run(AGENT, "check", "--format", "json", status=None)
    checks = {row["check"]: row for row in json.loads(done.stdout)["checks"]}
    assert checks["engine tracefs"]["status"] == checks["engine bpf"]["status"] == "ok"
    assert "running" in checks["vms"]["detail"]
    if os.path.exists("/sys/module/kvm_pvm"):
        assert done.returncode == 1 and "kvm_exit never fires" in checks["exits"]["detail"]
        agent.wait_for_log("kvm_exit never fires")
    else:
        assert done.returncode == 0 and checks["exits"]["status"] == "ok"
        assert "never fires" not in agent.log()


def test_check_asks_the_aggregator_about_the_key(agg):
    def verdict(key):
        done = run(AGENT, "check", "--aggregator", agg.endpoint, "--key-file", key, status=None)
        return next(line.split()[0] for line in done.stdout.splitlines() if line.split()[1] == "aggregator")

    agg.serve()
    key = agg.enroll("prod")
    assert verdict(key) == "ok"
    agg.server.stop()
    assert verdict(key) == "failed"


def test_check_fails_on_settings_that_run_would_fail_on(tmp_path):
    def checks(state_dir, *prefix):
        (tmp_path / "agent.conf").write_text(f"engine = bpf\naggregator = {tmp_path}\nstate-dir = {state_dir}\n")
        done = run(*prefix, AGENT, "check", "--config", tmp_path / "agent.conf", "--format", "json", status=1)
        rows = {row["check"]: row["status"] for row in json.loads(done.stdout)["checks"]}
        return rows["engine bpf"], rows["engine tracefs"], rows["spool"]

    need_programs("setpriv")
    assert checks(tmp_path / "new" / "state") == ("ok", "ok", "ok")
    assert not (tmp_path / "new").exists()
    assert checks(tmp_path / "agent.conf", "setpriv", "--bounding-set", "-bpf,-perfmon,-sys_admin") == (
        "failed", "ok", "failed")


@pytest.mark.plain
@pytest.mark.parametrize("prefix, remedy", [
    (["setpriv", "--reuid", 65534, "--regid", 65534, "--clear-groups"], "as root"),
    (["unshare", "--mount", "sh", "-c", "umount -a -t tracefs,debugfs; "
      'exec setpriv --bounding-set -sys_admin "$@"', "sh"], "mount -t tracefs"),
    (["unshare", "--time", "--fork", "--monotonic", 100], "time namespace"),
])
def test_what_the_host_lacks_gets_one_line_with_the_remedy(prefix, remedy):
    need_programs("setpriv", "unshare")
    run(AGENT, "report", *TRACEFS, "--for", "1ms")
    # By its descriptor, as the build may lie where other users cannot look.
    with open(AGENT) as program:
        done = run(*prefix, f"/proc/self/fd/{program.fileno()}", "report", *TRACEFS, "--for", "1ms",
                   status=1, pass_fds=[program.fileno()])
    [line] = done.stderr.splitlines()
    assert remedy in line


@pytest.mark.parametrize("argv, hint", [
    (["run", "--event", "vmexit,port"], "ioport"),
    (["run", "--engine", "ebpf"], "tracefs"),
    (["run", "--time-quantum", "7s"], "minute"),
    (["run", "--time-quantum", "10ns"], "10ns is less than 10ms"),
    (["run", "--spool-size", "256"], "as in 256M"),
    (["run", "--reply-timeout", "15ns"], "15ns is too short"),
    (["run", "--max-vcpus", "100000"], "at most 32768"),
    (["report", "--pid", "4194305"], "no process 4194305"),
    (["report", "--engine", "bpf", "--slower-than", "500us"], "tracefs"),
])
def test_wrong_usage_is_explained(argv, hint):
    assert hint in run(AGENT, *argv, status=2).stderr
