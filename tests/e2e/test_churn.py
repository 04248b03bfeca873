"""Short-lived VMs: rollups in pieces, their export, and the memory of queries."""
import concurrent.futures
import json
import time

import pytest

from churn import SAMPLES_OF_VM, Farm, peak_mb, vm_name
from harness import Aggregator, wait_until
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
