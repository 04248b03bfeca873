"""[alert NAME] sections and what alerts say, through `alerts --backtest` on small, exact fleets."""
import csv
import io
import json
import urllib.parse

import pytest

from harness import AGG, BUILD, run
from samples import cell, summary

ODD = "<b>'a b*' $(x)\x1b[2J"


def minutes(host, cells_at, count=40, group="prod", **more):
    return [summary(host, cells_at(m), 60 * m, group, cpu="gen3") | {"length_ns": 60 * 10 ** 9} | more
            for m in range(count)]


def slows(host, factor, vm="db", exits=10 ** 6, **more):
    """MSR_WRITE of one VM slows at minute 30."""
    return minutes(host, lambda m: [
        cell("MSR_WRITE", vm, {int(1000 * (factor if m >= 30 else 1)): exits}), cell("CPUID", vm, {500: 1000}),
        cell("HLT", vm, {10 ** (8 if m >= 30 else 5): 100}), cell("MSR_WRITE", "calm", {1000: 10 ** 5})], **more)


def shown_by(agg, alert):
    line = f'"$0"/{alert["command"]} --format json'
    return json.loads(run("bash", "-c", line, BUILD).stdout)


@pytest.fixture
def backtest(agg):
    def judge(rules="", *argv, fields=None):
        alerts = agg.backtest(rules, *argv)
        return sorted(tuple(alert[key] for key in fields.split()) for alert in alerts) if fields else alerts
    return judge


def test_an_alert_gives_the_figures_and_a_command_that_shows_them(agg, backtest):
    agg.load(slows("hv1", 3, ODD) + slows("hv2", 1))
    [alert] = backtest()
    assert {key: alert[key] for key in ("kind", "onset", "start", "end", "host", "vm", "ev_name", "severity")} == {
        "kind": "latency", "onset": "2026-01-01T00:30:00Z", "start": "2026-01-01T00:33:00Z", "end": None,
        "host": "hv1", "vm": ODD, "ev_name": "MSR_WRITE", "severity": "critical"}
    assert [alert[key] for key in ("ratio", "mean_before_t", "mean_now_t", "excess_t")] == pytest.approx(
        [3, 1000, 3000, 2e9 / 60], rel=0.005)
    shown = shown_by(agg, alert)
    assert (shown["vms"], shown["coverage"]["since"]) == (1, alert["onset"])
    assert {(finding["host"], finding["vm"]) for finding in shown["findings"]} == {("hv1", ODD)}
    assert urllib.parse.parse_qs(alert["query"])["vm"] == [ODD.replace("*", "\\*").replace("[", "\\[")]
    table = agg.run("alerts", "--backtest").stdout
    assert "\x1b" not in table and "from 1.00us to 3.00us" in table
    assert next(csv.DictReader(io.StringIO(agg.run("alerts", "--backtest", "--format", "csv").stdout)))["id"] == \
        alert["id"]
    assert agg.run("alerts").stdout == "No alerts.\n"


def test_an_alert_tells_of_waiting_vcpus_and_of_a_kernel_that_times_exits_differently(agg, backtest):
    lines = slows("hv1", 3, vms=[{"vm": "db", "present_ns": 6 * 10 ** 10, "vcpu_ns": 6 * 10 ** 10,
                                  "watched_ns": 6 * 10 ** 10, "runq_ns": 9 * 10 ** 9}])
    agg.load(line | {"labels": {"isa": "vmx", "kernel": "5.4.0" if m < 30 else "6.1.0"}}
             for m, line in enumerate(lines))
    [alert] = backtest()
    for part in ("Changed with it: kernel from 5.4.0 to 6.1.0.", "place the kvm_exit tracepoint differently",
                 "waiting for a host CPU 15.0% of the time"):
        assert part in alert["description"]
    assert backtest("[alert x]\nlimit = percent_runq > 10%\nby = vm", fields="kind vm value") == [
        ("latency", "db", None), ("limit", "db", 15)]
    assert ("mean_t is 2.82us for exits of hv1, over the limit of 2us",) in backtest(
        "[alert x]\nlimit = mean_t > 2us", fields="summary")


def test_a_guest_that_does_little_but_exit_has_not_gone_quiet_when_its_exits_slow(agg, backtest):
    agg.load(minutes("hv1", lambda m: [cell("IO_INSTRUCTION", "vm", {10 ** 5: 590000} if m < 30 else
                                            {5 * 10 ** 5: 100000})]))
    assert backtest(fields="vm") == [("vm",)]


def test_the_window_is_warmed_from_what_came_before(agg, backtest):
    agg.load(slows("hv1", 3))
    assert backtest("", "--since", "2026-01-01T00:29:00Z", fields="start") == [("2026-01-01T00:33:00Z",)]
    assert backtest("", "--until", "2026-01-01T00:32:00Z") == []
    assert backtest("", "--host", "hv2") == []
    assert "no data in that window" in agg.run("alerts", "--backtest", "--since", "2026-01-02").stderr
    agg.run("alerts", "--backtest", "--since", "2026-01-02", "--until", "2026-01-01", status=2)
    # Years with no data are skipped, not stepped through.
    agg.load([summary("old", [cell("CPUID", "vm", {1: 1})], epoch_s=10 ** 9)])
    assert backtest("", "--since", "2001-01-01", fields="host") == [("hv1",)]


def test_a_backtest_says_which_rules_had_nothing_to_judge(agg, tmp_path):
    agg.load(slows("hv1", 3))
    path = tmp_path / "agg.conf"
    path.write_text("[alert typo]\nhost-group = prdo\n[alert runq]\nlimit = percent_runq > 5%\n"
                    "[alert fine]\nlimit = rate > 1\n")
    said = agg.run("alerts", "--backtest", "--config", path).stderr
    assert "rule typo judged no latency" in said and "rule runq judged nothing" in said
    assert said.count("warning") == 2
    assert "over 20m of history" in agg.run("alerts", "--backtest", "--until", "2026-01-01T00:10:00Z").stderr


def test_the_first_rule_that_selects_a_series_judges_it(agg, backtest):
    agg.load(slows("hv1", 3) + slows("hv2", 3, group="lab") + slows("hv3", 1.3, "gold", group="shop"))
    seen = "rule host severity"
    assert backtest(fields=seen) == [("default", "hv1", "critical"), ("default", "hv2", "critical")]
    assert backtest("[alert default]\nseverity = low\n[alert lab]\nhost-group = lab\nlatency = off\n"
                    "[alert gold]\nvm = gold\nratio = 1.2\n[alert Other]\nlabel = cpu=gen4\nratio = 9\n",
                    fields=seen) == [("default", "hv1", "low"), ("gold", "hv3", "critical")]
    assert backtest("[alert lax]\nev-name = MSR_*\nratio = 4\n") == []
    assert backtest("[alert too]\noverrides = no\nratio = 2\n", "--host", "hv1", fields="rule") == [
        ("default",), ("too",)]
    assert backtest("[alert default]\nexcess = 40ms\n") == []
    assert backtest("[alert default]\nwarm-up = 40m\n") == []
    assert backtest("[alert default]\nfor = 8m\nhost = hv1\n", fields="start") == [("2026-01-01T00:38:00Z",)]
    assert backtest("[alert halts]\nev-name = HLT\nhost = hv3\n", "--host", "hv3", fields="ev_name") == [("HLT",)]


def test_a_host_is_judged_by_vmexit_or_failing_that_by_what_it_measures(agg, backtest):
    def measuring(host, *events):
        def cells_at(m):
            exits = cell("IO_INSTRUCTION", "db", {3000 if m >= 30 else 1000: 10 ** 6})
            in_vmm = {key: value for key, value in exits.items() if key != "isa"} | {
                "event": "userspace", "code": 2, "ev_name": "KVM_EXIT_IO"}
            return [part for part in (exits, in_vmm) if part["event"] in events]
        return minutes(host, cells_at, events=events)

    agg.load(measuring("both", "vmexit", "userspace") + measuring("vmm", "userspace"))
    seen = "host rule event"
    assert backtest(fields=seen) == [("both", "default", "vmexit"), ("vmm", "default", "userspace")]
    assert shown_by(agg, *backtest("", "--host", "vmm"))["rows"][-1]["mean_t"] == 3000
    assert backtest("[alert x]\nhost = vmm\nlatency = off\n", fields="host") == [("both",)]
    assert backtest("[alert x]\nevent = userspace\nhost = vmm\n", fields=seen) == [
        ("both", "default", "vmexit"), ("vmm", "x", "userspace")]
    assert backtest("[alert default]\nevent = vmexit\n", fields="host") == [("both",)]


@pytest.mark.parametrize("rule, expected", [
    ("limit = mean_t > 2us", [("hv1", None, None)]),
    ("limit = P99_t>2\u00a0us\nby = vm, ev_name", [("hv1", "db", "MSR_WRITE")]),
    ("limit = rate > 30000\nby = host_group", [(None, None, None)]),
    ("limit = rate < 2000\nby = vm\nhost = hv2", [("hv2", "calm", None)]),
    ("limit = max_t > 1ms", []),
    ("limit = max_t > 1ms\nev-name = HLT\nhost = hv2", [("hv2", None, None)]),
    ("limit = percent_runq > 5%", []),
])
def test_a_limit_on_a_column(agg, backtest, rule, expected):
    agg.load(slows("hv1", 3) + slows("hv2", 1))
    alerts = backtest(f"[alert default]\nlatency = off\n[alert x]\n{rule}\n")
    assert [(alert["host"], alert["vm"], alert["ev_name"]) for alert in alerts] == expected
    for alert in alerts:
        assert shown_by(agg, alert)["vms"] == (1 if alert["vm"] else 2 if alert["host"] else 4)


def test_a_limit_does_not_flap_and_many_hosts_are_one_alert(agg, backtest):
    def wavering(m):
        return [cell("CPUID", "vm", {1000 if m >= 30 else 1950 if m % 10 > 3 else 2050: 1000})]
    agg.load([line for host in "abcd" for line in minutes(host, wavering)])
    assert backtest("[alert x]\nlimit = mean_t > 2us\n", fields="host hosts start end outcome") == [
        (None, 4, "2026-01-01T00:03:00Z", "2026-01-01T00:35:00Z", "recovered")]


def test_a_host_that_keeps_losing_events_is_lossy(agg, backtest):
    blip = slows("hv3", 1)
    blip[5]["lost_events"] = 10 ** 6
    agg.load(slows("hv1", 1, lost_events=50000) + slows("hv2", 1, lost_events=10) + blip)
    assert backtest(fields="kind host severity") == [("lossy", "hv1", "warning")]
    assert backtest("[alert x]\nhost = hv1\nlossy = off\n") == []


@pytest.mark.parametrize("text, line, message", [
    ("[alert]", 1, "needs a name"),
    ("[alert a]\n[alert A]", 2, "line 1 has a rule named"),
    ("[alert a]\nratoi = 2", 2, "the nearest is 'ratio'"),
    ("[alert a]\nratio = 0.5", 2, "above 1"),
    ("[alert a]\nratio = 1,5", 2, "such as 1.5"),
    ("[alert a]\nfor = 3", 2, "needs a unit"),
    ("[alert a]\nstep = 7m", 2, "divide an hour"),
    ("[alert a]\nsince = 1h", 2, "cannot select by since"),
    ("[alert a]\nlimit = p99_t", 2, "COLUMN > VALUE"),
    ("[alert a]\nlimit = p99_t >= 1ms", 2, "COLUMN > VALUE"),
    ("[alert a]\nlimit = host > 1", 2, "unknown column"),
    ("[alert a]\nlimit = p99_t > 5", 2, "needs a unit"),
    ("[alert a]\nlimit = rate > 1\nlimit = rate > 2", 3, "another section"),
    ("\n[alert a]\nbaseline = 5m\nwarm-up = 10m", 2, "no shorter than"),
    ("[alert a]\nstep = 1s\nbaseline = 7d", 1, "over the limit"),
    ("[alert a]\nby = vm", 1, "only applies to limits"),
])
def test_a_bad_rule_is_refused_with_its_line(agg, tmp_path, text, line, message):
    path = tmp_path / "agg.conf"
    path.write_text(text)
    said = run(AGG, "alerts", "--backtest", "--data-dir", agg.dir, "--config", path, status=2).stderr
    assert f"{path}:{line}: " in said and message in said
