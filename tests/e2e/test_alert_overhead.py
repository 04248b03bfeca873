"""The kind `overhead`, and what else the default rule learns over days, on small and exact fleets."""
import shlex

import pytest

from samples import cell, summary
from troubles import HEALTHY, MINUTE, accessing, exits, held_by, minute

FLOOD = accessing("ioport 0x608:PIN", "clock", 30)
WAITS = [{"measures": {"watched_ns": MINUTE, "runq_ns": MINUTE // 5}}]
WATCHED = [{"measures": {"watched_ns": MINUTE, "runq_ns": MINUTE // 1000}}]


@pytest.fixture
def backtest(agg):
    def judge(rules="", fields=None):
        alerts = sorted(agg.backtest(rules), key=lambda alert: alert["start"])
        return [tuple(alert[key] for key in fields.split()) for alert in alerts] if fields else alerts
    return judge


def host(name="hv05", minutes=45, **troubles):
    """Four VMs, of which those named get further pieces from a minute on."""
    return [minute(m, {vm: HEALTHY + WATCHED + (troubles[vm][1] if vm in troubles and m >= troubles[vm][0] else [])
                       for vm in "abcd"}, name) for m in range(minutes)]


def test_one_vms_flood_is_a_warning_with_its_cause(agg, backtest):
    agg.load(host(a=(30, FLOOD)))
    [alert] = backtest()
    assert [alert[key] for key in ("kind", "severity", "vm", "ev_name", "start", "column", "cause", "mean_now_t")] == [
        "overhead", "warning", "a", "IO_INSTRUCTION", "2026-01-01T00:33:00Z", "percent_overhead", "emulated_clock",
        None]
    assert [alert["value"], alert["excess_t"]] == pytest.approx([34, 0.3e9], rel=0.01)
    assert alert["summary"].startswith("VM a on hv05 spent 34.0% of the working time outside the guest")
    shown = agg.json(*shlex.split(alert["command"])[1:])
    assert shown["vms"] == 1 and shown["findings"][0]["cause"] == "emulated_clock"


@pytest.mark.parametrize("troubles, story", [
    ({"a": (30, FLOOD), "b": (30, FLOOD)}, [("warning", None, None)]),
    ({vm: (30, FLOOD) for vm in "abc"}, [("critical", None, None)]),
    ({"a": (30, FLOOD), "b": (36, FLOOD), "c": (36, FLOOD)}, [("warning", "a", "widened"), ("critical", None, None)]),
    ({"a": (30, WAITS)}, [("warning", "a", None)]),
    ({vm: (30, WAITS) for vm in "abc"}, [("critical", None, None)]),
    ({"a": (30, [exits("CPUID", 0.9)])}, []),
])
def test_many_vms_or_a_crowded_host_are_critical(agg, backtest, troubles, story):
    agg.load(host(**troubles))
    assert backtest(fields="severity vm outcome") == story
    assert set(backtest(fields="kind")) <= {("overhead",)}


def test_a_hosts_alert_ends_when_only_one_vm_is_left_in_it(agg, backtest):
    agg.load(host(**{vm: (30, FLOOD) for vm in "abc"})[:36] + host(minutes=50, a=(30, FLOOD))[36:])
    assert backtest(fields="severity vm outcome") == [("critical", None, "recovered"), ("warning", "a", None)]


@pytest.mark.parametrize("flood_from", [30, 35])
@pytest.mark.parametrize("waiting", ["a", "abc"])
def test_waiting_that_passes_does_not_hide_a_flood_that_stays(agg, backtest, waiting, flood_from):
    waits = [{"measures": {"watched_ns": MINUTE, "runq_ns": MINUTE // 20}}]

    def pieces(vm, m):
        return (HEALTHY + WATCHED + waits * (vm in waiting and 30 <= m < 42)
                + FLOOD * (vm == "a" and m >= flood_from))
    agg.load(minute(m, {vm: pieces(vm, m) for vm in "abcd"}, "hv05") for m in range(60))
    [alert] = [alert for alert in backtest() if alert["outcome"] != "widened"]
    assert (alert["end"], alert["column"], alert["cause"]) == (None, "percent_overhead", "emulated_clock")
    assert alert["start"] <= f"2026-01-01T00:{flood_from + 3}:00Z"


def test_a_guests_boot_does_not_hide_its_flood(agg, backtest):
    agg.load(host(a=(0, accessing("ioport 0x1f0:PIN", "io", 80)))[:5] + host(a=(30, FLOOD))[5:])
    assert backtest(fields="kind vm") == [("overhead", "a")]


@pytest.mark.parametrize("minutes_apart, alerts", [
    (0, [("critical", None)]), (15, [("warning", "hv00"), ("warning", "hv01"), ("warning", "hv02")])])
def test_floods_on_three_hosts_are_one_page_only_if_they_come_together(agg, backtest, minutes_apart, alerts):
    agg.load(line for n in range(20)
             for line in host(f"hv{n:02}", 80, **({"a": (30 + minutes_apart * n, FLOOD)} if n < 3 else {})))
    assert backtest(fields="severity host") == alerts


def test_a_warning_does_not_swallow_slow_exits(agg, backtest):
    slow = [exits("MSR_WRITE", 8, 1, exit_class="timer")]
    slow[0]["cells"][0] |= {"sample": 600000, "histogram": [[8000, 600000]], "min_t": 8000, "max_t": 8000}
    agg.load(host(a=(30, FLOOD))[:38] + host(a=(30, FLOOD + slow))[38:])
    assert backtest(fields="kind severity vm outcome") == [
        ("overhead", "warning", "a", "widened"), ("latency", "critical", "a", None)]


def test_a_hog_is_one_alert_whatever_the_kinds(agg, backtest):
    hog = held_by("process", "backup-agent", 20) + WAITS
    agg.load(host(**{vm: (30, hog) for vm in "abcd"}))
    assert backtest(fields="kind severity host vm culprit") == [("latency", "critical", "hv05", None, "backup-agent")]
    assert backtest("[alert default]\nlatency = off\noverhead = on\n", "kind severity host vm culprit") == [
        ("overhead", "critical", "hv05", None, "backup-agent")]


@pytest.mark.parametrize("rules, raised_by", [
    ("[alert default]\nlatency = off", None), ("[alert default]\noverhead = off", None),
    ("[alert x]\nhost = hv05\nlatency = off", None), ("[alert x]\nvm = a\nlatency = off", None),
    ("[alert x]\nvm = a\noverhead = off", None), ("[alert default]\noverhead-ratio = 20", None),
    ("[alert x]\nvm = b\nlatency = off", "default"), ("[alert x]\nev-name = CPUID\nlatency = off", "default"),
    ("[alert x]\nvm = a\nlatency = off\noverhead = on", "x"), ("[alert x]\nhost = hv05\nratio = 2", "x"),
])
def test_latency_off_mutes_overhead_unless_the_rule_says_otherwise(agg, backtest, rules, raised_by):
    agg.load(host(a=(30, FLOOD)))
    assert backtest(rules, "rule") == ([(raised_by,)] if raised_by else [])


def test_overhead_with_parts_is_not_compared_with_overhead_without(agg, backtest):
    def stated(m):
        times = {"working_ns": MINUTE, "overhead_ns": MINUTE // (25 if m < 30 else 5)}
        return [{"measures": times | ({"split_ns": MINUTE} if m >= 30 else {})}]

    agg.load(minute(m, {"a": HEALTHY + stated(m)}) for m in range(60))
    assert backtest() == []


def test_a_limit_on_a_whole_group_has_the_cause_of_its_worst_hosts(agg, backtest):
    agg.load(line for n in range(14) for line in host(f"hv{n:02}", 12, **({"a": (6, FLOOD)} if n > 11 else {})))
    assert backtest("[alert x]\nlimit = percent_overhead > 4.5\nby = host_group", "kind host cause") == [
        ("limit", None, "emulated_clock")]


def minute_of(m, cells, name="hv1", **more):
    return summary(name, cells, 60 * m) | {"length_ns": MINUTE} | more


def test_a_vm_with_no_id_keeps_its_baselines_only_on_its_own_host(agg, backtest):
    def stay(name, vm, minutes, ns, pid):
        return [minute_of(m, [cell("MSR_WRITE", vm, {ns: 10 ** 6}) | {"pid": pid}], name, labels={"cpu": "gen3"})
                for m in minutes]

    agg.load(stay("hv1", "web", range(30), 1000, 10) + stay("hv2", "web", range(30, 40), 3000, 11)
             + stay("hv3", "db", range(30), 1000, 12) + stay("hv3", "db", range(30, 40), 3000, 13))
    assert backtest(fields="host vm") == [("hv3", "db")]


@pytest.mark.plain
def test_guests_cannot_use_up_the_room_for_reasons(agg, backtest):
    """Guests touch 72,000 addresses, each for one minute. A device that comes after them is still judged."""
    def access(vm, address, ns, count):
        touched = cell("MSR_WRITE", vm, {ns: count})
        del touched["isa"]
        return touched | {"event": "mmio", "code": 2 * address, "ev_name": f"{address:#x}:R"}

    noise = [minute_of(m, [access(f"evil{i % 30}", 4096 + 8 * (1200 * m + i), 1000, 5) for i in range(1200)],
                       events=["mmio"]) for m in range(60)]
    agg.load(noise + [minute_of(m, [access("db", 16, 3000 if m >= 90 else 1000, 10 ** 6)], events=["mmio"])
                      for m in range(60, 95)])
    assert backtest(fields="vm start") == [("db", "2026-01-01T01:33:00Z")]
