"""enroll, keys and revoke, and what each end says about a key that will not do."""
import os
import stat
import subprocess

import pytest
import zmq

from delivery import MOCK, REFUSED, STORED, Agent, Client, hosts, read_key, request, stored
from harness import AGG, Aggregator, need_root, run, wait_until


def replay(agg, *options, status=0):
    return run(MOCK, "run", "--replay", "--count", 3, "--aggregator", agg.endpoint, *options, status=status)


def test_a_key_made_before_or_while_serving_works_and_names_the_group(agg):
    before = agg.enroll("prod")
    agg.serve()
    during = agg.enroll("lab #2; 'é'", "--host", "hv9")
    replay(agg, "--key-file", before, "--host", "hv1")
    replay(agg, "--key-file", before, "--host", "hv2")
    replay(agg, "--key-file", during)
    assert {name: (row["host_group"], row["key"], row["state"]) for name, row in hosts(agg).items()} == {
        "hv1": ("prod", read_key(before)["id"], "history"),
        "hv2": ("prod", read_key(before)["id"], "history"),
        "hv9": ("lab #2; 'é'", read_key(during)["id"], "history")}
    assert [(key["host"], key["hosts"]) for key in agg.json("keys")["keys"]] == [("hv9", 1), (None, 2)]


def test_secrets_are_private_whatever_the_umask(agg, tmp_path):
    with open(tmp_path / "agent.key", "w") as file:
        os.fchmod(file.fileno(), 0o666)
        subprocess.run([AGG, "enroll", *agg.store_options, "--host-group", "prod"], stdout=file, umask=0, check=True)
    agg.serve(umask=0)
    for path in tmp_path / "agent.key", agg.dir / "server.key", agg.dir / "agents.sock":
        assert stat.S_IMODE(path.stat().st_mode) == 0o600, path
    secret = read_key(tmp_path / "agent.key")["secret-key"].encode()
    assert not any(secret in path.read_bytes() for path in agg.dir.iterdir() if path.is_file())


@pytest.mark.parametrize("first", ["enroll", "serve"])
def test_root_leaves_no_file_of_its_own_in_the_folder_of_the_service(agg, first):
    need_root()
    agg.dir.mkdir(exist_ok=True)
    os.chown(agg.dir, 65534, 65533)
    if first == "serve":
        assert agg.serve().stop() == 0
    agg.run("revoke", read_key(agg.enroll("prod"))["id"])
    agg.run("keys")
    agg.run("hosts")
    owners = {path.name: (path.stat().st_uid, path.stat().st_gid) for path in agg.dir.iterdir()}
    assert "server.key" in owners and set(owners.values()) == {(65534, 65533)}, owners


def test_a_server_key_that_its_group_can_read_is_refused(agg):
    agg.enroll("prod")
    (agg.dir / "server.key").chmod(0o640)
    assert "chmod 600" in agg.run("serve", "--listen", agg.endpoint, status=1).stderr


@pytest.mark.parametrize("options, says", [
    (["--host-group", "test"], 'is for group "prod", not "test"'),
    (["--host", "hv2"], 'is for host "hv1", not "hv2"'),
])
def test_a_key_out_of_its_scope_is_refused_and_both_ends_say_so(agg, options, says):
    key = agg.enroll("prod", "--host", "hv1")
    server = agg.serve()
    assert says in replay(agg, "--key-file", key, *options, status=1).stderr
    server.wait_for_log(says)
    assert hosts(agg) == {}


def test_each_message_is_held_to_the_key(agg):
    key = agg.enroll("prod", "--host", "hv1")
    agg.serve()
    with Client(agg.endpoint, key) as client:
        assert client.ask(request(sequence=1)).verdict == STORED
        assert client.ask(request(sequence=2, group="test")).verdict == REFUSED
        assert client.ask(request(sequence=3, host="hv2")).verdict == REFUSED
        assert "in use by 1 host (hv1)" in agg.run("revoke", read_key(key)["id"], status=1).stderr
        assert client.ask(request(sequence=4)).verdict == STORED
        agg.run("revoke", "--force", read_key(key)["id"])
        reply = client.ask(request(sequence=5))
        assert reply.verdict == REFUSED and "was revoked" in reply.why
    assert agg.json("report")["total"]["sample"] == 6
    assert agg.json("keys")["keys"][0]["revoked"]


def test_an_unknown_key_is_refused_and_both_ends_say_so(agg):
    key = agg.enroll("prod")
    server = agg.serve()
    key.write_text(f"version = 1\nsecret-key = {'12' * 32}\nserver-key = {read_key(key)['server-key']}\n"
                   "host-group = prod\n")
    assert "is unknown there or revoked" in replay(agg, "--key-file", key, status=1).stderr
    server.wait_for_log("refused a connection from 127.0.0.1: key")
    assert "is unknown" in server.log()


def test_a_key_of_another_aggregator_is_named_as_the_cause(agg, tmp_path, spawn):
    server = agg.serve()
    key = Aggregator(tmp_path / "other", spawn).enroll("prod")
    said = replay(agg, "--key-file", key, "--reply-timeout", "1h", status=1).stderr
    assert "may be a key for another aggregator" in said
    server.wait_for_log("its key is unknown, being one for another aggregator")


def test_no_new_server_key_is_made_while_agents_trust_the_old_one(agg, tmp_path, spawn):
    first, other = agg.enroll("prod"), Aggregator(tmp_path / "other", spawn)
    (agg.dir / "server.key").unlink()
    assert "server.key is missing; copy it" in agg.run("serve", "--listen", "none", status=1).stderr
    second = agg.enroll("prod")
    assert read_key(second)["server-key"] == read_key(first)["server-key"]
    other.enroll("prod")
    (other.dir / "server.key").rename(agg.dir / "server.key")
    assert "server.key is another; copy it" in agg.run("serve", "--listen", "none", status=1).stderr
    (agg.dir / "server.key").unlink()
    agg.run("revoke", read_key(first)["id"], "0123", status=1)
    assert not any(key["revoked"] for key in agg.json("keys")["keys"])
    agg.run("revoke", read_key(first)["id"], read_key(second)["id"].upper())
    third = agg.enroll("prod")
    agg.serve()
    replay(agg, "--key-file", third)


def test_tcp_has_no_plain_mode(agg):
    agg.serve()
    with Client(agg.endpoint) as client, client.socket.get_monitor_socket() as monitor:
        client.socket.connect(agg.endpoint.replace("127.0.0.1", "localhost"))
        client.send(request())
        events = []
        while zmq.EVENT_DISCONNECTED not in events:
            assert monitor.poll(60000)
            events.append(int.from_bytes(monitor.recv_multipart()[0][:2], "little"))
        client.socket.disable_monitor()
    assert zmq.EVENT_HANDSHAKE_SUCCEEDED not in events and hosts(agg) == {}


def test_a_revoked_agent_keeps_its_summaries_until_it_has_a_new_key(agg, spawn, tmp_path):
    key = agg.enroll("prod")
    server = agg.serve()
    agent = Agent(spawn, tmp_path, "hv1", "--aggregator", agg.endpoint).start("--key-file", key)
    wait_until(lambda: hosts(agg), "the host")
    agg.run("revoke", "--force", read_key(key)["id"])
    agent.process.wait_for_log("was revoked")
    agent.process.wait_for_log("is unknown there or revoked")
    server.wait_for_log("refused host hv1")
    agent.process.stop()
    assert agent.spooled()
    agent.start("--key-file", agg.enroll("prod")).drain()
    assert stored(agg) == set(agent.made())


def test_backlog_of_a_former_group_stays_spooled_and_holds_nothing_up(agg, spawn, tmp_path):
    agent = Agent(spawn, tmp_path, "hv1", "--aggregator", agg.endpoint)
    agent.start("--key-file", agg.enroll("old"), "--count", 2).process.child.wait()
    agg.serve()
    agent.start("--key-file", agg.enroll("new")).process.wait_for_log("of an earlier run stay in the spool")
    wait_until(lambda: "hv1.1-5" in stored(agg), "live summaries")
    agent.process.stop()
    assert agent.spooled() == ["hv1.0-1", "hv1.0-2"]


def test_a_key_file_as_people_save_it_means_the_same(agg):
    key = agg.enroll("prod")
    agg.serve()
    lines = [f"  {name.upper().replace('-', '_')}={value}  ; ours" for name, value in read_key(key).items()]
    key.write_text("\ufeff" + "\r\n".join(lines))
    replay(agg, "--key-file", key, "--host", "hv1")
    assert hosts(agg)["hv1"]["host_group"] == "prod"


@pytest.mark.parametrize("spoil, says", [
    (lambda key: key.chmod(0o644), "chmod 600"),
    (lambda key: key.unlink(), "No such file"),
    (lambda key: key.write_text(""), "has no version"),
    (lambda key: key.write_text(key.read_text().replace("version = 1", "version = 2")), "of version 2"),
    (lambda key: key.write_text(key.read_text().replace("secret-key = ", "secret-key = 0")), ":4: secret-key must"),
    (lambda key: key.write_text(key.read_text().replace("server-key", "sever-key")), "server-key"),
    (lambda key: key.write_text(key.read_text().replace("id = ", "id = 0")), "is damaged"),
    (lambda key: key.write_text(key.read_text() * 2), "holds one key"),
    (lambda key: key.write_text(read_key(key)["secret-key"]), ":1: not a key file"),
])
def test_a_bad_key_file_gets_one_line_that_shows_no_secret(agg, spoil, says):
    key = agg.enroll("prod")
    secret = read_key(key)["secret-key"]
    spoil(key)
    said = replay(agg, "--key-file", key, status=1).stderr
    assert says in said and said.count("\n") == 1 and secret not in said


def test_wrong_usage_says_what_to_do(agg):
    assert "--host-group NAME" in agg.run("enroll", status=2).stderr
    assert "control character" in agg.run("enroll", "--host-group", "a\nhost = b", status=2).stderr
    agg.enroll("prod")
    assert "kvmstat-agg keys" in agg.run("revoke", "0123", status=1).stderr
    assert "kvmstat-agg enroll" in replay(agg, status=2).stderr
