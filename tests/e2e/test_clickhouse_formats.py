"""ClickHouse stores of each format open whole, and a migration loses nothing wherever it is cut."""
import itertools
import json
import os
import uuid

import pytest

from clickhouse import Gate, assert_close, chdb
from harness import BUILD, DATA, Aggregator, run
from samples import WINDOW, between
from store_suite import check_golden

FORMATS = DATA / "formats"
EVERY_FIELD = json.loads((FORMATS / "export-2.jsonl").read_text())


def restore(server, version):
    """Loads the sample of that format into a new database, and returns its name."""
    database = f"sample_{uuid.uuid4().hex}"
    server.sql(f"CREATE DATABASE {database}")
    for statement in json.loads(run("zstd", "-dc", FORMATS / f"clickhouse-{version}.json.zst").stdout):
        server.sql(statement.replace({1: "first_release", 2: "second_format"}[version], database), database)
    return database


def format_of(server, database):
    return int(server.sql("SELECT format_version FROM store", database))


def columns(server, database):
    return server.sql("SELECT table, name, type, default_expression FROM system.columns "
                      f"WHERE database = '{database}' AND table NOT LIKE 'store%' ORDER BY table, name")


def exported(store, *selection):
    """The lines of an export, with their lists in a fixed order."""
    lines = [json.loads(line) for line in store.run("export", *selection).stdout.splitlines()]
    for line in lines:
        for item in itertools.chain(*(line.get(name, []) for name in ("cells", "waits", "slow_exits"))):
            if "vm_index" in item:
                item["vm_index"] = line["vms"][item["vm_index"]].get("labels")
        for items in line.values():
            if isinstance(items, list):
                items.sort(key=lambda item: json.dumps(item | {"m2": 0} if "m2" in item else item))
    return sorted(lines, key=lambda line: (line["start"], line["host"], line.get("detail", "")))


@pytest.fixture
def server(cluster):
    return cluster.servers[0]


@pytest.fixture
def at(tmp_path, spawn):
    return lambda url, database, *more: Aggregator(tmp_path / "own", spawn, "--clickhouse", f"{url}/{database}", *more)


def test_format_1_is_read_as_it_is_by_a_user_who_may_not_write(server, at):
    database = restore(server, 1)
    reader = at(server.url, database, *([] if chdb() else ["--clickhouse-user", "looker"]))
    check_golden(reader)
    assert len(reader.json("hosts")["hosts"]) == 3
    before = exported(reader)
    assert before and format_of(server, database) == 1
    at(server.url, database).load([])
    assert exported(reader) == before and format_of(server, database) == 2


def test_a_migration_rewrites_no_part_and_gives_the_tables_of_a_new_store(server, at):
    database = restore(server, 1)
    parts = f"SELECT name, rows FROM system.parts WHERE database = '{database}' AND table = 'data' ORDER BY name"
    before = server.sql(parts)
    store = at(server.url, database)
    assert "migrated the store from format 1 to 2" in store.run("import", "-", input="").stderr
    assert server.sql(parts) == before
    check_golden(store)
    again = store.run("import", FORMATS / "export-1.jsonl").stderr
    assert "left out" in again and "migrated" not in again
    check_golden(store)
    at(server.url, database + "_new").load([])
    assert columns(server, database) == "\n".join(
        line for line in columns(server, database + "_new").split("\n")
        if line.split()[0] in server.sql("SHOW TABLES", database).split())


def test_a_migration_that_is_cut_at_any_step_leaves_a_store_that_reads_and_can_be_finished(server, at):
    with Gate(server) as gate:
        for allowed in itertools.count():
            database, changes = restore(server, 1), []

            def refuses(statement, body):
                changes.extend([statement] * statement.startswith(("ALTER", "CREATE", "DROP")))
                return len(changes) > allowed
            gate.refuses = refuses
            if at(gate.url, database).run("import", "-", input="", status=None).returncode == 0:
                break
            store = at(server.url, database)
            assert store.json("report", *between(0, 3 * 86400))["total"]["sample"] == 3 * 315, changes[allowed]
            store.load([EVERY_FIELD | {"start": "2026-02-01T00:00:00Z"}])
            assert format_of(server, database) == 2
            assert store.json("report", *between(0, 3 * 86400))["total"]["sample"] == 3 * 315
    assert allowed >= 5


def test_rows_of_both_formats_merge_into_one_rollup(server, at, agg):
    database = restore(server, 1)
    store = at(server.url, database)
    old = exported(store, "--host", "hv2")[0]
    new = EVERY_FIELD | {name: old[name] for name in ("host", "host_group", "labels")} | {
        "start": "2026-01-03T00:00:55Z", "vms": EVERY_FIELD["vms"] + old["vms"],
        "cells": EVERY_FIELD["cells"] + [cell | {"vmm_time": 7} for cell in old["cells"]]}
    agg.run("import", FORMATS / "export-1.jsonl")
    for each in agg, store:
        each.load([new])
    server.sql("OPTIMIZE TABLE data FINAL", database)
    assert_close(exported(store), exported(agg))
    for keys in "class", "host", "vm,ev_name":
        question = ("report", *between(2 * 86400, 3 * 86400), "--group-by", keys, "-F", "+rate,+vms")
        assert_close(store.json(*question), agg.json(*question))


def test_format_2_opens_whole(server, at, agg):
    store = at(server.url, restore(server, 2))
    agg.load([EVERY_FIELD])
    assert_close(exported(store), exported(agg))
    for keys in "class", "host", "vm":
        assert_close(*(each.json("report", *WINDOW, "--group-by", keys) for each in (store, agg)))
    assert "left out" in store.run("import", FORMATS / "export-2.jsonl").stderr


def test_every_field_survives_every_level_and_an_export(cluster):
    run(BUILD / "tests" / "test_store_every_field",
        env=os.environ | {"KVMSTAT_TEST_CLICKHOUSE": cluster.servers[0].url})
