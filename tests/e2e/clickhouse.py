"""ClickHouse servers on loopback, with little memory and few threads."""
import http.server
import os
import pathlib
import shutil
import signal
import socket
import tempfile
import threading
import urllib.error
import urllib.parse
import uuid

import pytest

from harness import DIRECT, ROOT, Aggregator, Process, free_port, need, wait_until

CLUSTER = "fleet"
USER, PASSWORD = "kvmstat", "pa:ss w'ord-7f3a"

CONFIG = """<yandex>
<logger><level>warning</level><console>1</console></logger>
<listen_host>{host}</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{folder}/</path><tmp_path>{folder}/tmp/</tmp_path><users_config>users.xml</users_config>
<timezone>UTC</timezone><mark_cache_size>268435456</mark_cache_size><keep_alive_timeout>3</keep_alive_timeout>
<remote_servers><{cluster}>{shards}</{cluster}></remote_servers>{replication}
</yandex>"""
REPLICATION = """<zookeeper><node><host>127.0.0.1</host><port>{keeper}</port></node></zookeeper>
<interserver_http_host>{host}</interserver_http_host><interserver_http_port>{port}</interserver_http_port>"""
ZOOKEEPER_JAR = "/usr/share/java/zookeeper.jar"
USERS = f"""<yandex>
<profiles><default><max_threads>2</max_threads><background_pool_size>2</background_pool_size>
<background_schedule_pool_size>2</background_schedule_pool_size><max_memory_usage>2000000000</max_memory_usage>
</default>
<looker><readonly>2</readonly></looker>
<reader><readonly>2</readonly><max_rows_to_group_by>20</max_rows_to_group_by>
<group_by_overflow_mode>any</group_by_overflow_mode></reader></profiles>
<users>
<default><password/><networks><ip>127.0.0.0/8</ip></networks><profile>default</profile><quota>default</quota></default>
<{USER}><password>{PASSWORD}</password><networks><ip>127.0.0.0/8</ip></networks>
<profile>default</profile><quota>default</quota></{USER}>
<reader><password/><networks><ip>127.0.0.0/8</ip></networks><profile>reader</profile><quota>default</quota></reader>
<looker><password/><networks><ip>127.0.0.0/8</ip></networks><profile>looker</profile><quota>default</quota></looker>
</users>
<quotas><default/></quotas>
</yandex>"""


def chdb():
    """The folder of npm's chdb, if the tests are to run on it in place of clickhouse-server."""
    return os.environ.get("KVMSTAT_CHDB")


needs_server = pytest.mark.skipif(bool(chdb()), reason="chdb has no users and no cluster")


class Server:
    def __init__(self, folder, host, http):
        self.folder, self.host, self.http, self.tcp = folder, host, http, free_port()
        self.url = f"http://{host}:{http}"
        self.process = None
        folder.mkdir(parents=True)

    def launch(self):
        if chdb():
            argv = ["node", ROOT / "tests/tools/chdb_server.cjs", chdb(), self.folder, self.host, self.http]
        else:
            program = shutil.which("clickhouse-server", path=f"{os.environ['PATH']}:/usr/sbin")
            need(program, "the program clickhouse-server")
            argv = [program, f"--config-file={self.folder}/config.xml"]
        self.process = Process(argv, self.folder / "log", cwd=self.folder)

    def is_up(self):
        assert self.process.child.poll() is None, self.process.log()
        try:
            return self.sql("SELECT 1")
        except OSError:
            return False

    def reaches_keeper(self):
        try:
            return self.sql("SELECT count() FROM system.zookeeper WHERE path = '/'")
        except AssertionError:
            return False

    def start(self):
        self.launch()
        wait_until(self.is_up, "ClickHouse")

    def kill(self):
        if self.process:
            self.process.stop(signal.SIGKILL)

    def sql(self, query, database="default"):
        try:
            with DIRECT.open(f"{self.url}/?database={database}", query.encode(), 120) as answer:
                return answer.read().decode().strip()
        except urllib.error.HTTPError as error:
            raise AssertionError(f"{query}\n{error.read().decode()}") from None


class Cluster:
    """Servers that differ only in their address, as in production; or, on one address, in their port."""

    def __init__(self, folder=None, shards=2, same_port=True, replicas=1):
        # Each insert makes 70 files, which costs a disk more than all the rest of a test.
        roomy = shutil.disk_usage("/dev/shm").free > 2 ** 32
        self.folder = folder = pathlib.Path(tempfile.mkdtemp(dir=folder or ("/dev/shm" if roomy else None)))
        port, same_port = free_port(), same_port and not chdb()
        self.servers = [Server(folder / f"shard-{n}", f"127.0.0.{n + 1}", port) if same_port else
                        Server(folder / f"shard-{n}", "127.0.0.1", free_port()) for n in range(shards * replicas)]
        self.same_port, self.keeper, self.keeper_port = same_port, None, free_port() if replicas > 1 else None
        each = [f"<replica><host>{server.host}</host><port>{server.tcp}</port></replica>" for server in self.servers]
        listed = "".join(f"<shard>{''.join(each[n:n + replicas])}</shard>" for n in range(0, len(each), replicas))
        for server in self.servers:
            replication = REPLICATION.format(keeper=self.keeper_port, host=server.host, port=free_port())
            config = CONFIG.format(cluster=CLUSTER, shards=listed, replication=replication if replicas > 1 else "",
                                   **vars(server))
            (server.folder / "config.xml").write_text(config)
            (server.folder / "users.xml").write_text(USERS)

    def start_keeper(self):
        need(os.path.exists(ZOOKEEPER_JAR), "ZooKeeper")
        config = self.folder / "zoo.cfg"
        config.write_text(f"dataDir={self.folder}/keeper\nclientPort={self.keeper_port}\nclientPortAddress=127.0.0.1\n"
                          "tickTime=2000\nadmin.enableServer=false\n")
        self.keeper = Process(["java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-cp", ZOOKEEPER_JAR,
                               "org.apache.zookeeper.server.ZooKeeperServerMain", config], self.folder / "keeper.log")

        def listens():
            assert self.keeper.child.poll() is None, self.keeper.log()
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.keeper_port)) == 0
        wait_until(listens, "ZooKeeper")

    def __enter__(self):
        try:
            if self.keeper_port:
                self.start_keeper()
            for server in self.servers:
                server.launch()
            for server in self.servers:
                wait_until(server.is_up, "ClickHouse")
                if self.keeper:
                    wait_until(server.reaches_keeper, "a session with ZooKeeper")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.kill()
        if self.keeper:
            self.keeper.stop(signal.SIGKILL)
        shutil.rmtree(self.folder)

    def options(self, database=None):
        """The options of a store, by default a new one."""
        database = database or f"kvmstat_{uuid.uuid4().hex}"
        urls = [server.url for server in self.servers[:1 if self.same_port else None]]
        named = [] if chdb() else ["--clickhouse-cluster", CLUSTER]
        return ["--clickhouse", ",".join(f"{url}/{database}" for url in urls), *named]


class Gate:
    """Passes requests on to a server, but for those of which `refuses(statement, body)` is true."""

    def __init__(self, server):
        self.refuses, gate = lambda statement, body: False, self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                query = urllib.parse.parse_qs(urllib.parse.urlsplit(self.path).query).get("query")
                status, answer, gate.path = 503, b"", self.path
                try:
                    if not gate.refuses(query[0] if query else body.decode(), body):
                        status, answer = 200, DIRECT.open(server.url + self.path, body).read()
                except urllib.error.HTTPError as error:
                    status, answer = error.code, error.read()
                self.send_response(status)
                self.end_headers()
                self.wfile.write(answer)

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def refuse_inserts(self, table):
        self.refuses = lambda statement, body: statement.startswith(f"INSERT INTO {table} ")

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


def twin_of(first):
    """Another aggregator of the same store, with a copy of the server's key."""
    twin = Aggregator(first.dir.with_name(first.dir.name + "-twin"), first.spawn, *first.store_options[2:])
    twin.dir.mkdir()
    shutil.copy(first.dir / "server.key", twin.dir)
    return twin


def database_of(store):
    return store.store_options[3].rpartition("/")[2]


def assert_close(ours, theirs, where=()):
    """Equal JSON, but for the last digit of what comes from M2."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        assert ours.keys() == theirs.keys(), (where, ours, theirs)
        for key in ours:
            assert_close(ours[key], theirs[key], (*where, key))
    elif isinstance(ours, list) and isinstance(theirs, list):
        assert len(ours) == len(theirs), (where, ours, theirs)
        for number, pair in enumerate(zip(ours, theirs)):
            assert_close(*pair, (*where, number))
    elif isinstance(ours, float):
        assert ours == pytest.approx(theirs, rel=1e-9, abs=0.11 if "stddev_t" in where else 1e-9), where
    else:
        assert ours == theirs, where
