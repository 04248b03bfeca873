"""Upgrading a cluster that kvmstat 0.1.0 has written, and may still be running on."""
import concurrent.futures

import pytest

from clickhouse import Cluster, assert_close, database_of, needs_server
from delivery import BACKLOG, SECOND, STORED, Client, request
from harness import Aggregator, json_lines, run, wait_until
from samples import EPOCH_S, WINDOW, between
from test_clickhouse_formats import EVERY_FIELD, columns, format_of
from test_clickhouse_reports import QUESTIONS, assert_equal_reports, fleet
from test_first_release import released, serve_released  # noqa: F401

pytestmark = [pytest.mark.long, pytest.mark.plain]

ALL_DAYS = [between(0, 4 * 86400)]


def fill(released, store, agg):  # noqa: F811
    lines = list(fleet(4))
    run(released / "kvmstat-agg", "import", *store.store_options, "-",
        input=json_lines(lines))
    agg.load(lines)


def migrate_at_once(store):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(store.load, [[EVERY_FIELD]] * 4))


def test_aggregators_that_start_together_migrate_every_shard(released, cluster, new_store, agg):  # noqa: F811
    store = new_store()
    fill(released, store, agg)
    assert_equal_reports(store, agg, ALL_DAYS, QUESTIONS)
    migrate_at_once(store)
    agg.load([EVERY_FIELD])
    assert [format_of(server, database_of(store)) for server in cluster.servers] == [2, 2]
    assert_equal_reports(store, agg, ALL_DAYS, QUESTIONS)
    refused = run(released / "kvmstat-agg", "report", *store.store_options, status=1)
    assert "from a newer release" in refused.stderr


@needs_server
def test_replicas_are_migrated_too(released, agg, spawn, tmp_path):  # noqa: F811
    with Cluster(replicas=2) as own:
        store = Aggregator(tmp_path / "own", spawn, *own.options())
        database = database_of(store)
        each_shard = ",".join(f"{server.url}/{database}" for server in own.servers[::2])
        fill(released, Aggregator(store.dir, spawn, "--clickhouse", each_shard, *own.options()[2:]), agg)
        own.servers[3].kill()
        assert own.servers[3].url in store.run("import", "-", input="", status=1).stderr
        assert not any("cell_measures" in columns(server, database) for server in own.servers[:3])
        assert_equal_reports(store, agg, ALL_DAYS, QUESTIONS[:1])
        own.servers[3].start()
        migrate_at_once(store)
        agg.load([EVERY_FIELD])
        assert_equal_reports(store, agg, ALL_DAYS, QUESTIONS[::3])
        assert {(format_of(server, database), columns(server, database)) for server in own.servers} == {
            (2, columns(own.servers[0], database))}
        news = "SELECT (SELECT count() FROM data FINAL WHERE kind = 'wait'), (SELECT count() FROM slow_samples FINAL)"
        first = [server.sql(news, database) for server in own.servers[::2]]
        assert any(not counts.endswith("\t0") for counts in first)
        wait_until(lambda: [server.sql(news, database) for server in own.servers[1::2]] == first, "the replicas")
        assert own.servers[0].sql("SELECT count() > 0 FROM all_data FINAL WHERE event = 'wakeup'", database) == "1"


def test_a_released_aggregator_goes_on_storing_but_cannot_roll_up(
        released, cluster, new_store, agg, spawn):  # noqa: F811
    store = new_store()
    key = serve_released(released, store, spawn)
    head = {"label_keys": [key.encode() for key in EVERY_FIELD["labels"]],
            "label_values": [value.encode() for value in EVERY_FIELD["labels"].values()]}
    with Client(store.endpoint, key) as client:
        def send(sequence):
            start_ns = (EPOCH_S + 20 + sequence) * SECOND
            message = request("hv1", sequence=sequence, kind=BACKLOG, start_ns=start_ns, **head)
            assert client.ask(message).verdict == STORED
        send(1)
        wait_until(lambda: any(server.sql("SELECT host FROM data WHERE tier = 'minute'", database_of(store))
                               for server in cluster.servers), "it to have rolled up")
        for each in store, agg:
            each.load([EVERY_FIELD])
        send(2)
    store.server.wait_for_log("the store has format 2: upgrade kvmstat-agg")
    agg.run("import", "-", input=store.run("export", *between(20, 30)).stdout)
    for _ in "before this release has rolled it up", "and after":
        for keys in "class", "host", "vm":
            assert_close(*(each.json("report", *WINDOW, "--group-by", keys) for each in (store, agg)))
        store.load([])
