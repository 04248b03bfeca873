"""An alert's leading cause, and `explain --alert`."""
import json
import time

import pytest

from alerting import Alertmanager, Webhook
from clickhouse import database_of
from harness import AGG, BUILD, DATA, run, run_json, wait_until
from troubles import HEALTHY, accessing, exits, held_by, minute
from web import Site, alerting_site

CLOCK = accessing("ioport 0x608:PIN", "clock", 30)
HOG = HEALTHY[:3] + held_by("process", "backup-agent", 20)
OVERHEAD_RULE = "[alert default]\nlatency = off\n[alert lost]\nlimit = percent_overhead > 15\nby = vm\n"


def as_printed(command):
    return json.loads(run("sh", "-c", f'"$0"/{command} --format json', BUILD, cwd="/").stdout)


def test_the_cause_that_grew_leads_and_a_backtests_command_needs_no_record(agg):
    agg.load(minute(m, {"web": CLOCK + (HOG if m >= 30 else HEALTHY), "calm": HEALTHY}) for m in range(45))
    [alert] = agg.backtest("")
    assert (alert["cause"], alert["culprit"]) == ("host_process", "backup-agent")
    assert "; leading cause: " in alert["summary"] and alert["summary"].endswith("backup-agent")
    shown = as_printed(alert["command"])
    assert shown["vms"] == 1 and [f["cause"] for f in shown["findings"]] == ["emulated_clock", "host_process"]
    assert "backtest" in agg.run("explain", "--alert", alert["id"], status=1).stderr


def test_a_command_finds_a_store_that_was_named_by_a_relative_path(agg):
    agg.load(minute(m, {"a": HOG if m >= 30 else HEALTHY}) for m in range(40))
    [alert] = run_json(AGG, "alerts", "--backtest", "--data-dir", agg.dir.name, cwd=agg.dir.parent)["alerts"]
    assert as_printed(alert["command"])["vms"] == 1


def test_only_a_limit_names_a_cause_that_was_always_there(agg):
    agg.load(minute(m, {"web": CLOCK + [exits("CPUID", 12 if m >= 30 else 3)]}) for m in range(45))
    [alert] = agg.backtest("")
    assert (alert["cause"], alert["culprit"]) == (None, None) and "cause" not in alert["summary"]
    [alert] = agg.backtest(OVERHEAD_RULE)
    assert alert["cause"] == "emulated_clock"


def test_on_narrows_the_places_of_an_alert(agg):
    _, alert = alerting_site(agg)
    counts = [agg.json("explain", "--alert", alert["id"], "--on", pair)["vms"] for pair in ("hv1=db-1", "hv1=web")]
    assert counts == [1, 0]


@pytest.mark.parametrize("store, ending", [("sqlite", "firing"), ("clickhouse", "accepted")], indirect=["store"])
def test_explain_selects_the_three_slow_hosts_of_many(store, spawn, tmp_path, ending):
    """Each slow host has another slow VM. All other VMs have a cause too, which shows if they are selected."""
    agg, slow = store, {"hv03": "a", "hv11": "b", "hv17": "a"}
    first_s = int(time.time()) // 60 * 60 - 8 * 60
    agg.load(minute(m, {vm: HOG if slow.get(host) == vm else HEALTHY + accessing("ioport 0x608:PIN", "clock", 5)
                        for vm in "ab"}, host, first_s)
             for m in range(10) for host in (f"hv{n:02}" for n in range(20)))
    config = tmp_path / "agg.conf"
    config.write_text(OVERHEAD_RULE + "for = 1m\n")
    manager = Alertmanager(spawn, tmp_path)
    with Webhook() as hook:
        site = Site(agg, "--config", config, "--alertmanager", manager.url, "--webhook", hook.url)
        alert = hook.wait_for("firing", kind="limit")["alert"]
    assert (alert["hosts"], alert["cause"], alert["culprit"]) == (3, "host_process", "backup-agent")
    assert alert["command"].startswith(f"kvmstat-agg explain --alert {alert['id']} ") and "last_bad" not in alert
    wait_until(lambda: len(manager.firing(kind="limit")) == 3, "the alert")
    sent, *_ = entries = manager.firing(kind="limit")
    assert {entry["labels"]["host"]: entry["labels"]["vm"] for entry in entries} == slow
    assert (sent["annotations"]["cause"], sent["annotations"]["culprit"]) == ("host_process", "backup-agent")
    assert not {"cause", "culprit"} & set(sent["labels"])
    if ending == "accepted":
        agg.run("alerts", "--accept", alert["id"])

    remote = ("--server", site.url)
    for shown in (agg.json("explain", "--alert", alert["id"]), agg.json("explain", "--alert", alert["id"], *remote),
                  json.loads(site.get(f"/api/v1/explain?alert={alert['id']}").body)):
        assert (shown["vms"], shown["coverage"]["since"]) == (3, alert["onset"])
        assert [(f["cause"], f["vms"], f["hosts"]) for f in shown["findings"]] == [("host_process", 3, 3)]
    assert agg.json("explain", "--alert", alert["id"], "--host", "hv11,hv12")["vms"] == 1
    [listed] = agg.json("alerts")["alerts"]
    assert listed["outcome"] == (None if ending == "firing" else ending)
    assert site.api("alerts", {"id": alert["id"]}) == {"alerts": [listed | {"command": alert["command"]}]}
    assert sent["annotations"]["command"] == alert["command"] and f"See: {alert['command']}\n" in site.server.log()
    assert as_printed(alert["command"])["vms"] == 3
    for way in (), remote:
        [own] = agg.json("alerts", alert["id"], *way)["alerts"]
        assert own == listed | {"command": own["command"]} and ("--server" in own["command"]) == bool(way)
        assert as_printed(own["command"])["vms"] == 3
        told = agg.run("alerts", alert["id"], *way).stdout
        assert all(text in told for text in (alert["description"], own["command"], "backup-agent", *slow))
        assert "no alert has the id" in agg.run("alerts", alert["id"][:5], *way, status=1).stderr
        assert "no alert has the id" in agg.run("explain", "--alert", alert["id"][:5], *way, status=1).stderr


def test_an_alert_of_0_1_0_is_told_and_explained_over_its_scope(cluster, new_store):
    agg = new_store()
    agg.load(minute(m, {"db": HOG if m >= 30 else HEALTHY, "other": CLOCK}, host)
             for m in range(25, 40) for host in ("hv0", "hv1"))
    [old] = json.loads((DATA / "formats" / "alerts-1" / "firing").read_text())["alerts"]
    old |= {"vm_id": "id-db", "end": "2026-01-01T00:40:00Z", "outcome": "recovered"}
    record = json.dumps({"alerts": [old]})
    cluster.servers[0].sql(f"INSERT INTO records VALUES ('alerts.1', 'ended/{old['id']}', '{record}', 0)",
                           database_of(agg))
    [told] = agg.json("alerts", old["id"])["alerts"]
    assert told["command"].startswith(old.pop("command") + " --data-dir ")
    assert old.items() <= told.items() and [place["vm"] for place in told["places"]] == ["db"]
    shown = agg.json("explain", "--alert", old["id"])
    assert (shown["vms"], shown["coverage"]["since"]) == (1, old["onset"])
    assert [finding["cause"] for finding in shown["findings"]] == ["host_process"]
