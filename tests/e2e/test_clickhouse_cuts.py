"""A writer that is cut off leaves whole summaries or none, and every reader sees the same of them."""
import socket
import uuid

import pytest

from clickhouse import Gate, assert_close, needs_server
from harness import Aggregator, json_lines
from samples import WINDOW, cell, summary
from store_suite import rolled_up
from test_clickhouse_formats import exported

QUESTIONS = [(), ("--group-by", "host"), ("--group-by", "vm"), ("--host", "new"), ("--group-by", "label:kernel")]


def raw(host, times_s):
    return [summary(host, [cell("CPUID", "web", {900: 3})], at_s) | {"lost_events": 1} for at_s in times_s]


def rollups(period, length_s):
    return lambda host, times_s: [rolled_up(host, at_s // 10 * length_s, length_s, period) for at_s in times_s]


@pytest.fixture
def gated(cluster, tmp_path, spawn):
    """A store on one server, and the gate through which it is reached."""
    with Gate(cluster.servers[0]) as gate:
        gate.database = f"cut_{uuid.uuid4().hex}"
        yield Aggregator(tmp_path / "own", spawn, "--clickhouse", f"{gate.url}/{gate.database}"), gate


def cut_import(store, lines):
    store.run("import", "-", input=json_lines(lines), status=1)


def assert_same(store, agg):
    window = (*WINDOW[:3], "2026-01-05T00:00:00Z")
    for question in QUESTIONS:
        assert_close(*(each.json("report", *window, *question) for each in (store, agg)), question)
    assert_close(exported(store), exported(agg))


@pytest.mark.parametrize("table, lines_of", [
    pytest.param("hosts", raw, id="raw"),
    pytest.param("spans", rollups("hour", 3600), id="hours"),
    pytest.param("spans", raw, id="raw-spans", marks=pytest.mark.long),
    pytest.param("hosts", rollups("minute", 60), id="minutes", marks=pytest.mark.long),
    pytest.param("hosts", rollups("day", 86400), id="days", marks=pytest.mark.long)])
def test_what_was_stored_before_its_hosts_record_is_seen_by_every_reader(gated, agg, table, lines_of):
    store, gate = gated
    before, cut = lines_of("known", [0]), lines_of("known", [10, 30]) + lines_of("new", [0, 10, 20, 30])
    store.load(before)
    gate.refuse_inserts(table)
    cut_import(store, cut)
    agg.load(before + cut)
    assert_same(store, agg)
    gate.refuse_inserts(None)
    for lines in [], cut:  # The first only rolls up.
        store.load(lines)
        assert_same(store, agg)
    assert_close(*([(host["host"], host["lost_events"], host["missing_quanta"]) for host in each.json("hosts")["hosts"]]
                   for each in (store, agg)))


def test_the_first_insert_of_a_store_is_seen_although_no_host_has_a_record(gated, agg):
    store, gate = gated
    gate.refuse_inserts("hosts")
    cut_import(store, raw("new", [0, 10]))
    agg.load(raw("new", [0, 10]))
    assert_same(store, agg)


@needs_server
def test_a_connection_that_breaks_between_two_rows_stores_nothing(cluster, gated):
    (store, gate), server = gated, cluster.servers[0]

    def send_the_first_row(statement, body):
        if not statement.startswith("INSERT INTO data "):
            return False
        # A row begins with its tier, its detail and its start, and then has the host's name after its length.
        second_row = body.index(b"\3new", body.index(b"\3new") + 1) - 10
        with socket.create_connection((server.host, server.http)) as line:
            line.sendall(f"POST {gate.path} HTTP/1.1\r\nHost: test\r\nContent-Length: {len(body)}\r\n\r\n".encode() +
                         body[:second_row])
            line.shutdown(socket.SHUT_WR)
            line.recv(4096)
        return True
    gate.refuses = send_the_first_row
    cut_import(store, raw("new", [0]))
    assert server.sql("SELECT count() FROM data", gate.database) == "0"
