"""Times of day find their day, and a number whose unit was forgotten is refused, in every command."""
import json
import os
import re
import struct
import time

import pytest

from forge import PerfData, exit_of
from harness import AGENT, AGG, run, run_json
from samples import EPOCH_S, WINDOW, cell, summary
from web import Site, alerting_site

DAY_S = 86400


class Evening:
    """A zone in which it is now between 18:00 and 19:00, so that no test runs across its midnight."""

    def __init__(self):
        now_s = int(time.time())
        ahead_h = (18 - now_s % DAY_S // 3600 + 12) % 24 - 12
        self.midnight_s = now_s - now_s % 3600 - 18 * 3600
        self.environment = {**os.environ, "TZ": f"EVE{-ahead_h}"}
        self.weekday = time.strftime("%A", time.gmtime(self.midnight_s + ahead_h * 3600 - DAY_S))


@pytest.fixture
def evening(agg):
    """Each hour of yesterday and today has a summary, whose count is 2 to the power of the hour."""
    zone = Evening()
    agg.load([summary("a", [cell("CPUID", "v", {1000: 2 ** hour})], hour * 3600, epoch_s=zone.midnight_s - DAY_S)
              for hour in range(42)])
    return zone


@pytest.mark.parametrize("remote", [False, True], ids=["store", "server"])
def test_a_time_of_day_in_until_is_the_first_after_since(agg, evening, remote):
    server = ["--server", Site(agg).url] if remote else []

    def hours(since, until):
        count = agg.json("report", *server, "--since", since, "--until", until, env=evening.environment)["total"]
        return [hour for hour in range(42) if count["sample"] >> hour & 1]
    assert hours("yesterday 14:00", "15:00") == hours(f"{evening.weekday} 2pm", "3pm") == [14]
    assert hours("23:00", "01:00") == [23, 24]
    assert hours("14:00", "15:00") == [38]
    assert hours("1w", "yesterday 02:00") == [0, 1]
    # After --vs, the same --until follows the other --since.
    row, = agg.json("diff", *server, "--since", "yesterday 14:00", "--until", "15:00", "--vs", "--since", "14:00",
                    env=evening.environment)["rows"]
    assert row["rate_b"] / row["rate_a"] == pytest.approx(2 ** (38 - 14), rel=1e-3)


def test_export_reads_a_window_as_report_does(agg, evening):
    lines = agg.run("export", "--since", "yesterday 14:00", "--until", "15:00", env=evening.environment).stdout
    assert [json.loads(line)["cells"][0]["sample"] for line in lines.splitlines()] == [2 ** 14]


def test_alerts_read_a_window_as_report_does(agg):
    site, _ = alerting_site(agg)
    for server in [], ["--server", site.url]:
        for since, count in ("yesterday 14:00", 0), ("yesterday 23:30", 1):
            listed = agg.json("alerts", *server, "--since", since, "--until", "23:00", env=Evening().environment)
            assert len(listed["alerts"]) == count


def test_a_time_of_day_in_a_recording_is_on_the_recordings_day(tmp_path):
    """Exits of 1, 2, 4 and 8 ns, at 23:45, 23:55, 00:05 and 00:15 UTC around the start of 2026."""
    events = [event for step in range(4) for event in exit_of(2 ** step, (1 + 600 * step) * 10 ** 9)]
    path = tmp_path / "perf.data"
    path.write_bytes(PerfData(features={29: struct.pack("<IIQQ", 1, 1, (EPOCH_S - 901) * 10 ** 9, 0)}).file(events))
    for options, time_ns in [("--since 23:50 --until 00:10", 6), ("--since 00:00", 12), ("--until 23:50", 1),
                             ("--since 2025-12-31T23:50:00Z --until 00:00", 2), ("--since 25m --until 00:10", 6),
                             ("--since @0 --until 00:00", 3), ("--until thursday", 3)]:
        report = run_json(AGENT, "report", path, *options.split(), env={**os.environ, "TZ": "UTC"})
        assert report["total"]["time"] == time_ns, options
    assert "leave out" in run(AGENT, "report", path, "--since", "00:20Z", status=1).stderr
    path.write_bytes(PerfData().file(events))
    assert "no wall clock" in run(AGENT, "report", path, "--since", "23:50", status=2).stderr


def options_with_units():
    """Every option whose value is a duration or a size, as --help tells it."""
    for program in AGENT, AGG:
        for command in run(program, "help", "--complete", "").stdout.split():
            text = run(program, command, "--help").stdout
            for option in re.findall(r"^  (?:-\w, )?(--[\w-]+)\S*(?: --\S+)? (?:DURATION|SIZE|TIME)\b", text, re.M):
                yield program, command, option


def test_no_option_takes_a_small_number_without_its_unit():
    found = list(options_with_units())
    assert {"--for", "--max-disk", "--keep-detail", "--refresh", "--time-quantum"} <= {each[2] for each in found}
    for program, command, option in found:
        for number in "10", "500", "1.5":
            # --help keeps a command from starting if it does take the number.
            refusal = run(program, command, option, number, "--help", status=2).stderr
            assert f"{option}: '{number}' has no unit" in refusal and "write" in refusal


@pytest.mark.parametrize("line, says", [
    ("max-disk = 500", "as in 500M or 500G"), ("max-disk = 500K", "no store fits"),
    ("keep-detail = 12", "as in 12h or 12d"), ("keep-detail = 21600000", "has no unit"),
    ("keep-groups = 63072000000", "has no unit"), ("keep-hours = 6M", "months differ"),
    ("keep-hours = 6m", "must be at least"), ("http-timeout = 30000", "has no unit"),
    ("keep-detail = 0", "for good, write 100y"), ("keep-groups = 0d", "for good, write 100y"),
    ("keep-hours = -1", "for good, write 100y"),
])
def test_a_setting_that_cannot_be_meant_deletes_nothing(agg, tmp_path, line, says):
    agg.load([summary("a", [cell("CPUID", "v", {5: 1})])])
    (tmp_path / "agg.conf").write_text(line)
    assert says in agg.run("serve", "--listen", "none", "--config", tmp_path / "agg.conf", status=2).stderr
    assert agg.json("report", *WINDOW, "--vm", "v")["total"]["sample"] == 1


@pytest.mark.parametrize("program, argv", [
    (AGG, ["report", "--time-quantum", "10000000000"]), (AGENT, ["report", "--slower-than", "5000"]),
    (AGG, ["serve", "--keep-detail", "21600000000000", "--keep-groups", "2y", "--max-disk", "20000000000"]),
    (AGENT, ["run", "--spool-size", "256Mi"]), (AGENT, ["report", "--for", "10ns"]),
    (AGG, ["serve", "--keep-detail", "0h30m", "--keep-groups", "100y"]),
])
def test_a_number_that_can_mean_nanoseconds_or_bytes_is_taken(program, argv):
    assert run(program, *argv, "--help").stdout.startswith("Usage:")
