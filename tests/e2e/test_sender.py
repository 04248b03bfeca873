"""The agent's end of the wire: addresses, the spool, fail-over and clocks."""
import datetime
import os
import shutil
import signal
import time

import pytest
import zmq

from delivery import (BACKLOG, HELLO, LIVE, MOCK, SECOND, SPOOL_HEADER_BYTES, STORED, WELCOME, Agent, Disk, Proxy,
                      hosts, schema, stored)
from harness import DATA, Aggregator, free_port, need_root, run, wait_until
from wall_clock import Clock


@pytest.fixture
def agent(agg, spawn, tmp_path):
    return Agent(spawn, tmp_path / "state", "hv1", "--aggregator", agg.endpoint, "--key-file", agg.enroll("prod"))


@pytest.fixture
def mock_aggregator(tmp_path, spawn):
    """A ROUTER that the test answers for. It goes before the agents, which so have nobody to wait for."""
    with zmq.Context.instance().socket(zmq.ROUTER) as router:
        router.linger, router.rcvtimeo = 0, 60000
        router.bind(f"ipc://{tmp_path}/mock.sock")
        yield router


def answer(router, received=None, **more):
    """Accepts one request, by default the next, and returns it."""
    peer, data = received or router.recv_multipart()
    asked = schema("Request").FromString(data)
    fields = dict(version=1, verdict=WELCOME if asked.kind == HELLO else STORED, token=asked.token,
                  sent_ns=asked.sent_ns, now_ns=time.time_ns(), store_id="mock")
    router.send_multipart([peer, schema("Reply")(**fields | more).SerializeToString()])
    return asked


def test_a_live_agent_reports_itself_and_sends_its_part_quantum_at_sigterm(agg, agent):
    agg.serve()
    agent.start("--label", "rack = b12", "--time-quantum", "1h").process.wait_for_log("connected to")
    assert agent.process.stop() == 0
    row = hosts(agg)["hv1"]
    assert (row["state"], row["labels"], row["spooled_bytes"]) == ("stopped", {"rack": "b12"}, 0)
    assert row["version"] and row["resident_bytes"] > 1 << 20 and row["cpu_percent"] >= 0
    assert stored(agg, "--since", "2h") == set(agent.made()) and agent.files() == []


def test_a_restart_shows_as_a_loss_even_if_the_agent_is_back_within_the_quantum(agg, agent):
    agg.serve()
    for how, lost in (signal.SIGTERM, 0), (signal.SIGKILL, 0), (signal.SIGTERM, 1), (signal.SIGTERM, 2):
        agent.start("--time-quantum", "1h").process.wait_for_log("connected to")
        agent.process.stop(how)
        assert agg.json("report", "--since", "2h")["coverage"]["lost_events"] == lost
    assert ["was killed" in process.log() for process in agent.runs] == [False, False, True, False]


def test_a_second_agent_of_one_name_does_not_hide_a_kill_of_the_first(agent):
    first = agent.start("--time-quantum", "1h").process
    first.wait_for_log("trying again")
    agent.start().process.wait_for_log("another agent is running")
    assert agent.process.child.wait() == 1
    first.stop(signal.SIGKILL)
    agent.start().process.wait_for_log("was killed")


def test_a_summary_past_the_size_of_a_message_keeps_what_fits_and_counts_the_rest(agent):
    assert agent.start("--count", 1, "--cells", 500_000).process.child.wait() == 0
    [path] = agent.files()
    summary = schema("Spooled").FromString(path.read_bytes()[SPOOL_HEADER_BYTES:]).summary
    assert (len(summary.cell_count), summary.lost_events) == (250_000, 250_000)
    assert "count as lost" in agent.process.log()


def test_addresses_as_people_write_them(tmp_path, spawn):
    agg = Aggregator(tmp_path / ("long" * 30), spawn)
    key, port = agg.enroll("prod"), free_port()
    agg.serve("--listen", f"localhost:{port}")
    for address in (f"localhost:{port}", f"TCP://127.0.0.1:{port}/", f"[::ffff:127.0.0.1]:{port}",
                    f"127.0.0.1:{free_port()}, 127.0.0.1:{port}"):
        assert run(MOCK, "run", "--probe", "--key-file", key, "--aggregator", address).stdout == "0\n"
    for address in agg.local_endpoint, agg.dir:
        assert run(MOCK, "run", "--probe", "--aggregator", address).stdout == "0\n"


def test_a_replay_needs_no_root_and_no_state_and_runs_beside_its_host_s_agent(agg, agent, tmp_path):
    need_root()
    agg.serve()
    agent.start().process.wait_for_log("connected to")
    with open(agg.enroll("prod")) as key, open(MOCK, "rb") as program:
        os.fchown(key.fileno(), 65534, 65534)
        run(f"/proc/self/fd/{program.fileno()}", "run", "--replay", "--count", 2000, "--host", "hv1", "--aggregator",
            agg.endpoint, "--key-file", f"/proc/self/fd/{key.fileno()}", user=65534, cwd="/",
            pass_fds=[key.fileno(), program.fileno()])
    assert len(stored(agg, "--vm", "vm-*")) == 2000
    wait_until(lambda: hosts(agg)["hv1"]["state"] == "ok", "the live agent")


def test_a_replay_that_nobody_answers_fails(agg):
    said = run(MOCK, "run", "--replay", "--count", 1, "--aggregator", agg.endpoint, "--key-file", agg.enroll("prod"),
               "--reply-timeout", "200ms", status=1).stderr
    assert "is `kvmstat-agg serve` running" in said or "no answer" in said


def test_agents_share_a_state_folder_unless_they_share_a_name(agg, agent, spawn, tmp_path):
    agg.serve()
    agent.start().process.wait_for_log("connected to")
    assert "another agent is running as host hv1" in run(MOCK, "run", *agent.options, status=1).stderr
    run(MOCK, "run", *agent.options, "--host", "../hv 2", "--count", 1)
    assert "../hv 2" in hosts(agg) and len(list((tmp_path / "state").iterdir())) == 2


def test_an_agent_points_out_the_spool_of_its_former_name(agent):
    run(MOCK, "run", *agent.options, "--count", 1)
    assert f"{agent.spool} holds summaries" in run(MOCK, "run", *agent.options, "--host", "hv2", "--count", 1).stderr


def test_after_an_outage_the_newest_goes_first_and_the_backlog_keeps_to_its_pauses(mock_aggregator, spawn, tmp_path):
    agent = Agent(spawn, tmp_path, "hv1")
    agent.start("--aggregator", tmp_path / "none.sock", "--time-quantum", "10ms", "--count", 6).process.child.wait()
    agent.start("--aggregator", mock_aggregator.last_endpoint.decode(), "--time-quantum", "20ms")
    wait_until(lambda: len(agent.files()) >= 9, "this run's summaries")
    asked = []
    while b"hv1.0-1" not in (name for each in asked for name in each.summary.vm_name):
        asked.append(answer(mock_aggregator, pause_ns=0 if not asked else 1))
    live = [each.summary.sequence for each in asked if each.kind == LIVE]
    backlog = [each.summary.vm_name[0].decode() for each in asked if each.kind == BACKLOG]
    assert [each.kind for each in asked[:2]] == [HELLO, LIVE] and live == sorted(live) and live[0] >= 3
    assert backlog == [f"hv1.1-{n}" for n in range(live[0] - 1, 0, -1)] + [f"hv1.0-{n}" for n in range(6, 0, -1)]


def test_a_long_pause_holds_the_backlog_but_not_live_summaries(mock_aggregator, spawn, tmp_path):
    agent = Agent(spawn, tmp_path, "hv1", "--time-quantum", "20ms")
    agent.start("--aggregator", tmp_path / "none.sock", "--count", 5).process.child.wait()
    agent.start("--aggregator", mock_aggregator.last_endpoint.decode())
    while answer(mock_aggregator).kind == HELLO:
        pass
    kinds = [answer(mock_aggregator, pause_ns=60 * SECOND).kind for _ in range(30)]
    assert kinds.count(LIVE) >= 28


def test_a_summary_whose_acknowledgement_is_lost_is_resent_with_the_same_start(mock_aggregator, spawn, tmp_path):
    agent = Agent(spawn, tmp_path, "hv1", "--aggregator", mock_aggregator.last_endpoint.decode()).start()
    wait_until(agent.files, "a summary that is not yet dated")
    answer(mock_aggregator)
    first = schema("Request").FromString(mock_aggregator.recv_multipart()[1]).summary
    agent.process.stop(signal.SIGKILL)
    agent.start()
    again = None
    while not again or (again.kind, again.summary.vm_name) != (BACKLOG, first.vm_name):
        again = answer(mock_aggregator, now_ns=time.time_ns() + 3600 * SECOND)
    assert again.summary == first


def test_backlog_goes_even_while_a_live_summary_is_always_unanswered(mock_aggregator, spawn, tmp_path):
    agent = Agent(spawn, tmp_path, "hv1", "--time-quantum", "20ms")
    agent.start("--aggregator", tmp_path / "nobody.sock", "--count", 9).process.child.wait()
    agent.start("--aggregator", tmp_path / "mock.sock").wait_for_more(1)
    held, waiting = None, set(agent.made(agent.runs[0]))
    for _ in range(500):
        received = mock_aggregator.recv_multipart()
        if schema("Request").FromString(received[1]).kind == LIVE:
            held, received = received, held
        if received:
            waiting -= {name.decode() for name in answer(mock_aggregator, received).summary.vm_name}
        if not waiting:
            break
    assert not waiting


def test_lost_acknowledgements_time_out_and_count_once(agg, spawn, tmp_path):
    key = agg.enroll("prod")
    agg.serve()
    proxy = Proxy(agg.endpoint)
    agent = Agent(spawn, tmp_path, "hv1", "--aggregator", proxy.endpoint, "--key-file", key).start(
        "--reply-timeout", "1s")
    agent.process.wait_for_log("connected to")
    proxy.swallow_replies = True
    agent.process.wait_for_log("no answer for 1s")
    proxy.swallow_replies = False
    agent.drain()
    proxy.close()
    assert stored(agg) == set(agent.made())


def test_a_full_spool_drops_the_oldest_and_the_gap_shows(agg, agent):
    agent.start("--spool-size", "20K", "--time-quantum", "50ms", "--count", 12).process.child.wait()
    assert "the spool is full" in agent.process.log()
    assert agent.spooled() == [f"hv1.0-{n}" for n in range(8, 13)]
    agg.serve()
    agent.start("--time-quantum", "50ms").drain()
    assert stored(agg) == set(agent.made()) - {f"hv1.0-{n}" for n in range(1, 8)}
    assert hosts(agg)["hv1"]["dropped_quanta"] == 7
    assert hosts(agg)["hv1"]["missing_quanta"] >= 7
    assert agg.json("report")["coverage"]["missing_quanta"] >= 7


def test_damaged_spool_files_are_dropped_and_the_rest_is_sent(agg, agent):
    agent.start("--time-quantum", "20ms", "--count", 6).process.child.wait()
    files = agent.files()
    files[1].write_bytes(b"")
    files[2].write_bytes(files[2].read_bytes().replace(b"hv1.0-3", b"hv1.0-4"))
    os.truncate(files[5], 40)
    (agent.spool / "notes.txt").write_text("not ours")
    agg.serve()
    agent.start().drain()
    assert stored(agg) == set(agent.made()) - {"hv1.0-2", "hv1.0-3", "hv1.0-6"}
    assert "cut short or damaged" in agent.process.log() and hosts(agg)["hv1"]["dropped_quanta"] == 3
    assert hosts(agg)["hv1"]["missing_quanta"] >= 2
    assert (agent.spool / "notes.txt").exists()


def test_the_first_release_s_spool_is_sent(agg, agent):
    shutil.copytree(DATA / "formats" / "spool-1", agent.spool)
    agg.serve()
    agent.start().drain()
    report = agg.json("report", "--since", "2026-01-01T00:00:00Z", "--until", "2026-01-01T00:01:00Z")
    assert report["total"]["sample"] == 3


def test_with_a_full_disk_the_agent_spools_in_memory_until_there_is_room(agg, spawn, tmp_path):
    with Disk(tmp_path / "disk", "1m") as disk:
        agent = Agent(spawn, disk.path, "hv1", "--aggregator", agg.endpoint, "--key-file", agg.enroll("prod"))
        disk.fill()
        agent.start().process.wait_for_log("No space left on device")
        agent.wait_for_more(2)
        disk.free()
        agent.process.stop()
        assert agent.spooled() == list(agent.made())
        disk.fill()
        agg.serve()
        agent.start().drain()
        assert stored(agg) == set(agent.made())


def test_an_agent_fails_over_within_its_store_and_never_to_another(agg, spawn, tmp_path):
    key, twin, other = agg.enroll("prod"), Aggregator(agg.dir, spawn), Aggregator(tmp_path / "other", spawn)
    agg.serve()
    other.serve()
    agent = Agent(spawn, tmp_path, "hv1", "--key-file", key, "--aggregator",
                  f"{agg.endpoint},{other.local_endpoint},{twin.endpoint}")
    agent.start().process.wait_for_log(f"connected to {agg.endpoint}")
    agg.server.stop(signal.SIGKILL)
    agent.process.wait_for_log("never splits its data")
    agent.process.stop()
    agent.start().process.wait_for_log("never splits its data")
    twin.serve()
    agent.drain()
    assert stored(agg) == set(agent.made()) and hosts(other) == {}


def test_an_agent_follows_a_store_that_was_replaced(agg, spawn, tmp_path):
    agg.serve()
    agent = Agent(spawn, tmp_path, "hv1", "--aggregator", agg.dir / "agents.sock").start()
    agent.process.wait_for_log("connected to")
    agg.server.stop()
    shutil.rmtree(agg.dir)
    agg.serve()
    agent.process.wait_for_log("from now on sending to store")
    wait_until(lambda: stored(agg), "summaries")


@pytest.mark.plain
@pytest.mark.parametrize("skew, stepped_to", [(-49, -49), (86400, 86400), (0, -3600), (86400, 0)])
def test_a_wrong_clock_moves_no_data(agg, agent, tmp_path, skew, stepped_to):
    clock, quantum_ns = Clock(tmp_path / "clock", skew), SECOND // 5
    options = dict(env=clock.environment | {"FAKETIME_NO_CACHE": "1"})
    # Neither this run nor the start of the next has an aggregator to ask.
    agent.start("--time-quantum", "200ms", "--count", 2, **options).process.child.wait()
    agent.start("--time-quantum", "200ms", **options).wait_for_more(1)
    agg.serve()
    agent.process.wait_for_log("connected to")
    clock.set(stepped_to)
    agent.wait_for_more(2)
    agent.drain()

    offset_ns = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    rows = agg.json("report", "--group-by", "vm", "--time-quantum", "200ms", "--until",
                    f"@{int(time.time()) + 9}")["rows"]
    landed = {row["vm"]: datetime.datetime.fromisoformat(row["quantum"]).timestamp() * SECOND for row in rows}
    assert landed.keys() == agent.made().keys()
    for name, boot_ns in agent.made().items():
        assert abs(landed[name] - boot_ns - offset_ns) <= quantum_ns, name
    assert round(hosts(agg)["hv1"]["skew_ns"] / SECOND) == stepped_to
    assert not stepped_to or "this host's clock is" in agent.process.log()
