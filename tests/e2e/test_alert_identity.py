"""Which VMs alerts take for the same: those that keep their baselines, and those that share an alert."""
import shlex

import pytest

from samples import cell, summary

UUID = "0e9d4c3a-51f2-4b6e-8a47-2f1c9d7e5b30"


def stay(host, group, minutes, ns, vm_id, vm="web"):
    return [summary(host, [cell("MSR_WRITE", vm, {ns: 10 ** 6}, vm_id=vm_id)], 60 * m, group, cpu="gen3")
            | {"length_ns": 60 * 10 ** 9} for m in minutes]


def alerts(agg, *argv):
    return sorted((alert["host"], alert["vm_id"], round(alert["ratio"]))
                  for alert in agg.json("alerts", "--backtest", *argv)["alerts"])


@pytest.mark.parametrize("vm_id", [UUID, "100"])
def test_a_vm_takes_its_baselines_to_another_group(agg, vm_id):
    agg.load(stay("a1", "a", range(30), 1000, vm_id) + stay("b1", "b", range(30, 40), 3000, vm_id))
    assert alerts(agg) == [("b1", vm_id, 3)]


def test_an_id_that_another_cluster_has_too_is_followed_within_its_group(agg):
    agg.load(stay("a1", "a", range(30), 1000, "100") + stay("a2", "a", range(30, 40), 3000, "100")
             + stay("b1", "b", range(40), 9000, "100"))
    assert alerts(agg) == [("a2", "100", 3)]


def test_a_new_vm_gets_no_baselines_from_strangers_of_its_name_and_id(agg):
    agg.load(stay("a1", "a", range(30), 1000, "100") + stay("b1", "b", range(29), 1000, "100")
             + stay("c1", "c", range(30, 40), 3000, "100"))
    assert alerts(agg) == []


def test_an_id_alone_brings_no_baselines(agg):
    agg.load(stay("a1", "a", range(30), 1000, UUID) + stay("a2", "a", range(30, 40), 3000, UUID, vm="db"))
    assert alerts(agg) == []


def test_a_vm_does_not_hide_in_the_alert_of_a_namesake_with_no_id(agg):
    def cells(minute):
        return [cell("MSR_WRITE", "web", {3000 if minute >= 30 else 1000: 10 ** 6}),
                cell("MSR_WRITE", "web", {3000 if minute >= 35 else 1000: 10 ** 6}, vm_id=UUID)]

    agg.load(summary("a1", cells(m), 60 * m) | {"length_ns": 60 * 10 ** 9} for m in range(45))
    assert [(alert["vm"], alert["outcome"]) for alert in agg.json("alerts", "--backtest")["alerts"]] == [
        (None, None), ("web", "widened")]


def test_the_command_of_an_alert_leaves_out_a_namesake(agg):
    agg.load(summary("a1", [cell("MSR_WRITE", "web", {3000 if m >= 30 else 1000: 10 ** 6}, vm_id="100"),
                            cell("MSR_WRITE", "web", {1000: 10 ** 6}, vm_id="101")], 60 * m)
             | {"length_ns": 60 * 10 ** 9} for m in range(40))
    [alert] = agg.json("alerts", "--backtest")["alerts"]
    report = alert["command"].replace(" explain --worse ", " report ", 1)
    assert agg.json(*shlex.split(report)[1:])["rows"][-1]["mean_t"] == 3000
