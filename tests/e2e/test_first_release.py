"""Today's programs beside those of 0.1.0, which are built from git's history."""
import json
import shutil

import pytest

from delivery import Agent, hosts
from harness import AGENT, BUILD, DATA, FOR_EVER, ROOT, Aggregator, need, run, run_json, wait_until

pytestmark = [pytest.mark.long, pytest.mark.plain]

COMMIT = "98a0da2"
RECORDING = DATA / "recordings" / "amd-6.1.dat"
DAY = ["--since", "2026-01-01T00:00:00Z", "--until", "2026-01-02T00:00:00Z"]


@pytest.fixture(scope="module")
def released():
    """The folder of its programs."""
    source = BUILD / "release-0.1.0"
    if not source.exists():
        archive = run("git", "-C", ROOT, "archive", COMMIT, text=False, status=None)
        need(archive.returncode == 0, "git's history")
        source.mkdir()
        run("tar", "-xC", source, input=archive.stdout, text=False)
    run("cmake", "-S", source, "-B", source / "build")
    run("cmake", "--build", source / "build", "-j2", timeout=550)
    return source / "build"


def replay(agent, store, key):
    run(agent, "replay", RECORDING, "--aggregator", store.endpoint, "--key-file", key, "--host", "hv1",
        "--start", "2026-01-01T00:00:00Z")


def counts(report):
    return sorted((row["ev_name"], row["sample"], row["time"], row["max_t"]) for row in report["rows"])


def serve_released(released, store, spawn):
    key = store.dir.parent / "released.key"
    key.touch(0o600)
    key.write_text(run(released / "kvmstat-agg", "enroll", *store.store_options, "--host-group", "prod").stdout)
    store.server = spawn(released / "kvmstat-agg", "serve", *store.store_options, "--listen", store.endpoint,
                         *(option for option in FOR_EVER if "slow-exits" not in option))
    store.server.wait_for_log("kvmstat-agg: ready")
    return key


def test_its_agent_works_with_this_aggregator(released, agg):
    key = agg.enroll("prod")
    agg.serve()
    replay(released / "kvmstat-agent", agg, key)
    assert counts(agg.json("report", *DAY)) == counts(run_json(released / "kvmstat-agent", "report", RECORDING))


def test_this_agent_works_with_its_aggregator_and_the_store_survives_the_upgrade(released, agg, spawn, tmp_path):
    key = serve_released(released, agg, spawn)
    replay(AGENT, agg, key)
    before = run_json(released / "kvmstat-agg", "report", *agg.store_options, *DAY)
    assert counts(before) == counts(run_json(AGENT, "report", RECORDING))
    exported = run(released / "kvmstat-agg", "export", *agg.store_options).stdout
    assert agg.server.stop() == 0

    agg.serve(*FOR_EVER)
    replay(AGENT, agg, key)
    assert counts(agg.json("report", *DAY)) == counts(before)
    copy = Aggregator(tmp_path / "copy", spawn)
    copy.run("import", "-", input=exported)
    assert counts(copy.json("report", *DAY)) == counts(before)


def test_its_aggregator_gets_what_it_understands_of_a_spool_of_format_2(released, agg, spawn, tmp_path):
    key = serve_released(released, agg, spawn)
    agent = Agent(spawn, tmp_path / "state", "hv1", "--aggregator", agg.endpoint, "--key-file", key)
    agent.spool.mkdir(parents=True)
    shutil.copy(DATA / "formats" / "spool-2.summary", agent.spool / "0000000001-1767225600000000000.summary")
    agent.start().drain()
    assert "is sent only what it understands" in agent.process.log() and "malformed" not in agg.server.log()

    sent = json.loads((DATA / "formats" / "export-2.jsonl").read_text())
    kept = [cell for cell in sent["cells"] if cell["event"] == "vmexit" and cell["ev_name"] != "STOPPED"]
    report = run_json(released / "kvmstat-agg", "report", *agg.store_options, *DAY)
    assert [(row["ev_name"], row["time"]) for row in report["rows"]] == [
        ("MSR_WRITE", sum(cell["time"] for cell in kept))]

    # The aggregator can be upgraded under a running agent.
    agent.start()
    agent.process.wait_for_log("connected to")
    agg.server.stop()
    agg.serve()
    wait_until(lambda: agent.process.log().count("connected to") == 2, "the agent to be back")
    assert hosts(agg)["hv1"]["dropped_quanta"] == 0


def test_its_aggregator_takes_an_ephemeral_stop_for_a_plain_one_which_later_ends_the_coverage(released, agg, spawn,
                                                                                              tmp_path):
    key = serve_released(released, agg, spawn)
    agent = Agent(spawn, tmp_path / "state", "hv1", "--aggregator", agg.endpoint, "--key-file", key, "--ephemeral")
    agent.start().drain()
    assert "which --ephemeral is not" in agent.process.log()
    assert agg.server.stop() == 0
    agg.serve()
    assert hosts(agg)["hv1"]["state"] == "stopped"
    wait_until(lambda: '"origin":"stopped"' in agg.run("export", "--since", "1h").stdout, "the upkeep")
