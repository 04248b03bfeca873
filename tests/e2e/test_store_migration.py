"""A store of format 1 is read as it is, and migrated by the first write, whenever that is killed."""
import contextlib
import os
import pathlib
import random
import shutil
import signal
import socket
import sqlite3
import tempfile
import time

import pytest

from harness import AGG, DATA, Aggregator, need_root, run_json, wait_until
from samples import between
from store_file import read_value, unpack
from store_suite import check_golden, exported

FORMATS = DATA / "formats"
BY_HOST = (*between(0, 3 * 86400), "--group-by", "host", "--time-quantum", "1m")


def migration(agg):
    if read_value(agg, "PRAGMA user_version") != 2:
        return "not begun"
    return "backfilling" if read_value(agg, "SELECT count(*) FROM backfills") else "done"


def multiply_hosts(agg, copies):
    """Blocks of version 1 do not name their host, so other hosts can share them."""
    with contextlib.closing(sqlite3.connect(agg.dir / "store.db")) as database, database:
        database.execute("CREATE TEMP TABLE copies AS WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c"
                         f" WHERE n < {copies}) SELECT n FROM c")
        for table, key in ("hosts", "id"), ("parts", "host"), ("pending", "host"), ("seen", "host"):
            columns = [{key: f"{key} + 3 * n", "name": "name || '-' || n"}.get(row[1], row[1])
                       for row in database.execute(f"PRAGMA table_info({table})")]
            database.execute(f"INSERT INTO {table} SELECT {', '.join(columns)} FROM {table}, copies WHERE {key}")


def everything(agg):
    return agg.json("report", *BY_HOST)["rows"], exported(agg), agg.json("keys"), [
        (host["host"], host["missing_quanta"]) for host in agg.json("hosts")["hosts"]]


def test_reading_leaves_it_as_it_is_and_writing_changes_no_answer(agg, tmp_path):
    unpack(agg, "store-1")
    file, before = (agg.dir / "store.db").read_bytes(), everything(agg)
    agg.run("verify")
    agg.run("backup", tmp_path / "copy")
    assert (agg.dir / "store.db").read_bytes() == file
    assert "left out" in agg.run("import", FORMATS / "export-1.jsonl").stderr
    # The first release refuses any version above 1, and writes nothing before it has looked.
    assert read_value(agg, "PRAGMA user_version") == 2
    assert everything(agg) == before
    assert read_value(agg, "SELECT count(*) FROM parts WHERE checksum IS NULL") == 0
    agg.run("verify")


@pytest.mark.plain
def test_those_who_may_only_read_get_reports_before_the_migration(spawn):
    need_root()
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        agg = Aggregator(pathlib.Path(top) / "data", spawn)
        unpack(agg, "store-1")
        (agg.dir / "store.db").chmod(0o644)
        report = (shutil.copy(AGG, top), "report", "--data-dir", agg.dir, *BY_HOST)
        expected = run_json(*report)
        assert run_json(*report, user=65534, group=65534, extra_groups=[]) == expected


def test_a_serve_that_never_gets_ready_does_not_migrate_or_expire(agg, spawn, tmp_path):
    unpack(agg, "store-1")
    # A store that has been served has a server key, and the sample comes without one.
    served = Aggregator(tmp_path / "served", spawn)
    served.enroll("prod")
    shutil.copy(served.dir / "server.key", agg.dir)
    with contextlib.closing(sqlite3.connect(agg.dir / "store.db")) as database, database:
        database.execute("ATTACH ? AS served", [str(served.dir / "store.db")])
        database.execute("REPLACE INTO records SELECT kind, name, data FROM served.records WHERE kind = 'server'")
    file = (agg.dir / "store.db").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for _ in range(3):
            agg.run("serve", "--listen", f"127.0.0.1:{taken.getsockname()[1]}", "--keep-detail", "1ms", status=1)
    assert read_value(agg, "PRAGMA user_version") == 1 and (agg.dir / "store.db").read_bytes() == file


def test_a_migration_may_be_killed_at_any_point(agg, spawn):
    unpack(agg, "store-1")
    multiply_hosts(agg, 2000)
    total, rng, states = agg.json("report", *BY_HOST, "--limit", 1)["total"], random.Random(3), set()

    for tries in range(200):
        importing = spawn(AGG, "import", *agg.store_options, os.devnull)
        time.sleep(rng.uniform(0, 0.02 + 0.02 * tries))
        importing.stop(signal.SIGKILL)
        report = agg.json("report", *BY_HOST, "--limit", 1)
        assert report["total"] == total and not any("damaged" in note for note in report["notes"])
        states.add(migration(agg))
        if "done" in states:
            break
    assert states == {"not begun", "backfilling", "done"}
    assert read_value(agg, "SELECT count(*) FROM parts WHERE checksum IS NULL") == 0
    agg.run("verify")


def test_serve_migrates_while_it_runs(agg):
    unpack(agg, "store-1")
    agg.serve(*(word for name in ("detail", "minutes", "hours", "groups") for word in (f"--keep-{name}", "36500d")))
    wait_until(lambda: migration(agg) == "done", "the migration")
    check_golden(agg)


def test_a_store_that_is_not_migrated_can_be_salvaged(agg, spawn, tmp_path):
    unpack(agg, "store-1")
    saved = Aggregator(tmp_path / "saved", spawn)
    agg.run("verify", "--salvage", saved.dir)
    assert everything(saved) == everything(agg) and read_value(agg, "PRAGMA user_version") == 1


def test_the_store_of_format_2_still_opens(agg, spawn, tmp_path):
    """It is the store of format 1, migrated, with export-2.jsonl imported: it has blocks of both versions."""
    unpack(agg, "store-2")
    agg.run("verify")
    check_golden(agg)
    fresh, window = Aggregator(tmp_path / "fresh", spawn), ("--host-group", "prod")
    fresh.run("import", FORMATS / "export-2.jsonl")
    assert exported(agg, *window) == exported(fresh, *window) != []
