"""A restore brings the data back, and no key that was revoked since."""
import shutil

import pytest

from delivery import STORED, Client, read_key, request
from harness import Aggregator
from samples import WINDOW, cell, summary


def in_force(agg):
    return {row["key"] for row in agg.json("keys")["keys"] if not row["revoked"]}


@pytest.fixture
def keys(agg, tmp_path):
    """A backup is made with two keys. Then one is revoked, a third is enrolled, and more data arrives."""
    kept, revoked = agg.enroll("prod"), agg.enroll("prod")
    agg.load([summary("hv1", [cell("CPUID", "web", {900: 3})])])
    agg.run("backup", tmp_path / "backup")
    agg.run("revoke", read_key(revoked)["id"])
    agg.load([summary("hv1", [cell("CPUID", "web", {900: 5})], 10)])
    return {"kept": kept, "revoked": revoked, "later": agg.enroll("prod")}


def ids(keys, *names):
    return {read_key(keys[name])["id"] for name in names}


def test_restore_keeps_the_later_keys_and_what_it_replaces(agg, keys, tmp_path):
    agg.serve()
    assert "another `serve` is running" in agg.run("restore", tmp_path / "backup", status=1).stderr
    agg.server.stop()
    assert "was revoked after the backup, and stays so" in agg.run("restore", tmp_path / "backup").stderr
    assert in_force(agg) == ids(keys, "kept", "later") and agg.json("report", *WINDOW)["total"]["sample"] == 3
    (replaced,) = agg.dir.glob("replaced-*")
    assert Aggregator(replaced, None).json("report", *WINDOW)["total"]["sample"] == 8
    agg.serve()
    with Client(agg.endpoint, keys["later"]) as client:
        assert client.ask(request()).verdict == STORED


def test_a_server_key_that_was_replaced_since_stays(agg, keys, tmp_path):
    agg.run("revoke", *ids(keys, "kept", "later"))
    (agg.dir / "server.key").unlink()
    new = agg.enroll("prod")
    agg.run("restore", tmp_path / "backup")
    agg.serve()
    with Client(agg.endpoint, new) as client:
        assert client.ask(request()).verdict == STORED


def test_without_the_later_store_restore_lists_the_keys_in_force(agg, keys, tmp_path):
    shutil.rmtree(agg.dir)
    said = agg.run("restore", tmp_path / "backup").stderr
    assert all(f"run: kvmstat-agg revoke {key}" in said for key in ids(keys, "kept", "revoked"))
    agg.serve()
    with Client(agg.endpoint, keys["kept"]) as client:
        assert client.ask(request()).verdict == STORED


def test_a_damaged_backup_replaces_nothing(agg, keys, tmp_path):
    path = tmp_path / "backup" / "store.db"
    path.write_bytes(path.read_bytes().replace(b"CPUID", b"CPUIE"))
    assert "damaged" in agg.run("restore", tmp_path / "backup", status=1).stderr
    assert agg.json("report", *WINDOW)["total"]["sample"] == 8 and not list(agg.dir.glob("re*"))


def test_a_backup_that_is_served_where_it_lies_takes_the_later_keys_too(agg, keys, spawn, tmp_path):
    copy = Aggregator(tmp_path / "backup", spawn)
    copy.serve()
    assert in_force(copy) == ids(keys, "kept", "later")


def test_a_backup_that_was_put_in_place_by_hand_lists_its_keys_once(agg, keys, tmp_path):
    shutil.rmtree(agg.dir)
    (tmp_path / "backup").rename(agg.dir)
    assert agg.serve().log().count("is in force") == 2
    agg.server.stop()
    assert "is in force" not in agg.serve().log()
