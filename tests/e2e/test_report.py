"""The columns, selections, groupings, orders and formats of a report."""
import csv
import io
import os

import pytest

from harness import Aggregator
from samples import WINDOW, cell, summary

HOSTILE = ["\x1b[2J\"x\"", "=cmd|' /C calc'!A0", "'; DROP TABLE hosts; --", "gpj.\u202eexe", "a[1]*"]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    agg = Aggregator(tmp_path_factory.mktemp("report") / "data", None)
    agg.load([
        summary("hv1", [cell("MSR_WRITE", "web", {800: 1, 900: 1, 1000: 1}, vm_id="w"),
                        cell("HLT", "web", {10 ** 6: 2}, vm_id="w"), cell("CPUID", "db", {500: 4})], kernel="6.1"),
        summary("hv2", [cell("MSR_WRITE", "db", {2000: 5})], kernel="6.12"),
        summary("hv1", [cell("CPUID", "db", {700: 4})], at_s=10, kernel="6.1"),
        summary("hv2", [cell("MSR_WRITE", "web", {3000: 1}, vm_id="w")], at_s=10, kernel="6.12"),
        summary("lab1", [cell("CPUID", name, {100: 1}) for name in HOSTILE], group="lab"),
    ])
    return agg


def rows(agg, fields, *argv, group="prod"):
    report = agg.json("report", *WINDOW, "--host-group", group, "--fields", fields, *argv)
    return [tuple(row.values()) for row in report["rows"]]


def test_the_default_report_has_the_documented_columns_and_totals(fleet):
    report = fleet.json("report", *WINDOW, "--host-group", "prod")
    assert report["rows"][1] == {"ev_name": "CPUID", "sample": 8, "percent_sample": 42.11, "time": 4800,
                                 "percent_time": 0.24, "max_t": 700, "min_t": 500, "mean_t": 600, "p99_t": 700}
    assert report["total"] == {"sample": 19, "time": 2020500}
    assert report["mean_exit_latency"] == pytest.approx(20500 / 17, abs=0.001)
    assert (report["coverage"]["hosts_known"], report["coverage"]["hosts_reporting"]) == (2, 2)


def test_the_other_columns(fleet):
    assert rows(fleet, "class,code,isa,stddev_t,rel_stderr,rate,hosts", "--host", "hv1", "--ev-name", "msr_*") == [
        ("msr", 32, "vmx", 100, 6.42, 0.15, 1)]


@pytest.mark.parametrize("key, fields, expected", [
    ("class", "class,sample", [("msr", 9), ("instruction", 8), ("idle", 2)]),
    ("host", "host,sample", [("hv1", 11), ("hv2", 6)]),
    ("vm", "host,vm,sample", [("hv1", "db", 8), ("hv2", "db", 5), ("hv1", "web", 3), ("hv2", "web", 1)]),
    ("vm_id", "vm_id,vm,sample", [(None, "db", 8), (None, "db", 5), ("w", "web", 4)]),
    ("label:kernel", "label:kernel,sample", [("6.1", 11), ("6.12", 6)]),
    ("quantum", "quantum,percent_sample", [("2026-01-01T00:00:00Z", 100), ("2026-01-01T00:00:10Z", 100)]),
])
def test_groupings_leave_idle_out_unless_they_show_it(fleet, key, fields, expected):
    assert rows(fleet, fields, "--group-by", key) == expected


def test_idle_comes_back_when_asked_for_and_its_absence_is_said(fleet):
    assert rows(fleet, "host,sample", "--group-by", "host", "--ev-name", "HLT") == [("hv1", 2)]
    assert "leaving out 2 idle exits" in fleet.run("report", *WINDOW, "--group-by", "host").stdout


@pytest.mark.parametrize("argv, samples", [
    (["--vm", "w"], 6), (["--vm", "d?"], 13), (["--label", "kernel=6.1"], 13), (["--no-idle"], 17),
    (["--label", "kernel=6.1", "--label", "kernel=*12"], 19), (["--label", "kernel=6.1", "--label", "a=b"], 0),
    (["--host", "hv2", "--host", "nowhere"], 6), (["--since", "2026-01-01T00:00:10Z"], 5),
])
def test_selections(fleet, argv, samples):
    assert sum(count for count, in rows(fleet, "sample", *argv)) == samples


def test_percentages_are_of_the_whole_whatever_the_limit_hides(fleet):
    assert rows(fleet, "ev_name,percent_sample", "--limit", "1", "-k", "mean_t:asc") == [("CPUID", 42.11)]
    assert rows(fleet, "ev_name", "--key", "ev_name:desc") == [("MSR_WRITE",), ("HLT",), ("CPUID",)]


def test_sorting_compares_exact_values(agg):
    big = 2 ** 62
    agg.load([
        summary("a", [cell("CPUID", "v", {1: 100}), cell("MSR_WRITE", "v", {200: 1}), cell("HLT", "v", {99700: 1})]),
        *(summary("b", [cell("CPUID", "v", {big: 1}), cell("MSR_WRITE", "v", {big + (i == 0): 1}),
                        cell("HLT", "v", {big // 8: 1})], at_s=10 * i, group="big") for i in range(5)),
    ])
    assert rows(agg, "percent_time", "--sort", "percent_time") == [(99.7,), (0.2,), (0.1,)]
    for key in ("time", "percent_time", "mean_t"):
        assert rows(agg, "ev_name,time", "--sort", key, group="big") == [
            ("MSR_WRITE", 5 * big + 1), ("CPUID", 5 * big), ("HLT", 5 * big // 8)]


def test_the_table_fits_100_columns_and_names_the_zone(fleet):
    for argv in ([], ["--group-by", "vm"], ["--histogram"]):
        text = fleet.run("report", *WINDOW, "--host-group", "prod", *argv, env={**os.environ, "TZ": "CET-1"}).stdout
        assert max(map(len, text.splitlines())) <= 100
        assert "2026-01-01 01:00:00 CET" in text and "2 of 2 hosts reporting" in text


def test_ns_prints_whole_nanoseconds_under_wide_headers(fleet):
    lines = fleet.run("report", *WINDOW, "--host", "hv2", "--ns", "-F", "ev_name,time,mean_t").stdout.splitlines()
    assert lines[:2] == [f"{'Event name':40}  {'Time (ns)':>12}  Mean Time (ns)",
                         f"{'MSR_WRITE':40}  {13000:12}  {2167:14}"]


def test_a_histogram_accounts_for_every_sample(fleet):
    argv = ("report", *WINDOW, "--ev-name", "MSR_WRITE", "--histogram")
    bars = [line.split() for line in fleet.run(*argv).stdout.splitlines() if " - " in line]
    assert (bars[0][0], bars[-1][2], sum(int(bar[3]) for bar in bars)) == ("800ns", "3.00us", 9)
    assert fleet.json(*argv)["rows"][0]["histogram"] == [[768, 1], [896, 1], [960, 1], [1920, 5], [2816, 1]]


def test_tenants_names_stay_text(fleet):
    argv = ("report", *WINDOW, "--host-group", "lab", "--group-by", "vm")
    assert sorted(row["vm"] for row in fleet.json(*argv)["rows"]) == sorted(HOSTILE)
    for form in ("table", "json", "csv"):
        assert not {"\x1b", "\u202e"} & set(fleet.run(*argv, "--format", form).stdout)
    names = [row["vm"] for row in csv.DictReader(io.StringIO(fleet.run(*argv, "--format", "csv").stdout))]
    assert "'=cmd|' /C calc'!A0" in names and '\\x1b[2J"x"' in names
    for name in HOSTILE:
        assert [row["vm"] for row in fleet.json(*argv, "--vm", name)["rows"]] == [name]


@pytest.mark.parametrize("argv, says", [
    (["--sort", "speed"], "mean_t, stddev_t"), (["--fields", "+p95_t"], "p90_t, p99_t"),
    (["--group-by", "sample"], "vm_id, vcpu, quantum, wait_kind, wait, label:KEY"),
    (["--fields", "host"], "add host to --group-by"),
    (["--time-quantum", "5 parsecs"], "ns, us, ms, s, m, h, d"), (["--time-quantum", "0"], "no time"),
    (["--format", "xml"], "table, json, csv"), (["--event", "exit"], "vmexit, ioport"),
    (["--since", "1h", "--until", "2h"], "must be before"), (["--label", "kernel"], "KEY=VALUE"),
])
def test_wrong_usage_gets_one_line_with_the_valid_choices(fleet, argv, says):
    done = fleet.run("report", *argv, status=2)
    assert says in done.stderr and done.stderr.count("\n") == 1 and not done.stdout


def test_an_empty_report_says_where_there_is_data(fleet):
    assert "2026-01-01" in fleet.run("report", env={**os.environ, "TZ": "UTC"}).stdout
    assert "matches the selection" in fleet.run("report", *WINDOW, "--ev-name", "nothing").stdout
