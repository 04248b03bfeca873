"""The default rule on synthetic fleets: what it must raise, and what it must not."""
import datetime
import io
import json
import subprocess

import pytest

import costs
import farms
import fleet
import fleet_events
import lived_in
import replay
import rough
import weeks
from harness import BUILD

ONSET_MINUTE = fleet.ONSET * fleet.QUANTUM_S // 60
SLOW_TO_MAKE = {"large_group", "rollout_in_waves", "daily_cycle"}
UNDER_SANITIZERS = {"refill_without_ids", "spreads", "rollout_without_a_label", "short_lived_vms"}
QUICK = {weeks: {"leak", "fleet_drifts", "born_slow"}, rough: {"holiday", "crowded_farm", "flood_then_hog"},
         farms: {"farm_in_waves", "all_change_jobs"}}


def cases(names):
    for name in names:
        for seed in range(1, 6):
            marks = [pytest.mark.long] if seed > 1 or name in SLOW_TO_MAKE else []
            yield pytest.param(name, seed, marks=marks + [pytest.mark.plain] * (name not in UNDER_SANITIZERS))


def minute(time):
    return (datetime.datetime.fromisoformat(time).timestamp() - fleet.EPOCH_S) / 60


def backtest(agg, made):
    lines = io.StringIO()
    made.write(lines)
    agg.run("import", "-", input=lines.getvalue())
    return sorted(agg.json("alerts", "--backtest", "--since", "2026-01-01T00:00:00Z")["alerts"],
                  key=lambda alert: alert["start"])


@pytest.mark.parametrize("name, seed", cases(fleet.SCENARIOS))
def test_fleet(agg, name, seed):
    # Both draw the same exits. The quick one leaves out histograms, which the rule does not read.
    made = (fleet_events.Fleet if seed == 1 else fleet.Fleet)(seed)
    expected = fleet.SCENARIOS[name](made)
    alerts = backtest(agg, made)
    if not expected:
        assert alerts == []
        return
    assert 1 <= len(alerts) <= 2, alerts
    assert 0 < minute(alerts[0]["start"]) - ONSET_MINUTE <= expected.pop("minutes")
    assert {key: alerts[0][key] for key in expected} == expected
    assert alerts[-1]["end"] is None


@pytest.mark.parametrize("name, seed", cases(fleet_events.SCENARIOS))
def test_an_event_in_a_fleet(agg, name, seed):
    made, expected = fleet_events.SCENARIOS[name](seed)
    alerts = backtest(agg, made)
    assert len(alerts) == len(expected), [(alert["start"], alert["end"], alert["summary"]) for alert in alerts]
    for alert, wanted in zip(alerts, expected):
        by, ends = wanted.pop("by"), wanted.pop("ends")
        assert minute(alert["start"]) <= by, alert
        assert ends[0] <= minute(alert["end"]) <= ends[1] if ends else alert["end"] is None, alert
        assert wanted.pop("says", "") in alert["description"]
        assert {key: alert[key] for key in wanted} == wanted


def make(family, name, seed):
    """The fleet, what must come of it, and the second of its onset."""
    if family is fleet:
        made = fleet.Fleet(seed)
        return made, fleet.SCENARIOS[name](made), 60 * ONSET_MINUTE
    if family in (rough, lived_in, farms):
        made, expected = family.SCENARIOS[name](seed)
    else:
        made = family.new_fleet(seed)
        expected = family.SCENARIOS[name](made)
    return made, expected, made.onset * made.quantum_s


def replayed(made, *argv):
    done = subprocess.run([BUILD / "tests" / "alert_replay", *argv], input=replay.to_bytes(made),
                          stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)["alerts"]


def ten_seeds():
    for family in fleet, costs, weeks, rough, farms:
        for name in family.SCENARIOS:
            for seed in range(1, 11):
                is_quick = seed == 1 and (family is costs or name in QUICK.get(family, ()))
                yield pytest.param(family, name, seed, id=f"{family.__name__}-{name}-{seed}",
                                   marks=[pytest.mark.plain] + [pytest.mark.long] * (not is_quick))


@pytest.mark.parametrize("family, name, seed", ten_seeds())
def test_replayed(family, name, seed):
    made, expected, onset_s = make(family, name, seed)
    assert replay.fault(replayed(made), expected, onset_s) is None


@pytest.mark.plain
@pytest.mark.long
@pytest.mark.parametrize("name", lived_in.SCENARIOS)
def test_a_fleet_that_is_lived_in(name):
    """The first seed gives each VM a shape of load of its own."""
    made, expected, onset_s = make(lived_in, name, 1)
    assert replay.fault(replayed(made), expected, onset_s) is None


@pytest.mark.parametrize("name", [
    "trouble_in_the_backup_window", pytest.param("small_waves", marks=pytest.mark.plain),
    *(pytest.param(name, marks=pytest.mark.long) for name in ("leak", "born_slow", "nightly_job", "crowding_grows"))])
def test_days_of_history_outlast_a_restart_every_five_hours(name):
    made, expected, onset_s = make(rough, name, 6)
    assert replay.fault(replayed(made, "5", "live"), expected, onset_s) is None


@pytest.mark.plain
def test_the_drift_of_newcomers_outlasts_restarts_and_can_be_accepted():
    made, expected, onset_s = make(farms, "farm_drifts", 2)
    assert replay.fault(replayed(made, "5", "live"), expected, onset_s) is None
    assert len(replayed(make(farms, "farm_steps", 2)[0], "0", "accept")) == 1


@pytest.mark.plain
@pytest.mark.parametrize("name", [
    "timer_fallback", "crowded", "build_farm_slows", "crowded_farm", "large_step",
    *(pytest.param(name, marks=pytest.mark.long) for name in ("born_slow", "small_step"))])
def test_what_is_accepted_is_not_found_again_in_another_way(name):
    alerts = replayed(make(rough, name, 6)[0], "0", "accept")
    assert len(alerts) == 1, [(alert["start"], alert["summary"]) for alert in alerts]


@pytest.mark.long
@pytest.mark.parametrize("family, name", [(costs, name) for name in costs.SCENARIOS] + [(weeks, "small_waves")])
def test_a_backtest_of_the_store_raises_what_a_replay_does(agg, family, name):
    def story(alerts):
        return sorted([str(alert.get(key)) for key in ("start", "kind", "severity", "host", "vm")] for alert in alerts)

    assert story(backtest(agg, make(family, name, 1)[0])) == story(replayed(make(family, name, 1)[0]))
