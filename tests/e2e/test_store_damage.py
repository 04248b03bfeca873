"""A store in a folder that is damaged, full, or served twice: it goes on, and says what it lacks."""
import json
import os
import re
import time
import urllib.error

import pytest

from delivery import Disk
from harness import BUILD, DIRECT, FOR_EVER, Aggregator, free_port, run, wait_until
from samples import WINDOW, cell, summary
from store_file import flip_block, query
from store_suite import exported
from web import Site

RAW, MINUTES, GROUP_QUANTA = 0, 1, 8
TWO_MINUTES = ("--since", "2026-01-01T00:00:00Z", "--until", "2026-01-01T00:02:00Z")


def one(host, at_s, **more):
    return summary(host, [cell("CPUID", "web", {1000: 1})], at_s, **more)


def health(port):
    try:
        answer = DIRECT.open(f"http://127.0.0.1:{port}/healthz", timeout=10)
    except urllib.error.HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read().decode().split(":")[0].strip()


def by_vm(agg, *options):
    report = agg.json("report", *(options or WINDOW), "--group-by", "vm")
    return (report["total"]["sample"], report["coverage"]["missing_quanta"],
            any("damaged" in note for note in report["notes"]))


def load_fleet(agg, hosts, vms, quanta):
    agg.run("import", "-", input=run(BUILD / "tests" / "fleet_load", "print", "--hosts", hosts, "--vms", vms,
                                     "--quanta", quanta, "--start", TWO_MINUTES[1]).stdout)


@pytest.fixture
def damaged(agg):
    """Two hosts for two minutes; hv1's first minute is damaged. Reports of whole hours do not read it."""
    agg.load(one(host, at_s) for host in ("hv1", "hv2") for at_s in range(0, 120, 10))
    assert "The store is sound" in agg.run("verify").stdout
    flip_block(agg, MINUTES, "hv1")
    return agg


def test_a_damaged_block_is_a_gap_in_the_reports_that_read_it(damaged):
    assert by_vm(damaged, *TWO_MINUTES) == (18, 6, True)
    assert by_vm(damaged, *TWO_MINUTES, "--host", "hv2") == (12, 0, False)
    assert by_vm(damaged) == (24, 0, False)
    only_it = (*TWO_MINUTES[:3], "2026-01-01T00:01:00Z", "--host", "hv1", "--group-by", "vm")
    assert "nothing is left to report" in damaged.run("report", *only_it, status=1).stderr


@pytest.mark.parametrize("command", [("explain",), ("vms",), ("labels",), ("alerts", "--backtest"),
                                     ("diff", "--host", "hv2", "--vs", "--host", "hv1")], ids=lambda words: words[0])
def test_every_command_that_reads_a_damaged_block_says_so_once(damaged, command):
    shown = damaged.run(command[0], *TWO_MINUTES, *command[1:])
    said = " ".join((shown.stdout + shown.stderr).split())
    assert len(re.findall("store is damaged, and [a-z ]+ hv1 from 2026-01-01", said)) == 1


def test_only_damage_to_the_selected_hosts_is_told(damaged):
    damaged.run("verify", "--repair")
    for command in "explain", "vms", "labels":
        for host, is_told in ("hv1", True), ("hv2", False):
            shown = damaged.run(command, *TWO_MINUTES, "--host", host)
            assert ("damaged" in shown.stdout + shown.stderr) == is_told, (command, host)


def test_a_gate_does_not_pass_while_data_of_b_is_damaged(agg):
    load_fleet(agg, hosts=21, vms=3, quanta=24)
    later = "--since", TWO_MINUTES[3], "--until", "2026-01-01T00:04:00Z"
    hosts = [row["host"] for row in agg.json("report", *TWO_MINUTES, "--group-by", "host")["rows"]]

    def gate(*selection, status):
        return agg.json("diff", *later, *selection, "--vs", *TWO_MINUTES, "--fail-above", "50%", status=status)
    gate(status=0)
    flip_block(agg, MINUTES, hosts[0])
    assert gate(status=4)["doubts"] == ["B lacks data that is damaged in the store"]
    gate("--host", f"!{hosts[0]}", status=0)


def test_the_heat_map_says_that_it_has_read_a_damaged_block(damaged):
    heat = Site(damaged, *FOR_EVER).api("heat", {"since": TWO_MINUTES[1], "until": TWO_MINUTES[3]})
    assert any(note.startswith("The store is damaged, and this leaves out hv1") for note in heat["notes"])


def test_a_list_of_slow_exits_says_that_some_are_damaged(agg):
    slow = {"vm": "web", "vcpu": 0, "isa": "vmx", "code": 10, "ev_name": "CPUID", "time": 10 ** 7,
            "end_offset_ns": 10 ** 9}
    agg.load([summary("hv1", [cell("CPUID", "web", {10 ** 7: 1})]) | {"slow_exits": [slow]}])
    query(agg, "UPDATE slow_samples SET data = zeroblob(length(data))")
    listed = agg.json("report", *TWO_MINUTES, "--slower-than", "1ms")
    assert not listed["rows"] and any("damaged" in note for note in listed["notes"])


def test_damage_to_the_totals_of_vms_loses_nothing(agg):
    """The histograms of totals come last in a pack."""
    load_fleet(agg, hosts=2, vms=20, quanta=6)
    report = ("report", *TWO_MINUTES, "--group-by", "vm", "--fields", "+p99_t")
    before = agg.json(*report)
    for pack, data in query(agg, "SELECT id, data FROM packs WHERE level = ?", MINUTES):
        query(agg, "UPDATE packs SET data = ? WHERE id = ?", data[:-9] + bytes([data[-9] ^ 4]) + data[-8:], pack)
    assert agg.json(*report) == before and len(before["rows"]) == 40


def test_a_long_scan_gives_the_same_on_one_cpu_as_on_two_and_notes_damage_on_its_way(agg):
    load_fleet(agg, hosts=200, vms=3, quanta=3)
    quanta = (*TWO_MINUTES[:3], "2026-01-01T00:00:30Z")
    lost = sum(agg.json("report", *TWO_MINUTES[:3], "2026-01-01T00:00:10Z", "--host", host, "--group-by", "vm")
               ["total"]["sample"] for host in ("hv00030", "hv00031", "hv00049"))
    whole = by_vm(agg, *quanta)[0]
    for host in "hv00030", "hv00031", "hv00049":
        flip_block(agg, RAW, host)
    assert by_vm(agg, *quanta) == (whole - lost, 3, True)
    one_cpu = {min(os.sched_getaffinity(0))}
    for command in ("report", "--group-by", "vm,ev_name", "--format", "json"), ("export",):
        alone = agg.run(*command, *quanta, preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
        assert agg.run(*command, *quanta).stdout == alone.stdout


def test_verify_names_the_piece_and_a_repair_accepts_its_loss(damaged):
    found = damaged.run("verify", status=1)
    assert "damaged: hv1 from 2026-01-01" in found.stdout and "--repair" in found.stderr
    damaged.run("verify", "--repair")
    assert "a gap for 1 that damage took" in damaged.run("verify").stdout
    assert by_vm(damaged, *TWO_MINUTES) == (18, 6, True)


def test_a_salvage_keeps_the_keys_and_all_that_is_sound(damaged, spawn, tmp_path):
    damaged.enroll("prod")
    before, saved = (damaged.dir / "store.db").read_bytes(), Aggregator(tmp_path / "saved", spawn)
    damaged.run("verify", "--salvage", saved.dir)
    assert (damaged.dir / "store.db").read_bytes() == before
    saved.run("verify")
    assert by_vm(saved, *TWO_MINUTES) == (18, 6, True) and by_vm(saved) == (24, 0, False)
    assert saved.json("keys") == damaged.json("keys")
    assert (saved.dir / "server.key").read_bytes() == (damaged.dir / "server.key").read_bytes()
    assert query(saved, "SELECT id FROM store") == query(damaged, "SELECT id FROM store")


def test_a_salvage_goes_on_past_pages_that_are_wiped(agg, spawn, tmp_path):
    agg.load(one(f"hv{host}", at_s) for at_s in range(0, 3600, 10) for host in range(30))
    pages = [page for page, in query(agg, "SELECT pageno FROM dbstat WHERE name = 'parts' AND pagetype = 'leaf'")]
    with open(agg.dir / "store.db", "r+b") as file:
        for page in pages[2], pages[9]:
            os.pwrite(file.fileno(), bytes(16384), (page - 1) * 16384)
    saved, quanta = Aggregator(tmp_path / "saved", spawn), (*WINDOW, "--time-quantum", "450s")
    agg.run("report", *quanta, "--group-by", "vm", status=1)
    agg.run("verify", "--salvage", saved.dir)
    agg.run("verify", "--repair")
    for store in saved, agg:
        samples, missing, told = by_vm(store, *quanta)
        assert told and samples + missing == 360 * 30 and 0 < missing < 1500


def test_a_backup_of_damage_is_not_called_complete(damaged, tmp_path):
    refused = damaged.run("backup", tmp_path / "copy", status=1)
    assert "is damaged" in refused.stderr and "complete" not in refused.stderr
    damaged.run("verify", "--repair")
    assert "lacks 1 piece" in damaged.run("backup", tmp_path / "later").stderr


def send(agg, start_s, *options):
    run(BUILD / "tests" / "fleet_load", "send", "--aggregator", agg.endpoint, "--key-file", agg.enroll("prod"),
        "--connections", 1, "--start", f"@{start_s}", *options)


def test_rollups_expiry_and_export_go_on_around_a_piece_that_is_set_aside(agg, spawn, tmp_path):
    start_s, port = int(time.time()) // 60 * 60 - 600, free_port()
    window = ("--since", f"@{start_s}", "--until", f"@{start_s + 60}")
    server = agg.serve()
    send(agg, start_s, "--hosts", 2, "--vms", 1, "--quanta", 5)
    assert server.stop() == 0
    flip_block(agg, RAW, "hv00000")
    flip_block(agg, GROUP_QUANTA)
    lacking = by_vm(agg, *window)
    server = agg.serve("--keep-detail", "1ms", "--http", port)
    send(agg, start_s, "--hosts", 3, "--vms", 1, "--quanta", 1)
    assert "setting aside hv00000 at" in agg.run("import", "-", input="").stderr + server.log()
    wait_until(lambda: not query(agg, "SELECT 1 FROM parts WHERE level = ?", RAW), "the detail to expire")
    wait_until(lambda: health(port) == (200, "degraded"), "/healthz to tell")
    assert lacking[2] and by_vm(agg, *window, "--host", "hv00000,hv00001")[2]
    assert "group prod" in " ".join(agg.json("report", *window)["notes"])
    assert not by_vm(agg, *window, "--host", "hv00001")[2]

    export, copy = agg.run("export"), Aggregator(tmp_path / "copy", spawn)
    assert "the export leaves out hv00000" in export.stderr
    copy.run("import", "-", input=export.stdout)
    assert by_vm(copy, *window)[0] == by_vm(agg, *window)[0]
    agg.run("verify", "--repair")
    wait_until(lambda: health(port) == (200, "ok"), "/healthz to recover")


@pytest.mark.long
def test_of_1500_flipped_bits_none_gives_a_wrong_report_without_a_note():
    run(BUILD / "tests" / "test_store_damage", env={**os.environ, "KVMSTAT_FLIPS": "1500"}, timeout=900)


def test_a_lower_cap_frees_a_full_disk(tmp_path, spawn):
    with Disk(tmp_path / "disk", "40m") as disk:
        agg, port = Aggregator(disk.path / "data", spawn), free_port()
        agg.run("import", "-", input=run(BUILD / "tests" / "fleet_load", "print", "--hosts", 10, "--quanta", 60,
                                         "--plain", "--start", "2026-01-01T00:00:00Z").stdout)
        before, server = by_vm(agg), agg.serve("--max-disk", "1G", "--http", port)
        wait_until((agg.dir / "reserve").exists, "the reserve")
        assert server.stop() == 0
        disk.fill()
        assert "the disk is full" in agg.run("import", "-", input=json.dumps(one("new", 0)), status=1).stderr
        agg.serve("--max-disk", "4M", "--http", port)
        wait_until(lambda: (agg.dir / "store.db").stat().st_size <= 4 << 20, "the file to shrink")
        wait_until(lambda: health(port) == (200, "ok"), "/healthz to recover")
        assert by_vm(agg)[0] == before[0]
        agg.load([one("new", 0)])
        agg.run("verify")


def test_a_second_serve_is_refused_and_changes_nothing(agg):
    agg.load([one("hv1", 0)])
    agg.serve()
    second = agg.run("serve", "--listen", "none", "--keep-detail", "1ms", status=1)
    assert "another `serve` is running" in second.stderr
    assert "rollup" not in exported(agg)[0]
    agg.server.child.kill()
    agg.server.child.wait()
    agg.serve()
