"""Seeded faults between real agents and a real aggregator: nothing is lost unseen, and nothing counts twice."""
import collections
import concurrent.futures
import contextlib
import ctypes
import os
import random
import signal
import time

import pytest

from delivery import Agent, Disk, Proxy, hosts, stored
from harness import BUILD, Aggregator, need_programs, need_root, run, wait_until

CLONE_NEWNET = 0x40000000
AGGREGATOR_IP, FAR_IP = "192.0.2.1", "192.0.2.2"
QUANTUM_NS = 50_000_000


class Network:
    """A network namespace, held open by a process."""

    def __init__(self, spawn):
        holder = spawn("unshare", "--net", "sh", "-c", "echo ready; exec sleep 3600")
        holder.wait_for_log("ready")
        self.pid, self.path = holder.pid, f"/proc/{holder.pid}/ns/net"
        self.prefix = ["nsenter", f"--net={self.path}"]
        self.ip("link set lo up")

    def ip(self, command):
        run(*self.prefix, "ip", *command.split())

    def enter(self):
        """Moves this thread in, and so the threads and processes that it starts."""
        with open(self.path) as file:
            assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0


class Rig:
    """An aggregator, an agent that reaches it through a proxy, and one across a link between namespaces."""

    def __init__(self, spawn, folder, stack, seed):
        self.random = random.Random(seed)
        self.near, far = Network(spawn), Network(spawn)
        self.near.ip(f"link add name near type veth peer name far netns {far.pid}")
        for network, name, address in (self.near, "near", AGGREGATOR_IP), (far, "far", FAR_IP):
            network.ip(f"address add {address}/24 dev {name}")
            network.ip(f"link set {name} up")
        self.near.enter()

        self.store_disk = stack.enter_context(Disk(folder / "store", "128m"))
        self.agg = Aggregator(self.store_disk.path / "data", spawn)
        key = self.agg.enroll("prod")
        self.proxy = Proxy(self.agg.endpoint)
        stack.callback(self.proxy.close)
        self.serve()
        self.agents = []
        for host, address, prefix in ("proxied", self.proxy.endpoint, []), ("far", AGGREGATOR_IP, far.prefix):
            disk = stack.enter_context(Disk(folder / host, "32m"))
            agent = Agent(spawn, disk.path, host, "--aggregator", address, "--key-file", key, "--cells", 50,
                          "--time-quantum", QUANTUM_NS, "--reply-timeout", "700ms", prefix=prefix)
            agent.disk = disk
            self.agents.append(agent.start())
        self.promised = set()  # was seen intact in a spool, or its agent stopped cleanly
        self.excused = set()  # was torn, or only in memory at a kill
        self.torn = set()

    def serve(self):
        self.agg.serve("--listen", AGGREGATOR_IP)

    def pause(self):
        """Lets a random time pass, so that the next fault strikes at any point of an exchange."""
        time.sleep(self.random.uniform(0, 0.3))

    def kill(self, agent):
        agent.process.stop(signal.SIGKILL)
        self.promised.update(agent.spooled())

    def kill_agent(self):
        agent = self.random.choice(self.agents)
        self.kill(agent)
        agent.start()

    def stop_agent(self):
        agent = self.random.choice(self.agents)
        wait_until(lambda: agent.made(agent.process), "the agent to run")
        assert agent.process.stop() == 0
        self.promised.update(agent.made(agent.process))
        agent.start()

    def kill_aggregator(self):
        self.agg.server.stop(signal.SIGKILL)
        self.pause()
        self.serve()

    def cut_connection(self):
        cuts, self.proxy.cut_after = self.proxy.cuts, self.random.randrange(1, 3000)
        wait_until(lambda: self.proxy.cuts > cuts, "the cut")

    def lose_acknowledgements(self):
        swallowed, self.proxy.swallow_replies = self.proxy.swallowed, True
        wait_until(lambda: self.proxy.swallowed > swallowed, "a reply")
        self.proxy.swallow_replies = False

    def partition(self):
        self.near.ip("link set near down")
        time.sleep(self.random.uniform(0.1, 1))
        self.near.ip("link set near up")

    def fill_store_disk(self):
        self.store_disk.fill()
        self.pause()
        if self.random.random() < 0.3:
            self.agg.server.stop(signal.SIGKILL)
        self.store_disk.free()
        if self.agg.server.child.poll() is not None:
            self.serve()

    def fill_agent_disk(self):
        agent = self.random.choice(self.agents)
        # Those just made may not have been written yet.
        safe = list(agent.made(agent.process))[:-3]
        agent.disk.fill()
        self.pause()
        if self.random.random() < 0.3:
            self.kill(agent)
            self.excused.update(agent.made(agent.process).keys() - safe)
        agent.disk.free()
        if agent.process.child.poll() is not None:
            agent.start()
        agent.wait_for_more(3)

    def tear_spool(self):
        agent = self.random.choice(self.agents)
        self.agg.server.stop(signal.SIGKILL)
        agent.wait_for_more(3)
        self.kill(agent)
        self.serve()
        intact = set(agent.spooled())
        for path in agent.files()[-1:]:
            os.truncate(path, int(self.random.random() * path.stat().st_size))
        self.torn |= intact - set(agent.spooled())
        agent.start()

    FAULTS = [kill_agent, stop_agent, kill_aggregator, cut_connection, lose_acknowledgements, partition,
              fill_store_disk, fill_agent_disk, tear_spool]

    def misbehave(self, count):
        """Each kind comes once before any comes again."""
        faults = []
        while len(faults) < count:
            faults += self.random.sample(self.FAULTS, len(self.FAULTS))
        for fault in faults[:count]:
            self.pause()
            fault(self)
        return collections.Counter(fault.__name__ for fault in faults[:count])

    @staticmethod
    def check_gap(agent, arrived, missing):
        """Exactly those quanta are missing that no summary covers, whether it was lost or no agent ran."""
        starts = agent.made()
        first = min(starts.values())
        covered = {round((starts[name] - first) / QUANTUM_NS) for name in arrived}
        inner = max(covered) - min(covered) + 1 - len(covered)
        assert inner <= missing <= inner + min(covered)

    def check(self, agent):
        arrived = stored(self.agg, "--host", agent.host)
        assert arrived <= agent.made().keys()
        assert self.promised.intersection(agent.made()) - self.torn <= arrived
        for process in agent.runs:
            made = list(agent.made(process))
            # A kill may cost the very last ones, which the agent had yet to write. No earlier one may lack.
            while made and made[-1] not in arrived:
                made.pop()
            assert set(made) - arrived <= self.torn | self.excused
        report = self.agg.json("report", "--host", agent.host, "--since", "1h", "--until", f"@{int(time.time()) + 9}")
        assert report["total"]["sample"] == 50 * sum(int(name.rpartition("-")[2]) for name in arrived)
        self.check_gap(agent, arrived, report["coverage"]["missing_quanta"])
        self.check_gap(agent, arrived, hosts(self.agg)[agent.host]["missing_quanta"])
        assert hosts(self.agg)[agent.host]["state"] == "stopped" and "two agents" not in self.agg.server.log()
        print(f"{agent.host}: {len(arrived)} summaries of {len(agent.runs)} runs arrived;",
              len(agent.made()) - len(arrived), "were lost;",
              report["coverage"]["missing_quanta"], "quanta show as missing")


def run_faults(spawn, folder, seed, count):
    with contextlib.ExitStack() as stack:
        rig = Rig(spawn, folder, stack, seed)
        print(rig.misbehave(count))
        for agent in rig.agents:
            agent.drain()
            rig.promised.update(agent.made(agent.process))
            rig.check(agent)


@pytest.mark.parametrize("seed, count", [(1, 18), pytest.param(2, 252, marks=pytest.mark.long),
                                         pytest.param(3, 252, marks=pytest.mark.long)])
def test_totals_are_exact_after_faults(spawn, tmp_path, seed, count):
    need_root()
    need_programs("ip", "unshare", "nsenter")
    # On a thread of its own, since that ends up in the rig's network namespace.
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(run_faults, spawn, tmp_path, seed, count).result()


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_the_store_takes_10000_faults_in_simulated_time():
    done = run(BUILD / "tests" / "test_store_faults", env=os.environ | {"KVMSTAT_FAULTS": "10000"}, timeout=3500)
    assert "10000 faults in 400 runs" in done.stdout
