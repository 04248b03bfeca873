"""Hosts that come and go, their states, and their labels, on both stores."""
import json
import os
import time

import pytest

from delivery import BACKLOG, LIVE, SECOND, STORED, Agent, Client, hosts, request, stored
from harness import AGG, FOR_EVER, Aggregator, run_json, wait_until
from samples import WINDOW, at, between, summary
from store_suite import coverage
from web import Site

GRACE_S = 1800


def said(host, start_s, sequence=1, run_id=7, kind=LIVE, fields=None, **status):
    message = request(host, sequence=sequence, run_id=run_id, kind=kind, start_ns=start_s * SECOND, **fields or {})
    for name, value in status.items():
        setattr(message.status, name, value)
    return message


def send(store, *messages):
    """In their order, and in as few batches as the store likes."""
    with Client(store.local_endpoint) as client:
        for message in messages:
            client.send(message)
        assert [client.reply().verdict for _ in messages] == [STORED] * len(messages)


def window(since_s, until_s):
    return "--since", f"@{since_s}", "--until", f"@{until_s}"


def states(store, *options):
    return {name: row["state"] for name, row in hosts(store, *options).items()}


def test_what_is_due_of_a_host_depends_on_how_it_left(store, spawn, tmp_path):
    # Timelines are read by whole days, and the last window here is on the day after the stops.
    start_s = (int(time.time()) // 86400 - 1) * 86400 - 1000
    end_s = start_s + 2
    store.serve(*FOR_EVER)
    stop, leave = {"stopped": True}, {"stopped": True, "ephemeral": True}
    send(store, *(said(host, start_s) for host in ("crashed", "stopped", "left", "rebooted", "back", "restarted")),
         said("crashed", start_s + 1, 2, ephemeral=True), said("stopped", start_s + 1, 2, **stop),
         said("left", start_s + 1, 2, **leave),
         said("rebooted", start_s + 1, 2, **stop), said("rebooted", end_s + 300, run_id=8, **leave),
         said("back", start_s + 1, 2, **stop), said("back", end_s + 3000, run_id=8, **leave),
         # It starts again within the quantum of its stop, and then crashes.
         said("restarted", start_s + 1, 2, **leave), said("restarted", start_s + 1, run_id=8))
    # Backlog does not bring a host back.
    send(store, said("left", start_s - 1, run_id=6, kind=BACKLOG))
    copy = Aggregator(tmp_path / "copy", spawn)
    copy.run("import", "-", input=store.run("export").stdout)

    missing = {"crashed": 4000, "stopped": GRACE_S, "left": 0, "rebooted": 300, "back": GRACE_S, "restarted": 4000}
    for each in store, copy:
        assert {host: coverage(each, *window(start_s, end_s + 4000), "--host", host)[2] for host in missing} == missing
    late = store.json("report", *window(end_s + 3500, end_s + 3600))["coverage"]
    assert (late["hosts_known"], late["missing_quanta"], late["hosts_stopped"]) == (2, 200, 1)
    assert "hosts_stopped" not in store.json("report", *window(start_s, end_s + GRACE_S))["coverage"]
    assert "2 stopped earlier" in store.run("report", *window(start_s, end_s + 2000)).stdout
    assert sorted(states(store)) == ["crashed", "restarted", "stopped"]
    assert {name: row["missing_quanta"] for name, row in hosts(store, "--state", "retired").items()} == {
        "back": GRACE_S, "left": 0, "rebooted": 300}


def test_a_stop_that_only_the_status_tells_of_ends_the_coverage_too(store):
    """Release 0.1.0 stores stops so. Here, backlog that follows the stop leaves the same record."""
    start_s = int(time.time()) - 7200
    server = store.serve()
    send(store, said("hv1", start_s, stopped=True), said("hv1", start_s + 1, 2, kind=BACKLOG), said("hv2", start_s + 1))
    assert server.stop() == 0
    store.serve()
    wait_until(lambda: coverage(store, *window(start_s, start_s + 4002)) == (2, 2, GRACE_S + 4000), "the upkeep")


def test_lossy_and_skewed_hosts_are_named_selected_and_sorted(store):
    start_s = int(time.time()) // 3600 * 3600 - 3600
    hour = {"length_ns": 3600 * SECOND}
    busy = {"cell_count": [10**6], "cell_total_ns": [10**9], "bucket_counts": [10**6]}
    store.serve()
    send(store, said("fine", start_s, fields=hour | busy | {"lost_events": 5}, dropped_quanta=9, skew_ns=SECOND // 2),
         said("behind", start_s, fields=hour, skew_ns=-9 * SECOND), said("ahead", start_s, fields=hour, skew_ns=SECOND),
         said("lost", start_s - 3600, fields=hour | {"lost_events": 5}), said("lost", start_s, 2, fields=hour),
         said("unpaired", start_s, fields=hour | {"unpaired": 500}), said("dropped", start_s - 3600, fields=hour),
         said("dropped", start_s, 2, fields=hour, dropped_quanta=1), said("down", start_s, fields=hour, stopped=True))
    assert list(states(store, "--sort", "state,skew").items()) == [
        ("dropped", "lossy"), ("lost", "lossy"), ("unpaired", "lossy"), ("behind", "skewed"), ("ahead", "skewed"),
        ("down", "stopped"), ("fine", "ok")]
    assert [name for name, row in hosts(store).items() if not row["trouble"]] == ["down", "fine"]
    assert list(states(store, "--state", "ok,skewed", "--sort", "host:desc")) == ["fine", "behind", "ahead"]
    for wrong, remedy in ("--state=silnet", "silent"), ("--sort=skwe", "skew"), ("--sort=cpu:up", ":asc"):
        assert remedy in store.run("hosts", wrong, status=2).stderr

    assert "no host is called x*" in store.run("hosts", "--forget", "*", "--forget", "x*", status=1).stderr
    assert "select none" in store.run("hosts", "--forget", "fine", "--state", "lossy", status=1).stderr
    store.run("hosts", "--forget", "*", "--state", "stopped,skewed")
    assert list(states(store, "--state", "retired")) == ["ahead", "behind", "down"] and len(states(store)) == 4


def test_many_hosts_are_forgotten_at_once(store):
    store.load(summary(f"ip-{number}", []) for number in range(600))
    assert "forgot 599 hosts" in store.run("hosts", "--forget", "ip-*,!ip-7").stderr
    assert list(states(store)) == ["ip-7"]


def test_an_ephemeral_agent_retires_its_host_until_it_runs_again(agg, spawn, tmp_path):
    agent = Agent(spawn, tmp_path / "state", "hv1", "--aggregator", agg.local_endpoint, "--ephemeral")
    agg.serve()
    for _ in range(2):
        agent.start()
        wait_until(lambda: list(states(agg)) == ["hv1"], "the host")
        agent.drain()
        assert states(agg) == {} and states(agg, "--state", "retired") == {"hv1": "retired"}


@pytest.mark.long  # It has 2 s, which a very busy machine may not give it.
def test_an_ephemeral_agent_sends_its_backlog_before_it_ends(agg, spawn, tmp_path):
    agent = Agent(spawn, tmp_path / "state", "hv1", "--aggregator", agg.local_endpoint, "--ephemeral")
    assert agent.start("--count", 3).process.child.wait(60) == 0 and len(agent.spooled()) == 3
    agg.serve()
    assert agent.start("--count", 1).process.child.wait(60) == 0
    assert stored(agg) == set(agent.made()) and states(agg) == {}


def test_labels_are_counted_and_their_changes_dated(store):
    store.load([summary("hv1", [], at_s, kernel="new" if at_s >= 100 else "old", **({"rack": "a"} if at_s < 50 else {}))
                for at_s in range(0, 200, 10) if at_s not in (80, 90)]
               + [summary("hv2", [], at_s, group="prod" if at_s < 150 else "canary", kernel="old")
                  for at_s in range(0, 200, 10)])

    def uses(*options):
        return [tuple(row.values()) for row in store.json("labels", *options)["labels"]]

    def changes(*options):
        return [(row["time"], row["host"], row["key"], row["from"], row["to"])
                for row in store.json("labels", "--changes", *options)["changes"]]
    assert uses(*WINDOW) == [("host", "kernel", "old", 2), ("host", "kernel", "new", 1), ("host", "rack", "a", 1)]
    assert uses(*WINDOW, "--limit", 1) == [("host", "kernel", "old", 2), ("host", "rack", "a", 1)]
    assert uses(*between(80, 100)) == uses(*WINDOW, "--key", "k*", "--host", "hv2") == [("host", "kernel", "old", 1)]
    rack, kernel, group = changes(*WINDOW)
    assert (rack, kernel, group) == ((at(50), "hv1", "rack", "a", None), (at(100), "hv1", "kernel", "old", "new"),
                                     (at(150), "hv2", "host_group", "prod", "canary"))
    assert changes(*between(100, 150)) == changes(*WINDOW, "--label", "kernel=new") == [kernel]
    assert changes("--until", at(20 * 86400), "--key", "!rack") == changes(*WINDOW, "--limit", 2) == [kernel, group]
    assert "--since looks further back" in store.run("labels").stderr


def test_labels_reach_the_api_a_client_and_prometheus(agg):
    site, start_s = Site(agg), int(time.time()) - 10
    labels = {"a-b": "1", "a.b": "2", "host": "x", "microcode": "0x2b", "rack": 'b"12', "version": "9"}
    for sequence, each in enumerate(({}, labels), 1):
        send(agg, said("hv1", start_s + sequence, sequence, fields={
            "label_keys": [key.encode() for key in each], "label_values": [text.encode() for text in each.values()]}))
    changes = agg.json("labels", "--changes")
    assert {row["key"]: row["to"] for row in changes["changes"]} == labels
    assert json.loads(site.get("/api/v1/labels?changes").body) == changes
    assert run_json(AGG, "labels", "--changes", "--server", site.url,
                    env=os.environ | {"KVMSTAT_TOKEN": site.token}) == changes
    info, = [line for line in site.get("/metrics").body.decode().splitlines() if line.startswith("kvmstat_agent_info")]
    assert info == ('kvmstat_agent_info{host_group="prod",host="hv1",version="test",a_b="1",a_b_2="2",label_host="x",'
                    'microcode="0x2b",rack="b\\"12",label_version="9"} 1')
