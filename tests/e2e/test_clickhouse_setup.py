"""Reaching ClickHouse: addresses, passwords, the schema, and the queries of the manual."""
import concurrent.futures
import re

import pytest

from clickhouse import CLUSTER, PASSWORD, USER, chdb, database_of, needs_server
from harness import ROOT, Aggregator, free_port
from samples import WINDOW, cell, summary

LINES = [summary(f"hv{host}", [cell("MSR_WRITE", "web", {1000: 3, 3000: 1})], kernel="6.1") for host in range(8)]


@pytest.fixture
def at(tmp_path, spawn):
    return lambda *options: Aggregator(tmp_path / "data", spawn, "--clickhouse", *options)


@needs_server
def test_the_password_comes_from_a_file_and_is_never_shown(cluster, at, tmp_path):
    path = tmp_path / "password"
    path.touch(0o600)
    store = at(*cluster.options()[1:], "--clickhouse-user", USER, "--clickhouse-password-file", path)
    for saved in PASSWORD, PASSWORD + "\n", "\ufeff" + PASSWORD + "\r\n":
        path.write_text(saved)
        store.load(LINES)
    path.write_text(PASSWORD + "x")
    said = store.run("report", status=1).stderr
    assert "check --clickhouse-user and --clickhouse-password-file" in said
    assert PASSWORD not in said + "".join(server.process.log() for server in cluster.servers)
    path.unlink()
    assert "--clickhouse-password-file" in store.run("report", status=1).stderr


@needs_server
def test_a_user_who_may_only_read_gets_whole_reports_or_none(cluster, at):
    options = cluster.options()[1:]
    at(*options).load(LINES + [summary("big", [cell("CPUID", f"vm{vm}", {500: 1}) for vm in range(2000)])])
    reader = at(*options, "--clickhouse-user", "reader")
    assert reader.json("report", *WINDOW)["total"]["sample"] == 2032
    assert "Limit for rows to GROUP BY" in reader.run("report", *WINDOW, "--group-by", "vm", status=1).stderr
    assert "needs all rights" in reader.run("hosts", "--forget", "big", status=1).stderr


@pytest.mark.parametrize("url, remedy", [
    ("http://me:sesame@127.0.0.1:1", "--clickhouse-password-file"),
    ("http://me:ses,ame/@127.0.0.1:1", "--clickhouse-password-file"),
    ("http://127.0.0.1:1/?password=sesame", "--clickhouse-password-file"),
    ("http://127.0.0.1:1/a`b", "name of a database"),
    ("http://127.0.0.1:1/a,http://127.0.0.1:2/b", "different databases"),
    ("127.0.0.1:1", "http://"),
    ("", "--clickhouse"),
])
def test_a_bad_url_is_refused_with_the_remedy(at, url, remedy):
    said = at(url).run("report", status=2).stderr
    assert remedy in said and "sesame" not in said and "me:" not in said


def test_a_server_that_is_down_or_has_no_store_is_named(cluster, at):
    down = f"http://127.0.0.1:{free_port()}"
    assert re.search(f"{down}.*start the server", at(down).run("report", status=1).stderr)
    assert "there is no store" in at(f"{cluster.servers[0].url}/none").run("report", status=1).stderr
    assert "none" not in cluster.servers[0].sql("SHOW DATABASES").split()
    assert "no cluster called it's" in at(cluster.servers[0].url, "--clickhouse-cluster", "it's").run(
        "import", "-", input="", status=1).stderr


def test_shards_that_are_mixed_up_are_refused(cluster, at):
    one, two = (f"{server.url}/mixed" for server in cluster.servers)
    at(f"{one},{two}").load(LINES)
    assert at(f"{one}, {two}/").json("report", *WINDOW)["total"]["sample"] == 32
    assert "is shard 2 of 2, not 1 of 2" in at(f"{two},{one}").run("report", status=1).stderr
    assert "is shard 1 of 2, not 1 of 1" in at(one).run("report", status=1).stderr
    cluster.servers[1].sql("DROP DATABASE mixed")
    assert "does not hold shard 2" in at(f"{one},{two}").run("report", status=1).stderr


@needs_server
def test_any_server_of_a_cluster_leads_to_all_and_each_has_some_hosts(cluster, at):
    at(f"{cluster.servers[1].url}/any", "--clickhouse-cluster", CLUSTER).load(LINES)
    for server in cluster.servers:
        assert at(f"{server.url}/any").json("report", *WINDOW)["total"]["sample"] == 32
        assert 0 < int(server.sql("SELECT uniqExact(host) FROM hosts", "any")) < 8


def test_aggregators_that_start_together_make_one_store(new_store):
    store = new_store()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(store.load, [LINES] * 4))
    assert store.json("report", *WINDOW)["total"]["sample"] == 32


def test_a_store_from_a_newer_release_is_refused(cluster, new_store):
    store, server = new_store(), cluster.servers[0]
    store.load(LINES)
    server.sql("DROP TABLE store", database_of(store))
    server.sql(f"CREATE VIEW store AS SELECT 3 AS format_version, '{'0' * 32}' AS id, 1 AS shard, 2 AS shards, "
               "'' AS cluster", database_of(store))
    for command in ("report",), ("import", "-"):
        assert "newer release" in store.run(*command, input="", status=1).stderr


def test_backup_and_the_disk_cap_point_to_what_does_the_job(new_store, tmp_path):
    store = new_store()
    store.enroll("prod")
    assert "ClickHouse's own tools" in store.run("backup", tmp_path / "copy", status=1).stderr
    assert "--keep-detail" in store.run("serve", "--listen", "none", "--max-disk", "1G", status=2).stderr


def test_the_queries_of_the_manual(cluster, at):
    store = at(cluster.servers[0].url) if chdb() else at(*cluster.options("kvmstat")[1:])
    store.load(LINES + [summary("hv9", [cell("CPUID", "db", {900: 2}, waiting_time=700)]) |
                        {"vms": [{"vm": "db", "labels": {"name": "x", "project": "alpha"}, "present_ns": 10 ** 10}]}])
    queries = re.findall(r"```sql\n(SELECT.*?)```", (ROOT / "docs/clickhouse.md").read_text(), re.S)
    answers = [cluster.servers[0].sql(query).splitlines() for query in queries]
    assert answers == [["MSR_WRITE\t32\t1500", "CPUID\t2\t900"],
                       [f"hv{host}\tweb\t1500\t3000" for host in range(8)],
                       ["2026-01-01 00:00:00\t6.1\t1500"], ["project=alpha\t700"]]
