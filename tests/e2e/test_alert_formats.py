"""The state of alerts that a release has stored serves every later one."""
import json

import pytest

import night
from harness import wait_until
from samples import EPOCH_S
from store_file import read_value, unpack
from wall_clock import Clock


def judged_minutes(agg):
    findings = read_value(agg, "SELECT data FROM records WHERE name = 'findings/default/latency/vmexit/'")
    return (json.loads(findings)["judged_until_ns"] // 10 ** 9 - EPOCH_S) // 60


@pytest.mark.plain
def test_an_alert_that_fired_in_format_2_goes_on_and_ends(agg, tmp_path):
    unpack(agg, "store-2-alerts")
    [firing] = agg.json("alerts")["alerts"]
    assert (firing["vm"], firing["culprit"], firing["end"]) == ("web-7", "backup-agent", None)

    # It judges the last three minutes as it starts, and an alert ends after five calm ones.
    clock, back = Clock(tmp_path / "clock"), night.MENDED + 3
    server = agg.serve(env=night.live(agg, clock, night.PAGED, back))
    wait_until(lambda: judged_minutes(agg) == back, "those minutes to be judged")
    night.live(agg, clock, back, back + 2)
    [ended] = wait_until(lambda: [alert for alert in agg.json("alerts")["alerts"] if alert["end"]], "its end")
    assert (ended["id"], ended["outcome"], ended["end"]) == (firing["id"], "recovered", "2026-01-01T02:25:00Z")
    assert "damaged" not in server.log()
