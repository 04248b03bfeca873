"""Two aggregators on two shards: what is resent counts once, and what dies loses nothing."""
import concurrent.futures
import json
import random
import signal
import time
import urllib.request

import pytest

from alerting import Alertmanager, Hosts, Webhook
from clickhouse import Cluster, Gate, database_of, twin_of
from delivery import BACKLOG, LATER, SECOND, STORED, Agent, Client, read_key, request, stored
from harness import DIRECT, Aggregator, free_port, wait_until

DAY_S = 86400
# An agent's backlog from before yesterday, so that all its periods have closed.
START_S = (int(time.time()) // DAY_S - 2) * DAY_S


def old(host, sequence):
    return request(host, sequence=sequence, kind=BACKLOG, start_ns=(START_S + sequence) * SECOND, lost_events=1)


def totals(store):
    """The samples that each level holds, from days down to minutes."""
    return {store.json("report", "--since", f"@{START_S}", "--until", f"@{START_S + length_s}", "--group-by", keys)
            ["total"]["sample"] for length_s in (DAY_S, 3600, 60) for keys in ("ev_name", "host", "vm")}


def tiers(running, store):
    """Those that have data, on every shard."""
    return set.intersection(*(set(server.sql("SELECT DISTINCT tier FROM data WHERE detail = 'mark'",
                                             database_of(store)).split()) for server in running.servers))


def test_a_summary_sent_to_both_at_once_counts_once_at_every_level(cluster, new_store):
    first = new_store()
    key = first.enroll("prod")
    second = twin_of(first)
    first.serve()
    second.serve()
    messages = [old(f"hv{host}", sequence) for host in range(6) for sequence in range(1, 11)]
    with Client(first.endpoint, key) as one, Client(second.endpoint, key) as other:
        for part in messages[::2], messages:
            for message in part:
                one.send(message)
                other.send(message)
            assert {client.reply().verdict for client in (one, other) for _ in part} == {STORED}
            assert totals(second) == {3 * len(part)}
            first.load([])  # ends by rolling up all that has closed
            assert len(tiers(cluster, first)) == 8
            assert totals(first) == {3 * len(part)}
    assert [(row["lost_events"], row["missing_quanta"]) for row in first.json("hosts")["hosts"]] == [(10, 0)] * 6


def test_a_key_is_enrolled_and_revoked_once_for_all(cluster, new_store, spawn, tmp_path):
    first = new_store()
    first.serve()
    second = twin_of(first)
    second.serve()
    key = first.enroll("prod")
    agent = Agent(spawn, tmp_path, "hv1", "--aggregator", second.endpoint, "--key-file", key).start()
    wait_until(lambda: stored(first), "the second aggregator to take the key")
    first.run("revoke", "--force", read_key(key)["id"])
    agent.process.wait_for_log("revoked")
    secret = read_key(first.dir / "server.key")["secret-key"]
    assert secret not in cluster.servers[0].sql("SELECT * FROM records", database_of(first))


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 6))])
def test_killing_an_aggregator_and_then_a_shard_loses_nothing_and_doubles_nothing(spawn, tmp_path, seed):
    rng = random.Random(seed)
    with Cluster(same_port=False) as own:
        first = Aggregator(tmp_path / "data", spawn, *own.options())
        key = first.enroll("prod")
        both = [first, twin_of(first)]
        agents = [Agent(spawn, tmp_path, f"hv{number}", "--key-file", key, "--cells", 50, "--time-quantum", "500ms",
                        *(word for each in both for word in ("--aggregator", each.endpoint))) for number in range(6)]
        for aggregator in both:
            aggregator.serve()
        for agent in agents:
            agent.start()

        def all_arrive():
            agents[0].wait_for_more(1)
            made = {name for agent in agents for name in agent.made()}
            wait_until(lambda: made <= stored(first) or time.sleep(0.3), "all that was made so far")
            time.sleep(rng.uniform(0, 0.5))

        for aggregator in both:
            all_arrive()
            aggregator.server.stop(signal.SIGKILL)
            all_arrive()
            aggregator.serve()
        shard = own.servers[seed % 2]
        shard.kill()
        for command in "report", "hosts", "export":
            failed = first.run(command, status=1)
            assert shard.url in failed.stderr and not failed.stdout
        wait_until(lambda: any("agents keep them" in each.server.log() for each in both), "a batch to be put off")
        shard.start()
        all_arrive()
        with concurrent.futures.ThreadPoolExecutor(len(agents)) as pool:
            list(pool.map(Agent.drain, agents))
        made = {name for agent in agents for name in agent.made()}
        assert stored(first) | {name for agent in agents for name in agent.spooled()} == made
        for aggregator in both:
            assert aggregator.server.stop() == 0
        first.load([])
        samples = sum(int(name.rpartition("-")[2]) for name in stored(first))
        for keys in "ev_name", "host", "vm":
            assert first.json("report", "--since", "2d", "--until", f"@{int(time.time()) + 2 * DAY_S}", "--ev-name",
                              "r0", "--group-by", keys)["total"]["sample"] == samples


def test_a_summary_cut_off_at_any_step_counts_once_even_if_resent_after_its_detail_expired(
        cluster, spawn, tmp_path):
    server, steps = cluster.servers[0], ("profiles", "data", "hosts", "spans")
    with Gate(server) as gate:
        store = Aggregator(tmp_path / "data", spawn, "--clickhouse", f"{gate.url}/cut_off")
        key = store.enroll("prod")
        store.serve()
        with Client(store.endpoint, key) as client:
            for table in steps:
                gate.refuse_inserts(table)
                assert client.ask(old(table, 1)).verdict == LATER
            gate.refuse_inserts(None)
            assert client.ask(old("whole", 1)).verdict == STORED
            store.load([])
            wait_until(lambda: server.sql("SELECT count() FROM expiry WHERE state = 1 AND level = 0", "cut_off") != "0",
                       "the detail to expire")
            for host in (*steps, "whole"):
                assert client.ask(old(host, 1)).verdict == STORED
            assert client.ask(old("whole", 2)).verdict == STORED
        assert totals(store) == {3 * 6}
        assert store.server.stop() == 0
        store.load([])
        assert totals(store) == {3 * 6}


@pytest.mark.parametrize("rule, learn_s", [
    pytest.param("[alert slow]\nlimit = mean_t > 2us\n", 0, id="limit"),
    pytest.param("[alert default]\nbaseline = 40s\nwarm-up = 5s\n", 25, id="latency", marks=pytest.mark.long)])
def test_two_aggregators_page_once_and_serve_one_page(new_store, spawn, tmp_path, rule, learn_s):
    config = tmp_path / "agg.conf"
    config.write_text(rule + "step = 5s\ndelay = 3s\nfor = 5s\n")
    first = new_store()
    first.enroll("prod")
    both = {first: free_port(), twin_of(first): free_port()}
    with Webhook() as pager, Webhook() as hook:
        manager = Alertmanager(spawn, tmp_path, pager)
        for aggregator, port in both.items():
            aggregator.serve("--config", config, "--alertmanager", manager.url, "--webhook", hook.url, "--http", port)
        with Hosts(first, ["hv1", "hv2"], history_s=3) as hosts:
            wait_until(lambda: hosts.next_s > hosts.first_s + 3 + learn_s, "a baseline")
            hosts.mean_ns["hv1"] = 4000
            wait_until(lambda: pager.events and hook.events, "a page")
            paged_s = hosts.next_s
            wait_until(lambda: hosts.next_s > paged_s + 2, "the time in which a second page would come")
            assert [alert["labels"]["host"] for alert in manager.firing()] == ["hv1"]
            assert [event["status"] for event in pager.events] == ["firing"]
            [alert] = first.json("alerts", "--firing")["alerts"]
            assert hook.story() == [("firing", alert["id"])]

        for aggregator, port in both.items():
            def get(path):
                headers = {"Authorization": "Bearer " + (aggregator.dir / "token").read_text().strip()}
                return DIRECT.open(urllib.request.Request(f"http://127.0.0.1:{port}/{path}", headers=headers)).read()
            window = f"since=@{hosts.first_s}&until=@{hosts.first_s + 4}"
            assert json.loads(get(f"api/v1/report?{window}&format=json"))["total"]["sample"] == 8 * Hosts.EXITS
            assert json.loads(get("api/v1/alerts?format=json"))["alerts"][0]["id"] == alert["id"]
            assert json.loads(get("api/v1/overview"))
            assert b'host="hv2"' in get("metrics")


def test_the_other_aggregator_takes_over_and_repeats_no_webhook(cluster, new_store, tmp_path):
    config = tmp_path / "agg.conf"
    config.write_text("[alert default]\nlatency = off\n"
                      "[alert slow]\nlimit = mean_t > 2us\nstep = 2s\ndelay = 3s\nfor = 2s\nclear = 2s\n")
    first = new_store()
    first.enroll("prod")
    second = twin_of(first)

    def records(prefix):
        return cluster.servers[0].sql(f"SELECT data FROM records FINAL WHERE concat(kind, ' ', name) LIKE '{prefix}%'",
                                      database_of(first))

    with Webhook() as hook:
        first.serve("--config", config, "--webhook", hook.url)
        wait_until(lambda: records("leases.1 slow/") and records("leases.1 told/"), "the first to have the leases")
        second.serve("--config", config, "--webhook", hook.url)
        with Hosts(second, ["hv1", "hv2"], history_s=3) as hosts:
            hosts.mean_ns["hv1"] = 4000
            alert = hook.wait_for("firing")["alert"]
            wait_until(lambda: records("alerts.1 told/").count(alert["id"]) == 1, "the delivery to be recorded")
            first.server.stop(signal.SIGKILL)
            wait_until(lambda: second.dir.name in records("leases.1 told/"), "the second to take over")
            hosts.mean_ns["hv1"] = 1000
            hook.wait_for("resolved", outcome="recovered")
    assert hook.story() == [("firing", alert["id"]), ("resolved", alert["id"])]
