"""An agent that is kept off the CPU for many quanta, on this machine's own KVM."""
import datetime
import json
import signal
import time

import pytest

import live
from harness import AGENT, run, wait_until
from live import io_exits, start_vm, storm

kvm, name, start_agent = live.kvm, live.name, live.start_agent
pytestmark = pytest.mark.parametrize("engine", ["bpf", "tracefs"])

QUANTUM_NS = 200_000_000
USERSPACE = ["--event", "userspace"]


def start_ns(summary):
    return round(datetime.datetime.fromisoformat(summary["start"]).timestamp() * 1000) * 10**6


def hold(agent, seconds):
    agent.child.send_signal(signal.SIGSTOP)
    time.sleep(seconds)
    agent.child.send_signal(signal.SIGCONT)


def assert_true_rate(row, tolerance=0.1):
    """The vCPU is in the VMM nearly all the time, so its rate follows from its mean, however busy we are."""
    assert row["rate"] / row["vcpus"] == pytest.approx(10**9 / row["mean_t"], rel=tolerance), row


def test_the_summaries_cover_the_time_once_and_each_has_the_true_rate(agg, spawn, start_agent, name, engine):
    def summaries():
        lines = map(json.loads, agg.run("export").stdout.splitlines())
        return sorted((line for line in lines if line.get("detail") != "slow_exits"), key=start_ns)

    start_vm(spawn, name, "-s", 2000)
    agent = start_agent("--engine", engine, *USERSPACE, "--time-quantum", QUANTUM_NS)
    wait_until(summaries, "the first summary")
    hold(agent, 1.3)
    woke_ns = time.time_ns()
    wait_until(lambda: start_ns(summaries()[-1]) > woke_ns, "a summary from after the stop")
    assert agent.stop() == 0

    sent = summaries()
    assert all(start_ns(one) % QUANTUM_NS == one["length_ns"] % QUANTUM_NS == 0 for one in sent)
    assert [start_ns(one) + one["length_ns"] for one in sent[:-1]] == [start_ns(one) for one in sent[1:]]
    longest = max(sent, key=lambda one: one["length_ns"])
    if engine == "bpf":
        assert longest["length_ns"] >= 10**9 and "the agent was held up" in agent.log()
        assert longest["measured_ns"] == pytest.approx(longest["length_ns"], abs=QUANTUM_NS)
    else:
        assert longest["length_ns"] == QUANTUM_NS

    select = ["report", *USERSPACE, "--vm", name, "--fields", "+rate,vcpus", "--ev-name", "KVM_EXIT_IO"]
    whole = agg.json(*select)
    assert whole["coverage"]["missing_quanta"] == 0
    assert_true_rate(whole["rows"][0])
    if engine == "bpf":
        bounds = (f"@{time_ns / 1e9:.1f}" for time_ns in (start_ns(longest), start_ns(longest) + longest["length_ns"]))
        [held] = agg.json(*select, "--since", next(bounds), "--until", next(bounds))["rows"]
        assert held["vcpus"] == pytest.approx(1, rel=0.15)
        assert_true_rate(held)


@pytest.mark.parametrize("quanta", [[], ["--time-quantum", "200ms"]])
def test_a_vm_that_starts_while_the_agent_is_held_up_has_the_true_rate(name, engine, quanta):
    script = 'kill -STOP $PPID; sleep 0.4; "$@" >/dev/null & sleep 1; kill -CONT $PPID; sleep 0.3; kill $!'
    done = run(AGENT, "report", "--format", "json", "--engine", engine, *USERSPACE, "--vm", name, *quanta,
               "--fields", "+rate,vcpus", "--", "sh", "-c", script, "sh", *storm(name, "-n", 10**9, "-s", 2000))
    for row in io_exits(json.loads(done.stdout)):
        if row["sample"] > 30:
            assert_true_rate(row, 0.25)
    assert sum(row["sample"] for row in io_exits(json.loads(done.stdout))) > 100


def test_a_vm_that_ends_while_the_agent_is_held_up_keeps_its_samples_and_rate(name, engine):
    script = '"$@" >/dev/null & sleep 0.3; kill -STOP $PPID; wait; sleep 1; kill -CONT $PPID'
    done = run(AGENT, "report", "--format", "json", "--engine", engine, *USERSPACE, "--vm", name,
               "--group-by", "vm,ev_name", "--fields", "+rate,vcpus", "--",
               "sh", "-c", script, "sh", *storm(name, "-n", 401, "-s", 2000))
    [row] = io_exits(json.loads(done.stdout))
    assert row["sample"] == 401
    assert_true_rate(row)
