"""The default rule on synthetic fleets: what it must raise, and what it must not."""
import datetime
import io
import sys

import pytest

from harness import ROOT

sys.path.insert(0, str(ROOT / "tests" / "scenarios"))
import fleet  # noqa: E402
import more  # noqa: E402

ONSET_MINUTE = fleet.ONSET * fleet.QUANTUM_S // 60
SLOW_TO_MAKE = {"large_group", "rollout_in_waves", "daily_cycle"}
UNDER_SANITIZERS = {"refill_without_ids", "spreads", "rollout_without_a_label", "short_lived_vms"}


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
    made = (more.Fleet if seed == 1 else fleet.Fleet)(seed)
    expected = fleet.SCENARIOS[name](made)
    alerts = backtest(agg, made)
    if not expected:
        assert alerts == []
        return
    assert 1 <= len(alerts) <= 2, alerts
    assert 0 < minute(alerts[0]["start"]) - ONSET_MINUTE <= expected.pop("minutes")
    assert {key: alerts[0][key] for key in expected} == expected
    assert alerts[-1]["end"] is None


@pytest.mark.parametrize("name, seed", cases(more.SCENARIOS))
def test_more(agg, name, seed):
    made, expected = more.SCENARIOS[name](seed)
    alerts = backtest(agg, made)
    assert len(alerts) == len(expected), [(alert["start"], alert["end"], alert["summary"]) for alert in alerts]
    for alert, wanted in zip(alerts, expected):
        by, ends = wanted.pop("by"), wanted.pop("ends")
        assert minute(alert["start"]) <= by, alert
        assert ends[0] <= minute(alert["end"]) <= ends[1] if ends else alert["end"] is None, alert
        assert wanted.pop("says", "") in alert["description"]
        assert {key: alert[key] for key in wanted} == wanted
