"""Silences and routes of a real Alertmanager, by host, by a host's labels and by tenant."""
import time

import pytest

from alerting import Alertmanager, Hosts, Webhook
from delivery import STORED, Client, request
from harness import wait_until
from samples import EPOCH_S, cell, summary
from web import Site

MINUTE_NS = 60 * 10 ** 9


def paged(pager, label, status="firing"):
    return {alert["labels"].get(label) for event in pager.events for alert in event["alerts"]
            if alert["status"] == status}


def test_three_silenced_hosts_page_nobody_and_a_fourth_that_dies_does(agg, spawn, tmp_path):
    labels = {"hv2": {"rack": "r7"}, "hv3": {"rack": "r7"},
              "hv4": {"rack": "r8", "severity": "none", "power.feed": "b"}}
    config = tmp_path / "agg.conf"
    config.write_text("[alert default]\nlatency = off\nstep = 5s\ndelay = 1s\nsilent = 15s\n")
    with Webhook() as pager, Webhook() as hook:
        manager = Alertmanager(spawn, tmp_path, pager, group_by="incident")
        manager.silence(host="hv1")
        manager.silence(rack="r7")
        agg.serve("--config", config, "--alertmanager", manager.url, "--webhook", hook.url)
        with Hosts(agg, ["hv1", "hv2", "hv3", "hv4", "hv5"], labels=labels) as hosts:
            hosts.wait(2)
            hosts.mean_ns = {"hv4": 1000, "hv5": 1000}
            first = hook.wait_for("firing", hosts=3)["alert"]
            wait_until(lambda: len(manager.firing(incident=first["id"])) == 3, "Alertmanager to have it")
            assert sorted((entry["labels"]["host"], entry["status"]["state"]) for entry in manager.firing()) == [
                ("hv1", "suppressed"), ("hv2", "suppressed"), ("hv3", "suppressed")]

            hosts.mean_ns = {"hv5": 1000}
            grown = hook.wait_for("firing", id=first["id"], hosts=4)["alert"]
            assert first["grown"] is None and grown["grown"] == grown["places"][-1]["since"] > first["start"]
            assert (grown["places"][-1]["host"], grown["places"][-1]["labels"]) == ("hv4", labels["hv4"])
            wait_until(lambda: pager.events, "the page")
            assert [alert["labels"] for alert in pager.events[0]["alerts"]] == [{
                "alertname": "KvmstatSilent", "kind": "silent", "rule": "default", "severity": "critical",
                "incident": first["id"], "host_group": "prod", "host": "hv4", "rack": "r8", "label_severity": "none",
                "power_feed": "b"}]

            hosts.mean_ns = {"hv4": 1000, "hv5": 1000}
            wait_until(lambda: paged(pager, "host", "resolved") == {"hv4"}, "the host that is back to resolve")
            assert [alert["id"] for alert in agg.json("alerts", "--firing")["alerts"]] == [first["id"]]
    assert paged(pager, "host") == {"hv4"}
    assert [event["alert"]["hosts"] for event in hook.events if event["alert"]["id"] == first["id"]] == [3, 4]
    assert agg.json("alerts", "--label", "rack=r9")["alerts"] == []
    assert first["id"] in agg.run("alerts", "--label", "rack=r8").stdout
    assert "not about slow VMs" in agg.run("explain", "--alert", first["id"], status=1).stderr


def tenants_minute(number, slow, epoch_s):
    owners = {"instance-1": ("acme", "web"), "instance-2": ("acme", "db"), "instance-3": ("globex", "shop")}
    vms = [{"vm": vm, "present_ns": MINUTE_NS, "labels": {"project": project, "name": name, "host": "forged"}}
           for vm, (project, name) in owners.items()]
    cells = [cell("MSR_WRITE", vm, {5000 if vm in slow else 1000: 10 ** 6}) for vm in owners]
    return summary("hv1", cells, 60 * number, epoch_s=epoch_s, rack="r1") | {"length_ns": MINUTE_NS, "vms": vms}


@pytest.mark.parametrize("by, labels", [
    ("vm", {"vm": "instance-1", "vm_label_project": "acme", "vm_label_name": "web"}),
    ("host", {"vm": None, "vm_label_project": "acme", "vm_label_name": None})])
def test_a_rule_selects_by_tenant_and_its_alert_is_routed_by_tenant(agg, spawn, tmp_path, by, labels):
    first_s = int(time.time()) // 60 * 60 - 8 * 60
    agg.load(tenants_minute(number, ["instance-1", "instance-3"], first_s) for number in range(10))
    config = tmp_path / "agg.conf"
    config.write_text(f"[alert acme]\nvm-label = project=acme\nlimit = mean_t > 2us\nby = {by}\nfor = 1m\n")
    manager = Alertmanager(spawn, tmp_path)
    site = Site(agg, "--config", config, "--alertmanager", manager.url)
    [entry] = wait_until(lambda: manager.firing(kind="limit"), "the alert")
    assert {name: entry["labels"].get(name) for name in labels} == labels
    assert (entry["labels"]["host"], entry["labels"]["rack"]) == ("hv1", "r1")
    assert ("VM web (instance-1) on hv1" in entry["annotations"]["summary"]) == (by == "vm")
    assert agg.json("explain", "--alert", entry["labels"]["incident"])["vms"] == (1 if by == "vm" else 2)
    for project, count in ("acme", 1), ("globex", 0):
        assert len(site.api("alerts", {"vm-label": f"project={project}"})["alerts"]) == count


def test_a_latency_rule_judges_one_tenant_and_leaves_the_other_to_the_default(agg):
    agg.load(tenants_minute(number, ["instance-1", "instance-3"] * (number >= 30), EPOCH_S)
             for number in range(40))
    alerts = agg.backtest("[alert globex]\nvm-label = project=globex\n")
    assert sorted((alert["rule"], alert["places"][0]["vm_labels"]["name"]) for alert in alerts) == [
        ("default", "web"), ("globex", "shop")]
    assert [alert["rule"] for alert in agg.json("alerts", "--backtest", "--vm", "shop")["alerts"]] == ["default"]


def test_a_value_of_0_is_not_null(agg):
    agg.load(tenants_minute(number, [], EPOCH_S) for number in range(5))
    [alert] = agg.backtest("[alert even]\nlimit = stddev_t < 1us\n")
    assert (alert["value"], alert["ratio"]) == (0, None)


@pytest.mark.long
def test_an_incident_of_over_ten_thousand_hosts_gets_through(agg, spawn, tmp_path):
    names = [f"hv{number:05}" for number in range(10_100)]
    config = tmp_path / "agg.conf"
    config.write_text("[alert default]\nlatency = off\nlossy = off\nstep = 30s\ndelay = 1s\nsilent = 1s\n")
    agg.serve("--config", "/dev/null")
    with Client(agg.local_endpoint) as client:
        for first in range(0, len(names), 100):
            for name in names[first:first + 100]:
                client.send(request(name, label_keys=[b"rack"], label_values=[name[:5].encode()]))
            assert {client.reply().verdict for _ in range(100)} == {STORED}
    agg.server.stop()
    with Webhook() as hook:
        manager = Alertmanager(spawn, tmp_path, group_by="incident")
        agg.serve("--config", config, "--alertmanager", manager.url, "--webhook", hook.url)
        [event] = wait_until(lambda: hook.events, "the alert", 180)
    assert (event["alert"]["hosts"], len(event["alert"]["places"])) == (len(names), 100)
    wait_until(lambda: len(manager.firing()) == 10_001 or time.sleep(2), "Alertmanager to have every entry")
    assert len(manager.firing(rack="hv042")) == 100
    [told] = agg.json("alerts", event["alert"]["id"])["alerts"]
    assert [place["host"] for place in told["places"]] == names[:10_000] + [None]
