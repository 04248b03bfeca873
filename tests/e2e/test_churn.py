"""Short-lived VMs: rollups in pieces, their export, and the memory of queries."""
import concurrent.futures
import json
import time

import pytest

from churn import SAMPLES_OF_VM, Farm, peak_mb, vm_name
from delivery import BACKLOG, SECOND, STORED, Client, request
from harness import Aggregator, wait_until
from samples import summary
from web import Site

DAY_S = 86400


def fill(agg, minutes, hosts=1, days_ago=1):
    server = agg.serve()
    farm = Farm(agg, (int(time.time()) // DAY_S - days_ago) * DAY_S, hosts)
    for _ in range(minutes):
        farm.send_minute()
    assert server.stop() == 0
    agg.load([])  # which rolls up at once
    return farm


def total(store, farm, *options):
    return store.json("report", *farm.window(), "--limit", 1, *options)["total"]["sample"]


def test_hours_of_short_lived_vms_are_exported_in_pieces_that_count_once(agg, spawn, tmp_path):
    farm = fill(agg, 14, days_ago=9)
    server = agg.serve()
    minute = "--since", f"@{farm.start_s}", "--until", f"@{farm.start_s + 60}", "--vm", vm_name(0, 0, 0)
    wait_until(lambda: "widened" in " ".join(agg.json("report", *minute)["notes"]), "the minutes to expire")
    assert server.stop() == 0
    lines = agg.run("export").stdout.splitlines(keepends=True)
    pieces = [json.loads(line) for line in lines]
    assert [(piece["rollup"], piece["sequence"]) for piece in pieces] == [("hour", n) for n in range(len(lines))]
    assert len(lines) > 2 and max(len(piece["cells"]) for piece in pieces) < 50000

    copy = Aggregator(tmp_path / "copy", spawn)
    # An import that was cut short goes on, and neither store takes any piece twice.
    for store, count in (copy, 2), (copy, None), (copy, None), (agg, None):
        store.run("import", "-", input="".join(lines[:count]))
    for store in agg, copy:
        assert [total(store, farm, "--group-by", keys) for keys in ("ev_name", "host", "vm")] == [farm.samples()] * 3
        assert total(store, farm, "--vm", vm_name(0, 9, 499)) == total(store, farm, "--vm", vm_name(0, 0, 0)) \
            == SAMPLES_OF_VM
    assert copy.json("report", *farm.window())["coverage"]["hosts_reporting"] == 1


def test_hosts_that_are_gone_can_be_forgotten_by_a_pattern(agg):
    agg.load(summary(host, []) for host in ("ip-1", "ip-2", "hv1", "hv*"))
    agg.run("hosts", "--forget", "ip-*", "--forget", "hv*")
    assert [row["host"] for row in agg.json("hosts")["hosts"]] == ["hv1"]
    assert "no host is called ip-*" in agg.run("hosts", "--forget", "ip-*", status=1).stderr


def diff_path(farm):
    middle = farm.start_s + 30 * farm.minutes
    return f"/api/v1/diff?since=@{farm.start_s}&until=@{middle}&vs&since=@{middle}&until=@{farm.start_s + 3600}"


@pytest.mark.plain
def test_queries_share_their_memory_and_are_refused_past_it(agg):
    farm = fill(agg, 20, hosts=4)
    window = f"since=@{farm.start_s}&until=@{farm.start_s + DAY_S}"
    large = [diff_path(farm), f"/api/v1/report?{window}&group-by=vm,ev_name", f"/api/v1/report.pb?{window}&group-by=vm"]
    site = Site(agg, "--query-memory", "16M")
    for path in large:
        answer = site.get(path)
        assert answer.status == 422 and b"--query-memory of 16 MiB; select fewer" in answer.body
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda path: site.get(path).status,
                                 (large + [f"/api/v1/report?{window}&group-by=host"]) * 6))
    assert set(statuses[3::4]) == {200} and statuses.count(422) + statuses.count(503) == 18
    assert peak_mb(agg.server) < 200
    # What the refused ones had claimed has been given back.
    assert site.get(f"/api/v1/report?{window}&group-by=vm&host=ci0&limit=1&fields=vm,sample").status == 200


def largest_summary(sequence, start_s, cells, is_wide):
    """Each cell has a reason of its own. A wide one has a sample in the first bucket and in the 481st."""
    longest_ns, bits = (2 ** 62, b"\1" + bytes(59) + b"\1") if is_wide else (0, b"\1")
    return request(
        sequence=sequence, kind=BACKLOG, start_ns=start_s * SECOND, events=4, reason_event=[2] * cells,
        reason_isa=[0] * cells, reason_code=range(sequence * cells, (sequence + 1) * cells),
        reason_name=[b"r"] * cells, cell_reason=range(cells), cell_vm=[0] * cells, cell_count=[2] * cells,
        cell_total_ns=[longest_ns] * cells, cell_min_ns=[0] * cells, cell_max_ns=[longest_ns] * cells,
        cell_m2=[0] * cells, bucket_bits=bits * cells, bucket_counts=[1, 1] * cells if is_wide else [2] * cells)


@pytest.mark.plain
@pytest.mark.long
@pytest.mark.parametrize("cells, is_wide", [(150_000, True), (500_000, False)])
def test_the_largest_summaries_are_stored_and_rolled_up_within_bounds(agg, cells, is_wide):
    site, start_s = Site(agg, "--keep-detail", "1ms"), int(time.time()) // 60 * 60 - 120
    window = "--event", "mmio", "--since", f"@{start_s}", "--until", f"@{start_s + 30}", "--group-by", "vm"
    with Client(agg.local_endpoint) as client:
        for sequence in 1, 2:
            assert client.ask(largest_summary(sequence, start_s + sequence, cells, is_wide)).verdict == STORED
    assert site.get(f"/api/v1/report?event=mmio&since=@{start_s}&group-by=vm,ev_name").status == 422
    wait_until(lambda: "widened" in " ".join(agg.json("report", *window)["notes"]), "the minute to be rolled up")
    for keys in "vm", "host", "class":
        assert agg.json("report", *window[:-1], keys)["total"]["sample"] == 4 * cells
    assert peak_mb(agg.server) < 800
