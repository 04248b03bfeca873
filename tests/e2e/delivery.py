"""What the tests of delivery share: mock agents, a client of the wire protocol, and a faulty proxy."""
import contextlib
import functools
import itertools
import re
import socket
import subprocess
import threading
import time

import zmq
from google.protobuf import descriptor_pb2, message_factory
from google.protobuf.message import DecodeError
from zmq.utils import z85

from harness import BUILD, ROOT, need_root, run, wait_until

MOCK = BUILD / "tests" / "mock_agent"
HELLO, LIVE, BACKLOG, HISTORY = range(4)
LATER, WELCOME, STORED, REFUSED, INVALID = range(5)
SECOND = 10**9
SPOOL_HEADER_BYTES = 16


@functools.cache
def schema(name):
    """The class of a message, from Google's implementation and not the one under test."""
    files = run("protoc-c", "-I", ROOT / "proto", "--include_imports", "-o", "/dev/stdout",
                "delivery.proto", "spool.proto", text=False).stdout
    return message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(files).file)["kvmstat." + name]


def request(host="hv1", group="prod", sequence=1, kind=LIVE, run_id=7, start_ns=None, **summary):
    """A valid request with one cell: three samples of 1000 ns, in VM HOST-SEQUENCE."""
    fields = dict(
        host=host.encode(), host_group=group.encode(), run=run_id, sequence=sequence, events=1,
        start_ns=start_ns or time.time_ns() // SECOND * SECOND - SECOND, length_ns=SECOND, measured_ns=SECOND,
        reason_event=[0], reason_isa=[1], reason_code=[32], reason_name=[b"MSR_WRITE"],
        vm_name=[f"{host}-{sequence}".encode()], vm_id=[b""], vm_pid=[0], vm_times_ns=[0] * 5,
        cell_reason=[0], cell_vm=[0], cell_count=[3], cell_total_ns=[3000], cell_min_ns=[1000],
        cell_max_ns=[1000], cell_m2=[0], bucket_bits=b"\1", bucket_counts=[3])
    return schema("Request")(version=1, kind=kind, token=sequence, status={"release": b"test"},
                             summary=fields | summary)


def read_key(path):
    return dict(re.findall(r"^([a-z-]+) = (.*)$", path.read_text(), re.M))


class Client:
    """A peer that sends whatever the test gives it."""

    def __init__(self, endpoint, key=None):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 0
        self.socket.rcvtimeo = 60000
        if key:
            fields = read_key(key)
            self.socket.curve_serverkey = bytes.fromhex(fields["server-key"])
            self.socket.curve_secretkey = secret = z85.encode(bytes.fromhex(fields["secret-key"]))
            self.socket.curve_publickey = zmq.curve_public(secret)
        self.socket.connect(endpoint)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, message):
        self.socket.send(message if isinstance(message, bytes) else message.SerializeToString())

    def reply(self):
        return schema("Reply").FromString(self.socket.recv())

    def ask(self, message):
        self.send(message)
        return self.reply()


class Agent:
    """One host's mock agent, through any number of runs."""

    def __init__(self, spawn, folder, host, *options, prefix=()):
        self.spawn, self.host, self.prefix = spawn, host, prefix
        self.options = ["--host", host, "--state-dir", folder, *options]
        self.spool = folder / host
        self.runs = []

    def start(self, *options, **more):
        self.tag = f"{self.host}.{len(self.runs)}"
        self.process = self.spawn(*self.prefix, MOCK, "run", "--tag", self.tag, *self.options, *options, **more)
        self.runs.append(self.process)
        return self

    def made(self, process=None):
        """The names of the summaries of one run or of all, each with its start on the boot clock."""
        logs = "".join(each.log() for each in ([process] if process else self.runs))
        return {name: int(start) for name, start in re.findall(r"^made (\S+) (\d+)\n", logs, re.M)}

    def wait_for_more(self, count):
        target = len(self.made()) + count
        wait_until(lambda: len(self.made()) >= target, f"{count} more summaries of {self.host}")

    def files(self):
        return sorted(self.spool.glob("*.summary"))

    def spooled(self):
        """The names of the summaries in the spool of an agent that is not running. Torn files have none."""
        names = []
        for path in self.files():
            with contextlib.suppress(DecodeError):
                names += schema("Spooled").FromString(path.read_bytes()[SPOOL_HEADER_BYTES:]).summary.vm_name
        return [name.decode() for name in names]

    def drain(self):
        """Stops it once it has sent its backlog, and checks that nothing stays."""
        self.process.wait_for_log("connected to")
        self.wait_for_more(1)
        newest = self.files()[-1:]
        wait_until(lambda: not [path for path in self.files() if [path] <= newest], "the backlog to go")
        assert self.process.stop() == 0


def stored(agg, *selection):
    """The names of the mock summaries in the store. Fails if one counts twice."""
    rows = agg.json("report", "--group-by", "vm", "--ev-name", "r0", "--since", "1h", "--until",
                    f"@{int(time.time()) + 60}", *selection)["rows"]
    assert [row for row in rows if row["sample"] != int(row["vm"].rpartition("-")[2])] == []
    assert len({row["vm"] for row in rows}) == len(rows)
    return {row["vm"] for row in rows}


def hosts(agg, *selection):
    return {row["host"]: row for row in agg.json("hosts", *selection)["hosts"]}


class Proxy:
    """Passes TCP connections on loopback through to `endpoint`, and mistreats them on demand."""

    def __init__(self, endpoint):
        self.target = ("127.0.0.1", int(endpoint.rpartition(":")[2]))
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self.listener.getsockname()[1]}"
        self.cut_after = None  # bytes towards the aggregator
        self.swallow_replies = False  # for good, on each connection that has a reply meanwhile
        self.cuts = self.swallowed = 0
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        while True:
            try:
                agent = self.listener.accept()[0]
            except OSError:
                return
            threading.Thread(target=self.serve, args=(agent,), daemon=True).start()

    def serve(self, agent):
        with contextlib.suppress(OSError), agent, socket.create_connection(self.target) as server:
            back = threading.Thread(target=self.pump, args=(server, agent, self.replies()), daemon=True)
            back.start()
            self.pump(agent, server, self.requests)
            back.join()

    def requests(self, data):
        allowed = self.cut_after
        if allowed is None or allowed >= len(data):
            self.cut_after = allowed and allowed - len(data)
            return data, True
        self.cut_after = None
        self.cuts += 1
        return data[:allowed], False

    def replies(self):
        deaf = False

        def treat(data):
            nonlocal deaf
            deaf = deaf or self.swallow_replies
            self.swallowed += deaf
            return b"" if deaf else data, True
        return treat

    @staticmethod
    def pump(source, sink, treat):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                data, go_on = treat(data)
                sink.sendall(data)
                if not go_on:
                    break
        for end in source, sink:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class Disk:
    """A small file system of the test's own, which can be made full."""

    def __init__(self, path, size):
        need_root()
        path.mkdir()
        run("mount", "-t", "tmpfs", "-o", f"size={size}", "kvmstat-test", path)
        self.path, self.fillers = path, itertools.count()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self.path], check=True)

    def fill(self):
        with contextlib.suppress(OSError), open(self.path / f"filler-{next(self.fillers)}", "wb", 0) as file:
            while True:
                file.write(bytes(1 << 20))

    def free(self):
        for path in self.path.glob("filler-*"):
            path.unlink()
