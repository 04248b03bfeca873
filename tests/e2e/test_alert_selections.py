"""Lists and negations in the filter of `alerts`, in rules, and in the commands and links of alerts."""
import json
import urllib.parse

import pytest

from harness import BUILD, run
from samples import cell, summary

ODD = "!a,b"


@pytest.fixture
def fleet(agg):
    """Each host is in a group of its own, and its one VM slows at minute 30, as do its halts."""
    agg.load(summary(host, [cell("MSR_WRITE", vm, {3000 if m >= 30 else 1000: 10 ** 6}),
                            cell("HLT", vm, {10 ** (8 if m >= 30 else 5): 100})], 60 * m, host)
             | {"length_ns": 60 * 10 ** 9}
             for m in range(40) for host, vm in (("hv1", "a"), ("hv2", "b"), ("hv3", ODD)))
    return agg


def backtest(agg, *argv, rules=""):
    return sorted(agg.backtest(rules, *argv), key=lambda alert: alert["host"] or "")


def vms_shown_by(agg, alert):
    """`report` takes the same selection as `explain`, and names every VM."""
    line = f'"$0"/{alert["command"].replace(" explain --worse ", " report ", 1)} --group-by vm --format json'
    return {row["vm"] for row in json.loads(run("bash", "-c", line, BUILD).stdout)["rows"]}


@pytest.mark.parametrize("option, value, hosts", [
    ("--host", "hv1,hv3", ["hv1", "hv3"]), ("--host", "!hv2", ["hv1", "hv3"]),
    ("--host-group", "hv*,!hv1", ["hv2", "hv3"]),
    ("--vm", "a,b", ["hv1", "hv2"]), ("--vm", "\\!a\\,b", ["hv3"]), ("--ev-name", "!MSR_WRITE", []),
])
def test_the_filter_takes_lists_and_negations(fleet, option, value, hosts):
    assert [alert["host"] for alert in backtest(fleet, option, value)] == hosts


def test_a_name_that_reads_as_a_list_is_escaped_in_the_command_and_the_link(fleet):
    [alert] = backtest(fleet, "--host", "hv3")
    assert vms_shown_by(fleet, alert) == {ODD}
    assert urllib.parse.parse_qs(alert["query"])["vm"] == ["\\!a\\,b"]


def test_a_rule_with_negations_leaves_the_rest_to_the_next_and_keeps_halts_out(fleet):
    alerts = backtest(fleet, rules="[alert some]\nhost = hv*,!hv2\nev-name = !CPUID\n")
    assert [(alert["host"], alert["rule"], alert["ev_name"], round(alert["ratio"])) for alert in alerts] == [
        ("hv1", "some", "MSR_WRITE", 3), ("hv2", "default", "MSR_WRITE", 3), ("hv3", "some", "MSR_WRITE", 3)]


def test_an_alert_that_is_wider_than_a_vm_links_to_the_negation_of_its_rule(fleet):
    alerts = backtest(fleet, rules="[alert default]\nlatency = off\n[alert x]\nvm = !b\nlimit = mean_t > 2us\n")
    assert [alert["host"] for alert in alerts] == ["hv1", "hv3"]
    assert urllib.parse.parse_qs(alerts[0]["query"])["vm"] == ["!b"] and vms_shown_by(fleet, alerts[0]) == {"a"}
