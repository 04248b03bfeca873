"""Many connections: they leave nothing behind, and a fleet finds its way back after a restart."""
import contextlib
import os
import pathlib
import re
import signal
import socket
import time

import pytest

from delivery import HELLO, MOCK, WELCOME, Client, Disk, hosts, schema
from harness import wait_until

pytestmark = pytest.mark.plain


def descriptors(process):
    return len(os.listdir(f"/proc/{process.pid}/fd"))


def resident_kb(process):
    return int(re.search(r"RssAnon:\s*(\d+)", pathlib.Path(f"/proc/{process.pid}/status").read_text())[1])


def hello():
    return schema("Request")(version=1, kind=HELLO, host=b"hv1", host_group=b"prod")


def churn(agg, key, count):
    """Four in five are agents that greet and leave; the others break off the handshake."""
    for _ in range(count // 25):
        clients = [Client(agg.endpoint, key) for _ in range(20)]
        for client in clients:
            client.send(hello())
        for client in clients:
            with client:
                assert client.reply().verdict == WELCOME
        for _ in range(5):
            with socket.create_connection(("127.0.0.1", int(agg.endpoint.rpartition(":")[2]))) as raw:
                raw.sendall(b"\xff" + bytes(8) + b"\x7f\3")


@pytest.mark.parametrize("count", [500, pytest.param(12500, marks=pytest.mark.long)])
def test_memory_and_descriptors_are_level_after_many_connects(agg, count):
    key = agg.enroll("prod")
    server = agg.serve()
    idle = descriptors(server)

    def levels_kb():
        """What the allocator holds varies with how many connections happened to overlap."""
        return [churn(agg, key, 100) or resident_kb(server) for _ in range(5)]

    churn(agg, key, count // 4)
    before = levels_kb()
    churn(agg, key, count)
    after = levels_kb()
    print(f"kB before: {before}; after: {after}")
    # Other services open a few files of the store meanwhile.
    wait_until(lambda: descriptors(server) <= idle + 10, "the connections to close")
    # A connection takes over 30 kB, so keeping even a small part of each would show.
    assert min(after) - max(before) < 2000


def test_an_idle_connection_takes_little_memory(agg):
    key, count = agg.enroll("prod"), 400
    server = agg.serve()
    churn(agg, key, 25)
    before_kb = resident_kb(server)
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            assert stack.enter_context(Client(agg.endpoint, key)).ask(hello()).verdict == WELCOME
        each_kb = (resident_kb(server) - before_kb) / count
    print(f"{each_kb:.1f} KiB for each connection")
    assert each_kb < 100


@pytest.mark.parametrize("processes, copies, quantum", [(1, 100, "1s"),
                                                        pytest.param(10, 500, "10s", marks=pytest.mark.long)])
def test_a_fleet_of_real_senders_is_back_soon_after_a_restart(agg, spawn, tmp_path, processes, copies, quantum):
    count, key = processes * copies, agg.enroll("prod")
    agg.serve()
    with Disk(tmp_path / "state", "1g") as disk:
        fleet = [spawn(MOCK, "run", "--copies", copies, "--tag", f"p{n}", "--time-quantum", quantum, "--aggregator",
                       agg.endpoint, "--key-file", key, "--state-dir", disk.path) for n in range(processes)]

        def connects():
            time.sleep(0.2)
            return [set(re.findall(r"connected to \S+ as host (\S+)", process.log()[seen:]))
                    for process, seen in zip(fleet, marks)]

        marks = [0] * processes
        wait_until(lambda: sum(map(len, connects())) == count, "the fleet to connect", 120)
        agg.server.stop(signal.SIGKILL)
        if count > 1000:
            time.sleep(30)  # so that every agent has backed off as far as it will
        marks = [len(process.log()) for process in fleet]
        agg.serve()
        began = time.monotonic()
        wait_until(lambda: sum(map(len, connects())) == count, "the fleet to be back", 30)
        print(f"{count} agents were back after {time.monotonic() - began:.1f} s;",
              f"the aggregator holds {resident_kb(agg.server) >> 10} MiB")
        wait_until(lambda: time.sleep(0.2) or [row["missing_quanta"] for row in hosts(agg).values()] == [0] * count,
                   "the backlogs")
        for process in fleet:
            process.stop(signal.SIGKILL)
