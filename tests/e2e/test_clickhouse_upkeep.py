"""What would grow without end, or cannot be read, stays a small matter on ClickHouse."""
import json
import pathlib
import time
import uuid

import pytest

from clickhouse import assert_close, needs_server
from delivery import BACKLOG, LIVE, SECOND, STORED, Client, request
from harness import Aggregator, wait_until
from samples import EPOCH_S, WINDOW, between, cell, summary

DAY_S = 86400


@pytest.fixture
def store(cluster, tmp_path, spawn):
    """On one server, whose database `store.sql` speaks to."""
    server, database = cluster.servers[0], f"upkeep_{uuid.uuid4().hex}"
    own = Aggregator(tmp_path / "own", spawn, "--clickhouse", f"{server.url}/{database}")
    own.sql, own.database = lambda query: server.sql(query, database), database
    return own


def one(host, at_s):
    return summary(host, [cell("CPUID", "web", {900: 1})], at_s)


def by_host(store, *window):
    report = store.json("report", *(window or WINDOW), "--group-by", "host")
    return {row["host"]: row["sample"] for row in report["rows"]}, " ".join(report["notes"])


def spoil(store, host, buckets, counts):
    """Adds a cell with that histogram to the host's first summary."""
    place = "tier, detail, start_ns, host, profile, group_profile, run, sequence"
    store.sql(f"INSERT INTO data ({place}, position, kind, code, samples, buckets, counts) "
              f"SELECT {place}, 99, 'cell', 99, 1, {buckets}, {counts} FROM data WHERE tier = 'quantum' "
              f"AND kind = 'summary' AND host = '{host}' AND start_ns = {EPOCH_S * SECOND}")


def exported(store):
    done = store.run("export", status=None)
    return {(line["host"], line["start"][11:19]) for line in map(json.loads, done.stdout.splitlines())}, done.stderr


def test_a_row_that_makes_no_sense_is_left_out_and_told(store):
    store.load([one(host, at_s) for host in ("bad", "good") for at_s in (0, 10)])
    spoil(store, "bad", [9999], [1])
    samples, notes = by_host(store, *between(0, 20))
    assert samples == {"bad": 2, "good": 2} and "damaged" in notes and "bad" in notes
    lines, said = exported(store)
    assert lines == {("bad", "00:00:10"), ("good", "00:00:00"), ("good", "00:00:10")} and "bad" in said


def test_a_row_that_the_server_cannot_merge_stops_only_its_own_rollups(store):
    store.load([one(host, 0) for host in ("bad", "good")])
    spoil(store, "bad", [0], [1, 1])
    late = "".join(json.dumps(one(host, at_s)) + "\n" for host in ("bad", "good") for at_s in (1, 60, 3600))
    assert "cannot roll up the minute" in store.run("import", "-", input=late).stderr
    assert store.sql("SELECT count() FROM data FINAL WHERE tier = 'minute' AND detail = 'host' "
                     f"AND kind = 'summary' AND start_ns > {EPOCH_S * SECOND}") == "4"
    samples, notes = by_host(store, *between(0, 3660))
    assert samples["good"] == 4 and "damaged" in notes and "bad" in notes


@needs_server
def test_a_flipped_bit_on_the_servers_disk_spares_the_rest_of_an_export(store):
    store.load([one(host, at_s) for host in ("hv1", "hv2") for at_s in (0, 3600)])
    part = store.sql(f"SELECT path FROM system.parts WHERE database = '{store.database}' AND table = 'data' "
                     f"AND partition LIKE '(0,%{EPOCH_S // 3600},%'")
    column = pathlib.Path(part) / "time_ns.bin"
    column.write_bytes(column.read_bytes()[:-1] + bytes([column.read_bytes()[-1] ^ 1]))
    lines, said = exported(store)
    assert lines == {("hv1", "01:00:00"), ("hv2", "01:00:00")} and "hv1" in said and "hv2" in said
    verified = store.run("verify", status=None)
    assert verified.returncode and "hv1" in verified.stdout + verified.stderr


def churn(minutes, vms_a_minute):
    for minute in range(minutes):
        names = [f"vm-{minute}-{number}" for number in range(vms_a_minute)]
        cells = [cell(reason, name, {900 + minute: 1}) for name in names for reason in ("CPUID", "HLT", "MSR_WRITE")]
        yield summary("farm", cells, 60 * minute) | {"lost_events": 1, "vms": [
            {"vm": name, "labels": {"project": name[-1]}, "present_ns": 10 ** 9} for name in names]}


def test_a_rollup_of_many_vms_is_read_in_pieces(store, agg):
    for each in store, agg:
        each.load(churn(10, 1000))
    question = ("report", *WINDOW, "--vm", "!vm-0-1", "--group-by", "ev_name", "-F", "+vms")
    assert_close(store.json(*question), agg.json(*question))


@pytest.mark.long
def test_a_host_with_too_many_rows_for_one_block_is_rolled_up(store):
    store.load(churn(30, 9000))
    assert store.sql("SELECT DISTINCT sum(samples) FROM data FINAL WHERE kind = 'cell' AND detail IN ('vm', 'host') "
                     "GROUP BY tier, detail HAVING tier IN ('quantum', 'day')") == str(30 * 9000 * 3)
    assert store.sql("SELECT count() FROM data FINAL WHERE tier = 'day' AND detail = 'vm' AND kind = 'vm'") == "270000"


@pytest.mark.long
def test_hosts_spans_and_profiles_go_once_their_data_has(store):
    key, now_s = store.enroll("prod"), int(time.time())

    def message(host, sequence, start_s, kind=BACKLOG):
        return request(host, sequence=sequence, kind=kind, start_ns=start_s * SECOND, label_keys=[b"load"],
                       label_values=[f"{host} {sequence}".encode()])
    keep = ("--keep-detail", "1h", "--keep-minutes", "1h", "--keep-hours", "1d", "--keep-groups", "1d")
    store.serve(*keep)
    with Client(store.endpoint, key) as client:
        for host in "gone", "stays":
            for sequence in range(1, 6):
                assert client.ask(message(host, sequence, now_s - 400 * DAY_S + sequence)).verdict == STORED
        assert client.ask(message("stays", 6, now_s - 5, LIVE)).verdict == STORED
    wait_until(lambda: store.sql(f"SELECT count() FROM data WHERE start_ns < {(now_s - 300 * DAY_S) * SECOND}") == "0"
               or time.sleep(1), "the old data to expire", 400)
    store.server.stop()
    store.serve(*keep).wait_for_log("forgot 1 hosts, 9 stretches of coverage and 9 sets of labels")
    # The last span before the gap stays, so that the gap still counts. So does the profile of the group.
    wait_until(lambda: [store.sql(f"SELECT count() FROM {table} FINAL") for table in ("hosts", "spans", "profiles")]
               == ["1", "2", "3"], "the mutations")
    report = store.json("report", "--since", "1h", "--group-by", "label:load")
    assert [row["sample"] for row in report["rows"]] == [3] and report["coverage"]["missing_quanta"] > 3500
    with Client(store.endpoint, key) as client:
        assert client.ask(message("gone", 1, now_s - 3)).verdict == STORED
    assert store.json("report", "--since", "1h", "--label", "load=gone 1")["total"]["sample"] == 3
