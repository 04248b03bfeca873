"""The store in a data folder: the suite of all stores, and what is particular to files on a disk."""
import contextlib
import itertools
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

from delivery import Agent, Disk
from harness import AGG, BUILD, DATA, Aggregator, need_root, run, run_json, wait_until
from samples import WINDOW, between, cell, summary
from store_file import unpack
from store_suite import *  # noqa: F401, F403
from store_suite import check_golden, expire, fleet, notes, one, reports

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


@pytest.fixture
def new_store(tmp_path, spawn):
    numbers = itertools.count()
    return lambda: Aggregator(tmp_path / f"data-{next(numbers)}", spawn)


def made_up(start, quanta, hosts=20):
    """About 10 KB of stored data for each host and quantum."""
    return run(BUILD / "tests" / "fleet_load", "print", "--plain", "--hosts", hosts, "--quanta", quanta,
               "--start", start).stdout


def disk_use(store):
    return sum(path.stat().st_size for path in store.dir.glob("store.db*"))


def test_the_store_of_the_first_release_still_opens(agg):
    unpack(agg, "store-1")
    check_golden(agg)
    assert [key["host_group"] for key in agg.json("keys")["keys"]] == ["day2"]
    assert "left out" in agg.run("import", DATA / "formats" / "export-1.jsonl").stderr
    check_golden(agg)


def test_a_serve_that_fails_on_its_port_leaves_an_old_store_as_it_was(agg):
    unpack(agg, "store-1")
    before = (agg.dir / "store.db").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in agg.run("serve", "--listen", "127.0.0.1:%d" % taken.getsockname()[1], status=1).stderr
    assert (agg.dir / "store.db").read_bytes() == before


@pytest.mark.parametrize("command", [("report",), ("import", "-"), ("serve", "--listen", "none"), ("export",)])
def test_a_store_from_a_newer_release_is_refused_untouched(agg, command):
    unpack(agg, "store-1")
    with contextlib.closing(sqlite3.connect(agg.dir / "store.db")) as database:
        database.execute("PRAGMA user_version = 99")
    before = (agg.dir / "store.db").read_bytes()
    assert "newer release" in agg.run(*command, status=1, input="").stderr
    assert (agg.dir / "store.db").read_bytes() == before


def test_a_folder_that_is_no_store_gets_the_cause_and_the_remedy(agg):
    assert "there is no store in" in agg.run("report", status=1).stderr
    assert not agg.dir.exists()
    agg.dir.write_text("")
    assert "is not a folder" in agg.run("report", status=1).stderr
    assert "is not a folder" in agg.run("import", "-", status=1, input="").stderr
    agg.dir.unlink()
    agg.dir.mkdir()
    (agg.dir / "store.db").write_text("some other file\n" * 100)
    assert "no kvmstat store" in agg.run("import", "-", status=1, input="").stderr
    (agg.dir / "store.db").unlink()
    with contextlib.closing(sqlite3.connect(agg.dir / "store.db")) as database:
        database.execute("CREATE TABLE theirs (x)")
    assert "another program's" in agg.run("import", "-", status=1, input="").stderr


@pytest.mark.plain
def test_those_who_may_only_read_the_folder_get_reports(spawn):
    need_root()
    with tempfile.TemporaryDirectory() as top:
        os.chmod(top, 0o755)
        program = shutil.copy(AGG, top)
        store = Aggregator(pathlib.Path(top) / "data", spawn)
        store.dir.mkdir()
        os.chown(store.dir, 0, NOBODY["group"])
        store.dir.chmod(0o2750)
        run(AGG, "import", "--data-dir", store.dir, DATA / "formats" / "export-1.jsonl", umask=0o027)
        report = (program, "report", "--data-dir", store.dir, *WINDOW)
        expected = run_json(*report)
        assert run_json(*report, **NOBODY) == expected
        server = store.serve()
        assert run_json(*report, **NOBODY) == expected
        server.child.kill()
        server.child.wait()
        assert run_json(*report, **NOBODY) == expected
        assert "sudo" in run(program, "import", "--data-dir", store.dir, "-", input="", status=1, **NOBODY).stderr
        store.dir.chmod(0o700)
        assert "Permission denied; run this with sudo" in run(*report, status=1, **NOBODY).stderr


def test_a_full_disk_fails_an_import_cleanly(tmp_path, spawn):
    with Disk(tmp_path / "disk", "24m") as disk:
        store, lines = Aggregator(disk.path / "data", spawn), made_up("2026-01-01T00:00:00Z", 6)
        store.load(fleet())
        before = reports(store)
        disk.fill()
        assert "the disk is full" in store.run("import", "-", input=lines, status=1).stderr
        assert reports(store) == before
        disk.free()
        store.run("import", "-", input=lines)
        assert store.json("report", *WINDOW)["coverage"]["hosts_reporting"] == 3 + 20


def test_the_cap_drops_the_oldest_detail_first_says_so_and_returns_the_space(agg):
    for minute in range(4):
        agg.run("import", "-", input=made_up(f"2026-01-01T00:0{minute}:00Z", 6))
    before, cap = agg.json("report", *WINDOW, "--group-by", "vm"), disk_use(agg) * 4 // 5
    server = agg.serve("--max-disk", cap)
    server.wait_for_log("dropping the full detail early")
    assert "disk use is capped at" in server.log()
    wait_until(lambda: disk_use(agg) <= cap, "the files to shrink")
    assert agg.json("report", *WINDOW, "--group-by", "vm") == before
    assert "widened" in notes(agg, *between(10, 30), "--vm", "*")
    assert "widened" not in notes(agg, *between(190, 210), "--vm", "*")


def test_the_default_cap_is_half_of_what_was_free(tmp_path, spawn):
    with Disk(tmp_path / "disk", "200m") as disk:
        server = Aggregator(disk.path / "data", spawn).serve()
        assert server.stop() == 0
        assert "capped at 99." in server.log() or "capped at 100" in server.log()


def test_expired_space_is_used_again(agg):
    agg.serve("--keep-detail", "1ms", "--keep-minutes", "1ms", "--keep-hours", "1ms")
    sizes = []
    for day in 1, 2, 3:
        window = ("--since", f"2026-01-0{day}T00:00:00Z", "--until", f"2026-01-0{day}T01:00:00Z")
        agg.run("import", "-", input=made_up(window[1], 6))
        wait_until(lambda: "has expired" in notes(agg, *window, "--group-by", "vm"), "the day to expire")
        with contextlib.closing(sqlite3.connect(agg.dir / "store.db")) as database:
            sizes.append(database.execute("PRAGMA page_count").fetchone()[0])
    assert sizes[2] < 1.5 * sizes[0]


def test_expiry_that_is_killed_leaves_every_report_whole(agg):
    lines, rng = [one(f"hv{host}", at_s) for at_s in range(0, 7200, 20) for host in range(6)], random.Random(7)
    agg.load(lines)
    for _ in range(8):
        server = agg.serve("--keep-detail", "1ms", "--keep-minutes", "1ms")
        time.sleep(rng.uniform(0, 0.1))
        server.stop(signal.SIGKILL)
        for keys in "ev_name", "host", "vm":
            report = agg.json("report", *WINDOW, "--group-by", keys, "--time-quantum", "10s")
            assert report["total"]["sample"] == len(lines)
    expire(agg, "detail", "minutes")
    assert agg.json("report", *WINDOW, "--group-by", "vm")["total"]["sample"] == len(lines)


def test_more_samples_than_can_be_counted_do_not_stop_the_rolling_up(agg):
    agg.load([summary("mad", [cell("CPUID", "web", {1000: 2 ** 53})] * 2048, 3430, group="lab"), one("hv1", 3430)])
    expire(agg, "detail")
    assert agg.json("report", *WINDOW, "--host-group", "prod")["total"]["sample"] == 1


def test_a_rollup_may_not_go_before_its_detail(agg):
    refused = agg.run("serve", "--listen", "none", "--keep-detail", "30d", status=2)
    assert "--keep-minutes (7d) must be at least --keep-detail (30d)" in refused.stderr


def test_agents_carry_on_with_a_restored_backup(agg, spawn, tmp_path):
    def count(store):
        return store.json("report", "--host", "hv9")["total"]["sample"]
    agg.load(fleet())
    server = agg.serve()
    agent = Agent(spawn, tmp_path / "agents", "hv9", "--aggregator", agg.endpoint, "--key-file", agg.enroll("prod"))
    agent.start("--time-quantum", "100ms")
    wait_until(lambda: count(agg), "the agent's first summary")
    restored = Aggregator(tmp_path / "backups" / "monday", spawn)
    agg.run("backup", restored.dir)
    assert "is not empty" in agg.run("backup", restored.dir, status=1).stderr
    assert server.stop() == 0

    assert reports(restored) == reports(agg)
    assert (restored.dir / "server.key").stat().st_mode & 0o777 == 0o600
    saved, restored.endpoint = count(restored), agg.endpoint
    restored.serve()
    wait_until(lambda: count(restored) > saved > 0, "the agent to carry on")


def test_a_backup_that_does_not_fit_leaves_no_half_of_one(agg, tmp_path):
    agg.run("import", "-", input=made_up("2026-01-01T00:00:00Z", 6))
    agg.enroll("prod")
    with Disk(tmp_path / "disk", "512k") as disk:
        assert "the disk is full" in agg.run("backup", disk.path / "copy", status=1).stderr
        assert not list((disk.path / "copy").iterdir())
