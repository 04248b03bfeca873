"""`kvmstat-agent replay` to a real aggregator."""
import datetime
import struct
import time

import pytest

from corpus import FIELDS, FOLDER, KINDS, assert_right
from forge import PerfData, exit_of
from harness import AGENT, run

INTEL = FOLDER / "intel-6.1.dat"


def rfc3339(seconds):
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.fixture
def start():
    """A whole minute, some minutes ago."""
    return int(time.time()) // 60 * 60 - 300


@pytest.fixture
def replay(agg):
    agg.serve()
    key = agg.enroll("prod")
    return lambda *argv, **more: run(AGENT, "replay", "--aggregator", agg.endpoint, "--key-file", key, *argv, **more)


@pytest.mark.parametrize("name", ["amd-6.1.dat", "intel-6.1.dat", "arm64-6.1.dat"])
def test_three_hosts_at_three_quanta_each_give_the_known_answer(name, agg, replay, start):
    quanta = "100ms", "1s", "1m"
    for quantum in quanta:
        replay(FOLDER / name, "--host", f"hv-{quantum}", "--time-quantum", quantum, "--start", rfc3339(start + 50))
    for quantum in quanta:
        for kind in KINDS:
            result = agg.json("report", "--host-group", "prod", "--host", f"hv-{quantum}", "--event", kind, *FIELDS)
            assert_right(result["rows"], name, kind)
    assert agg.json("report")["coverage"]["hosts_reporting"] == 3


def test_the_same_replay_counts_once_in_any_file_format(agg, replay, start):
    for name in "intel-6.1.dat", "intel-6.1.dat", "intel-6.1-zlib.dat":
        replay(FOLDER / name, "--host", "hv", "--start", rfc3339(start))
    assert agg.json("report")["total"]["sample"] == 6627
    replay("-", "--host", "hv", "--start", rfc3339(start + 5), input=INTEL.read_bytes(), text=False)
    assert agg.json("report")["total"]["sample"] == 2 * 6627


def test_without_a_wall_clock_it_ends_now_and_says_so(agg, replay):
    said = replay(INTEL, "--host", "hv", "--per-vcpu", "--vm-name", "149=web", "--vm-name", "150=web").stderr
    assert "no wall clock, so it ends now" in said
    replay(INTEL, "--host", "hv", "--per-vcpu", "--start", said.split("--start ")[1].split()[0])
    keys = "vm", "vcpu", "label:kernel", "label:isa", "label:engine"
    rows = agg.json("report", "--group-by", ",".join(keys))["rows"]
    assert [[row[key] for key in keys] + [row["sample"]] for row in rows] == [
        ["web", 0, "6.1.0-60-amd64", "vmx", "trace-cmd", 3016], ["web", 1, "6.1.0-60-amd64", "vmx", "trace-cmd", 3011]]


def test_a_wall_clock_is_used_and_quiet_quanta_are_sent(agg, replay, start, tmp_path):
    perf = PerfData(features={29: struct.pack("<IIQQ", 1, 1, start * 10**9, 0)})
    (tmp_path / "quiet").write_bytes(perf.file(exit_of(5, 2 * 10**9 + 7) + exit_of(6, 30 * 10**9)))
    assert "sent 29 summaries" in replay(tmp_path / "quiet", "--host", "hv").stderr
    result = agg.json("report", "--time-quantum", "1s", "--since", rfc3339(start + 2), "--until", rfc3339(start + 31))
    assert {row["quantum"]: row["time"] for row in result["rows"]} == {rfc3339(start + 2): 5, rfc3339(start + 30): 6}
    assert result["coverage"]["missing_quanta"] == 0
    assert [host["state"] for host in agg.json("hosts")["hosts"]] == ["history"]


def test_losses_reach_the_fleet_report(agg, replay, start):
    replay(FOLDER / "overrun.dat", "--host", "hv", "--start", rfc3339(start))
    assert agg.json("report")["coverage"]["lost_events"] == 24024


def test_a_broken_file_sends_what_it_has_and_fails(agg, replay, start, tmp_path):
    (tmp_path / "cut").write_bytes((FOLDER / "whole.dat").read_bytes()[:700000])
    failed = replay(tmp_path / "cut", "--host", "hv", "--start", rfc3339(start), status=1)
    assert "cut short at byte 700000" in failed.stderr
    assert agg.json("report")["total"]["sample"] > 40000
    (tmp_path / "long").write_bytes(PerfData().file(exit_of(5, 10) + exit_of(5, 10**17)))
    assert "give a longer --time-quantum" in replay(tmp_path / "long", status=1).stderr
