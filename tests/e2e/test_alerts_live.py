"""Alerts in a running `serve`, and their delivery. tests/unit/test_watch.c has what needs a simulated clock."""
import os
import signal
import socket
import time
import uuid

import pytest

from alerting import Alertmanager, Hosts, Webhook
from harness import AGENT, STORM, free_port, need_kvm, need_programs, run, wait_until
from samples import cell, summary

# The baseline is long, so that it still reaches the loaded history if `serve` is slow to start.
QUICK = "[alert default]\nstep = 1s\ndelay = 1s\nfor = 2s\nclear = 2s\nbaseline = 60s\nwarm-up = 2s\n"


@pytest.fixture
def hook():
    with Webhook() as webhook:
        yield webhook


@pytest.fixture
def config(tmp_path):
    path = tmp_path / "agg.conf"
    path.write_text(QUICK)
    return path


def load_history(agg, *hosts):
    now_s = int(time.time())
    agg.load(summary(host, [cell("MSR_WRITE", "db", {1000: Hosts.EXITS})], -ago_s, epoch_s=now_s) |
             {"length_ns": 10 ** 9} for host in hosts for ago_s in range(2, 32))


def test_a_slowed_vm_shows_in_alertmanager_and_resolves(agg, spawn, tmp_path, hook, config):
    need_kvm()
    name = f"vm-{uuid.uuid4().hex[:8]}"
    # The VMM waits by the clock, so long delays hold steady while other tests compete for the CPUs.
    config.write_text(f"[alert vmm]\nevent = userspace\nvm = {name}\nev-name = KVM_EXIT_IO\nseverity = page\n"
                      "step = 1s\ndelay = 2s\nfor = 2s\nclear = 2s\nbaseline = 8s\nwarm-up = 2s\nlag = 2s\n"
                      "ratio = 2.5\n")
    manager = Alertmanager(spawn, tmp_path, hook)
    agg.serve("--config", config, "--alertmanager", manager.url, "--http", f"127.0.0.1:{free_port()}")
    spawn(AGENT, "run", "--host", "hv", "--host-group", "test", "--state-dir", tmp_path / "state", "--event",
          "userspace", "--time-quantum", "1s", "--aggregator", agg.local_endpoint)
    vm = spawn(STORM, "-name", f"guest={name}", "-n", 10 ** 12, "-d", 20000)
    wait_until(lambda: len(agg.json("report", "--event", "userspace", "--vm", name, "--group-by", "quantum",
                                    "--time-quantum", "1s")["rows"]) >= 5 or time.sleep(0.5), "a baseline")
    assert manager.firing() == []

    vm.child.send_signal(signal.SIGUSR1)
    [alert] = wait_until(manager.firing, "the alert")
    assert alert["labels"]["kernel"] == os.uname().release and alert["labels"].items() >= {
        "alertname": "KvmstatLatency", "kind": "latency", "rule": "vmm", "severity": "page", "event": "userspace",
        "host_group": "test", "host": "hv", "vm": name,
        "ev_name": "KVM_EXIT_IO", "incident": alert["annotations"]["id"]}.items()
    assert float(alert["annotations"]["ratio"]) > 2.5
    assert "waiting for a host CPU" in alert["annotations"]["description"]
    assert f"/?alert={alert['labels']['incident']}&event=userspace&host-group=test&host=hv&vm={name}&" in \
        alert["generatorURL"]
    wait_until(lambda: hook.events, "Alertmanager to page")

    vm.child.send_signal(signal.SIGUSR1)
    wait_until(lambda: hook.events[-1]["status"] == "resolved", "Alertmanager to resolve it")
    assert manager.firing() == []
    assert [(a["vm"], a["outcome"]) for a in agg.json("alerts")["alerts"]] == [(name, "recovered")]


def test_a_receiver_that_was_down_gets_what_it_missed_even_across_a_restart(agg, hook, config):
    load_history(agg, "hv1", "hv2")
    hook.status = 503
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        options = ("--config", config, "--webhook", hook.url.replace("//", "//me:sesame@") + "/sesame?k=sesame",
                   "--alertmanager", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        first = agg.serve(*options)
        with Hosts(agg, ["hv1", "hv2"]) as hosts:
            hosts.mean_ns["hv1"] = 4000
            first.wait_for_log("answered with status 503")
            [alert] = agg.json("alerts", "--firing")["alerts"]
            assert (alert["host"], alert["vm"], round(alert["ratio"])) == ("hv1", "db", 4)
            assert f"alert {alert['id']} is firing: {alert['summary']}" in first.log()
            assert first.stop() == 0

            agg.run("alerts", "--accept", alert["id"])
            assert agg.json("alerts", "--firing")["alerts"] == []
            hook.status = 200
            second = agg.serve(*options)
            assert hook.wait_for("resolved")["alert"]["outcome"] == "accepted"
            assert second.stop() == 0
    assert hook.story() == [("firing", alert["id"]), ("resolved", alert["id"])]
    assert hook.headers[0]["Authorization"] == "Basic bWU6c2VzYW1l"
    assert "sesame" not in first.log() + second.log()


def test_a_message_that_is_refused_holds_up_no_other_and_one_that_failed_is_retried(agg, hook, config):
    config.write_text("[alert slow]\nstep = 1s\ndelay = 1s\nfor = 1s\nclear = 1s\nlimit = mean_t > 500ns\n")
    hook.status = 400
    server = agg.serve("--config", config, "--webhook", hook.url)
    with Hosts(agg, ["hv1"]) as hosts:
        server.wait_for_log(f"error: webhook {hook.url} answered with status 400, so that message is dropped")
        hook.status = 503
        hosts.mean_ns["hv1"] = 100
        wait_until(lambda: hook.refused >= 2, "the end of the alert")
        hook.status = 200
        hook.wait_for("resolved", outcome="recovered")
    assert len(hook.events) == 1


def test_sighup_changes_the_rules_unless_the_file_is_bad(agg, hook, config):
    address = f"127.0.0.1:{free_port()}"
    server = agg.serve("--config", config, "--webhook", hook.url, "--http", address)
    with Hosts(agg, ["hv1"], history_s=3):
        config.write_text(QUICK + "[alert storm]\nstep = 1s\ndelay = 1s\nfor = 1s\nlimit = rate > 5000\n")
        server.child.send_signal(signal.SIGHUP)
        alert = hook.wait_for("firing", kind="limit", rule="storm", host="hv1", value=10000)["alert"]

        config.write_text(QUICK + "[alert storm]\nlimit = rat > 5000\n")
        server.child.send_signal(signal.SIGHUP)
        server.wait_for_log(f"{config}:9: limit: unknown column 'rat'")
        [listed] = agg.json("alerts", "--firing", "--server", f"http://{address}")["alerts"]
        assert listed | {"command": alert["command"]} == alert

        config.write_text(QUICK)
        server.child.send_signal(signal.SIGHUP)
        hook.wait_for("resolved", id=alert["id"], outcome="withdrawn")
    assert len(hook.events) == 2


def test_only_a_live_host_that_did_not_say_goodbye_is_silent(agg, hook, config):
    load_history(agg, "imported")
    config.write_text(QUICK + "silent = 1s\n")
    agg.serve("--config", config, "--webhook", hook.url)
    hosts = Hosts(agg, ["stopped", "crashed"])
    hosts.send_next(stopping=["stopped"])
    for _ in hosts.mean_ns:
        hosts.client.reply()
    hosts.client.socket.close()
    alert = hook.wait_for("firing")["alert"]
    assert (alert["kind"], alert["host"], alert["hosts"]) == ("silent", "crashed", 1)
    assert "crashed" in agg.run(*alert["command"].split()[1:]).stdout
    agg.run("hosts", "--forget", "crashed")
    hook.wait_for("resolved", outcome="withdrawn")
    assert len(hook.events) == 2


def test_summaries_that_always_come_too_late_are_not_passed_over_in_silence(agg, config):
    server = agg.serve("--config", config)
    with Hosts(agg, ["hv1"], late_s=5):
        server.wait_for_log("summaries of 1 host arrive too late for alert rule default to judge: the last of hv1")


def test_the_heartbeat_and_the_trial_reach_alertmanager(agg, spawn, tmp_path, hook, config):
    manager = Alertmanager(spawn, tmp_path)
    config.write_text(f"[serve]\nalertmanager = {manager.url}/api/v2/alerts\n"
                      f"heartbeat = alertmanager\nheartbeat = {hook.url}\n")
    assert "took the trial alert" in agg.run("alerts", "--test", "--config", config).stdout
    assert manager.firing(alertname="KvmstatTest") and not hook.events
    agg.serve("--config", config)
    wait_until(lambda: manager.firing(alertname="KvmstatHeartbeat", severity="none"), "the heartbeat")
    hook.wait_for("firing", kind="heartbeat")
    assert agg.json("alerts")["alerts"] == []


def test_certificates_are_checked_and_tokens_sent(agg, tmp_path):
    need_programs("openssl")
    pem, token = tmp_path / "hook.pem", tmp_path / "token"
    run("openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=hook", "-addext",
        "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem)
    token.touch(0o600)
    token.write_text("sesame\n")
    with Webhook(pem) as hook:
        trial = ("alerts", "--test", "--webhook-token-file", token, "--webhook")
        assert "certificate" in agg.run(*trial, hook.url, status=1).stderr
        agg.run(*trial, hook.url.replace("127.0.0.1", "localhost"), "--alert-ca", pem, status=1)
        assert hook.events == []
        agg.run(*trial, hook.url, "--alert-ca", pem)
    assert hook.story() == [("firing", "test"), ("resolved", "test")]
    assert hook.headers[0]["Authorization"] == "Bearer sesame"


@pytest.mark.parametrize("argv, message", [
    (["--test"], "no receiver"),
    (["--test", "--webhook", "ftp://me:sesame@127.0.0.1/"], "must start with http"),
    (["--test", "--webhook", "http://me:sesame@127.0.0.1:x/"], "not valid"),
    (["--test", "--heartbeat", "alertmanager"], "needs --alertmanager"),
    (["--test", "--backtest"], "only one of"),
])
def test_wrong_usage_is_explained(agg, argv, message):
    said = agg.run("alerts", *argv, status=2).stderr
    assert message in said and "sesame" not in said
