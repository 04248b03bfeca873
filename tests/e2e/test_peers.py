"""What peers can make `serve` hold, with a key or without, and whose host a key may speak for."""
import contextlib
import pathlib
import resource
import socket
import struct
import time

import pytest
import zmq
from zmq.utils.monitor import recv_monitor_message

from churn import peak_mb
from delivery import (BACKLOG, HELLO, HISTORY, LIVE, REFUSED, STORED, WELCOME, Agent, Client, hosts, read_key, request,
                      schema)
from harness import wait_until

GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"CURVE".ljust(20, b"\0") + bytes(32)
FRAME_BYTES = (16 << 20) - 64


def cpu_seconds(process):
    fields = pathlib.Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


@pytest.fixture
def connect(agg):
    """Opens plain TCP connections to the aggregator, from an address of the loopback range."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        yield lambda source="127.0.0.1": stack.enter_context(
            socket.create_connection(("127.0.0.1", int(agg.endpoint.rpartition(":")[2])), 60, (source, 0)))


def is_closed(peer):
    peer.setblocking(False)
    try:
        while peer.recv(4096):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


@pytest.mark.plain
@pytest.mark.parametrize("sent_bytes, peers", [(FRAME_BYTES - 1, 100), (400_000, 1500)])
def test_peers_without_a_key_cannot_fill_the_memory(agg, connect, sent_bytes, peers):
    key = agg.enroll("prod")
    server = agg.serve()
    frame = GREETING + b"\x06" + struct.pack(">Q", FRAME_BYTES) + bytes(sent_bytes)
    for _ in range(peers):
        with contextlib.suppress(ConnectionError):
            connect().sendall(frame)
    with Client(agg.endpoint, key) as client:
        assert client.ask(request()).verdict == STORED
    assert peak_mb(server) < 200
    assert "it sent too much for a handshake" in server.log()


@pytest.mark.plain
@pytest.mark.parametrize("peers, frames, frame_bytes",
                         [(1, 100, FRAME_BYTES), (60, 3, FRAME_BYTES), (1, 40_000, 30_000)])
def test_messages_of_a_key_holder_cannot_fill_the_memory(agg, peers, frames, frame_bytes):
    key = agg.enroll("prod")
    server = agg.serve()
    frame = zmq.Frame(bytes(frame_bytes))
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(agg.endpoint, key)) for _ in range(peers)]
        assert {client.ask(request()).verdict for client in clients} == {STORED}
        for client in clients:
            client.socket.send_multipart([frame] * frames, copy=False)
        server.wait_for_log("closed a connection from 127.0.0.1 that held")
        with Client(agg.endpoint, key) as client:
            assert client.ask(request(sequence=2)).verdict == STORED
    assert peak_mb(server) < 450


@pytest.mark.plain
def test_what_was_taken_is_not_held_against_a_connection(agg):
    key = agg.enroll("prod")
    server = agg.serve()
    unknown_field = b"\xfa\x07\x80\x80\x80\x04" + bytes(1 << 23)
    with Client(agg.endpoint, key) as client:
        for sequence in range(1, 25):
            assert client.ask(request(sequence=sequence).SerializeToString() + unknown_field).verdict == STORED
    assert "closed a connection" not in server.log()


@pytest.mark.plain
def test_a_flood_of_connections_displaces_only_itself(agg, connect):
    agg.serve()
    patient = connect("127.0.0.2")
    flood = [connect("127.0.0.3") for _ in range(4500)]
    agg.server.wait_for_log("closing some, first from 127.0.0.3")
    wait_until(lambda: sum(not is_closed(peer) for peer in flood) <= 4096, "the oldest to be closed")
    assert is_closed(flood[0]) and not is_closed(flood[-1]) and not is_closed(patient)


def few_descriptors():
    resource.setrlimit(resource.RLIMIT_NOFILE, (150, 150))


def test_out_of_descriptors_it_says_so_keeps_its_agents_and_takes_new_ones(agg, connect):
    key = agg.enroll("prod")
    server = agg.serve(preexec_fn=few_descriptors)
    with Client(agg.endpoint, key) as old:
        old.socket.reconnect_ivl = -1
        assert old.ask(request()).verdict == STORED
        flood = [connect() for _ in range(400)]
        server.wait_for_log("out of file descriptors")
        wait_until(lambda: sum(not is_closed(peer) for peer in flood) < 150, "room to be made")
        with Client(agg.endpoint, key) as new:
            assert new.ask(request("hv2")).verdict == old.ask(request(sequence=2)).verdict == STORED


@pytest.mark.plain
def test_it_does_not_spin_when_something_else_has_all_descriptors(agg, connect):
    server = agg.serve()
    limits = resource.prlimit(server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, (10, limits[1]))
    waiting = connect()
    server.wait_for_log("out of file descriptors")
    before = cpu_seconds(server)
    time.sleep(2)
    assert cpu_seconds(server) - before < 0.3
    resource.prlimit(server.pid, resource.RLIMIT_NOFILE, limits)
    assert waiting.recv(1) == GREETING[:1]
    assert server.stop() == 0


@pytest.mark.parametrize("greets", [True, False])
def test_a_revoked_key_s_connections_are_closed_and_others_stay(agg, greets):
    revoked, good = agg.enroll("prod"), agg.enroll("prod")
    agg.serve()
    with Client(agg.endpoint, revoked) as client, Client(agg.endpoint, good) as other:
        assert other.ask(request("hv2")).verdict == STORED
        assert not greets or client.ask(request()).verdict == STORED
        with client.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as closed, \
                other.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as other_closed:
            agg.run("revoke", "--force", read_key(revoked)["id"])
            closed.rcvtimeo = 30000
            assert recv_monitor_message(closed)["event"] == zmq.EVENT_DISCONNECTED
            assert other.ask(request("hv2", sequence=2)).verdict == STORED and not other_closed.poll(0)
            client.socket.disable_monitor()
            other.socket.disable_monitor()


def test_another_group_cannot_take_a_reporting_host_even_across_a_restart(agg):
    prod, lab = agg.enroll("prod"), agg.enroll("lab")
    agg.serve()
    with Client(agg.endpoint, prod) as client:
        assert client.ask(request()).verdict == STORED
    for _ in range(2):
        with Client(agg.endpoint, lab) as thief:
            hello = schema("Request")(version=1, kind=HELLO, host=b"hv1", host_group=b"lab")
            for message in hello, *(request(group="lab", run_id=8, kind=kind) for kind in (LIVE, BACKLOG, HISTORY)):
                reply = thief.ask(message)
                assert reply.verdict == REFUSED and "is reporting in another group" in reply.why
            assert thief.ask(request("hv2", group="lab")).verdict == STORED
        assert list(hosts(agg, "--host-group", "prod")) == ["hv1"]
        agg.server.stop()
        agg.serve()
    agg.run("hosts", "--forget", "hv1")
    with Client(agg.endpoint, lab) as client:
        wait_until(lambda: client.ask(hello).verdict == WELCOME, "a forgotten host's name to be free")


def test_a_planned_move_is_a_restart_with_the_new_key(agg, spawn, tmp_path):
    keys = [agg.enroll("prod"), agg.enroll("lab")]
    server = agg.serve()
    agent = Agent(spawn, tmp_path / "state", "hv1", "--aggregator", agg.endpoint, "--time-quantum", "1s")
    for key, group in zip(keys, ["prod", "lab"]):
        agent.start("--key-file", key)
        wait_until(lambda: "hv1" in hosts(agg, "--host-group", group), f"hv1 to be in {group}")
        assert agent.process.stop() == 0
    assert "refused" not in server.log()
