"""The aggregator's end of the wire: what it accepts, what it drops, and what `hosts` then shows."""
import math
import re
import socket
import threading
import time

import pytest

from delivery import (BACKLOG, HELLO, HISTORY, INVALID, LATER, SECOND, STORED, WELCOME, Client, Disk, hosts,
                      read_key, request, schema)
from harness import DATA, Aggregator, free_port, wait_until

MALFORMED = [
    (dict(host=""), "host: must not be empty"),
    (dict(host="x" * 256), "host: longer than"),
    (dict(group="a\0b"), "host_group: not UTF-8"),
    (dict(vm_name=[b"\xc0\xaf"]), "cells[0].vm: not UTF-8"),
    (dict(label_keys=[b"b", b"a"], label_values=[b"", b""]), "labels.a: repeated"),
    (dict(label_keys=[b"k"] * 200, label_values=[b""] * 200), "limit of 128 labels"),
    (dict(length_ns=0), "length_ns"),
    (dict(start_ns=2**63), "start"),
    (dict(reason_event=[9]), "cells[0].event"),
    (dict(cell_vm=[1]), "cells[0].vm"),
    (dict(cell_m2=[math.nan]), "cells[0].m2"),
    (dict(cell_m2=[math.inf]), "cells[0].m2"),
    (dict(cell_m2=[]), "differ in length"),
    (dict(cell_min_ns=[1001]), "cells[0].min_t"),
    (dict(cell_total_ns=[3001]), "cells[0].time"),
    (dict(cell_count=[0]), "cells[0].sample"),
    (dict(bucket_counts=[2]), "add up to 2"),
    (dict(bucket_bits=b"\2"), "outside min_t to max_t"),
    (dict(bucket_bits=b"\3"), "counts are missing"),
    (dict(bucket_bits=b"\1\1"), "belong to no cell"),
]


def local(agg):
    return Client(agg.local_endpoint)


def samples(agg, *selection):
    return agg.json("report", *selection)["total"]["sample"]


def test_a_resent_summary_counts_once_even_after_a_kill(agg):
    message = request()
    for _ in range(2):
        server = agg.serve()
        with local(agg) as client:
            assert [client.ask(message).verdict for _ in range(2)] == [STORED, STORED]
        server.stop(9)
    assert samples(agg) == 3


def test_malformed_messages_are_dropped_with_their_cause(agg):
    key = agg.enroll("prod")
    server = agg.serve()
    with Client(agg.endpoint, key) as client:
        for fields, says in MALFORMED:
            reply = client.ask(request(**fields))
            assert reply.verdict == INVALID and says in reply.why, fields
        valid = request().SerializeToString()
        # The last is 8 MB of empty names, which protobuf-c would blow up to over 200 MB.
        for rubbish in b"", b"\xff" * 100, valid[:-1], request(vm_name=[b""] * 2_700_000):
            assert client.ask(rubbish).verdict == INVALID
        client.socket.send_multipart([valid, valid])
        assert "one frame" in client.reply().why
        assert client.ask(valid).verdict == STORED
    assert samples(agg) == 3
    assert server.log().count("dropped a malformed message from 127.0.0.1 with key") == 1


def test_a_frame_past_the_limit_ends_only_its_connection(agg):
    agg.serve()
    with local(agg) as client, local(agg) as other:
        client.send(bytes(17 << 20))
        assert other.ask(request()).verdict == STORED
        wait_until(lambda: client.send(request(sequence=2)) or client.socket.poll(200), "a new connection")
        assert client.reply().verdict == STORED


def test_a_later_agent_is_welcomed_and_told_which_version_to_speak(agg):
    agg.serve()
    with local(agg) as client:
        reply = client.ask(schema("Request")(version=9, kind=HELLO, host=b"hv1", host_group=b"prod"))
        assert (reply.verdict, reply.version) == (WELCOME, 2) and reply.store_id
        unknown_field = b"\xf8\x07\x01"
        assert client.ask(request().SerializeToString() + unknown_field).verdict == STORED
        later = request(sequence=2)
        later.version = 3
        assert client.ask(later).verdict == LATER


def test_the_first_release_s_message_is_accepted(agg):
    agg.serve()
    with local(agg) as client:
        assert client.ask((DATA / "formats" / "wire-1.bin").read_bytes()).verdict == STORED
    assert samples(agg, "--since", "2026-01-01T00:00:00Z", "--until", "2026-01-01T00:01:00Z") == 3


def test_a_flood_does_not_hold_up_another_host(agg):
    key = agg.enroll("prod")
    agg.serve()
    done = threading.Event()
    floods = [request("noisy").SerializeToString(), b"\xff" * 100_000]

    def flood():
        with Client(agg.endpoint, key) as noisy:
            while not done.is_set():
                if noisy.socket.poll(100, 2):
                    for message in floods:
                        noisy.send(message)

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        wait_until(lambda: "noisy" in hosts(agg), "the flood")
        with Client(agg.endpoint, key) as client:
            assert [client.ask(request(sequence=n)).verdict for n in range(1, 6)] == [STORED] * 5
    finally:
        done.set()
        thread.join()
    assert samples(agg, "--host", "hv1") == 15


def test_backlogs_get_turns_one_after_another_and_live_summaries_none(agg):
    agg.serve()
    with local(agg) as client:
        assert client.ask(request()).pause_ns == 0
        for host in range(50):
            client.send(request(f"back{host}", kind=BACKLOG))
        turns = [reply.now_ns + reply.pause_ns for reply in (client.reply() for _ in range(50))]
        assert turns == sorted(set(turns))
        assert client.ask(request("hv2")).spread_ns == 2 * 500_000


def test_a_full_disk_means_no_acknowledgement_and_recovery_without_a_restart(tmp_path, spawn):
    with Disk(tmp_path / "disk", "32m") as disk:
        agg = Aggregator(disk.path / "data", spawn)
        server = agg.serve()
        with local(agg) as client:
            disk.fill()
            acknowledged = next(n for n in range(1000) if client.ask(request(sequence=n + 1)).verdict != STORED)
            server.wait_for_log("cannot store summaries")
            assert "full" in server.log()
            disk.free()
            assert samples(agg) == 3 * acknowledged
            assert client.ask(request(sequence=acknowledged + 1)).verdict == STORED
        server.wait_for_log("takes summaries again")
        assert samples(agg) == 3 * acknowledged + 3


def send_run(client, run_id, seconds, **more):
    base = time.time_ns() // SECOND * SECOND - 20 * SECOND
    for second in seconds:
        client.send(request(run_id=run_id(second), sequence=second, start_ns=base + second * SECOND, **more))
    assert {client.reply().verdict for _ in seconds} == {STORED}


def test_clones_are_flagged_but_restarts_and_backlogs_are_not(agg):
    server = agg.serve()
    with local(agg) as client:
        send_run(client, lambda second: 1 + second % 2, range(1, 12), host="twin")
        send_run(client, lambda second: 1 + (second > 4), [1, 2, 3, 5, 6, 4, 7, 8, 9, 10, 11], host="restarted")
        send_run(client, lambda second: 1, range(1, 6), host="late", label_keys=[b"rack"], label_values=[b"new"])
        send_run(client, lambda second: 2, range(1, 12), host="late", kind=BACKLOG, label_keys=[b"rack"],
                 label_values=[b"old"])
        send_run(client, lambda second: 1, range(6, 12), host="late", label_keys=[b"rack"], label_values=[b"new"])
        send_run(client, lambda second: 3, [12], host="late", kind=BACKLOG, group="old")
    rows = hosts(agg)
    assert {name: row["state"] for name, row in rows.items()} == {"twin": "cloned", "restarted": "ok", "late": "ok"}
    assert (rows["late"]["host_group"], rows["late"]["labels"]) == ("prod", {"rack": "new"})
    assert server.log().count("two agents report as host twin") == 1


def test_a_host_that_moves_keeps_its_history_and_can_be_forgotten(agg):
    agg.serve()
    with local(agg) as client:
        send_run(client, lambda second: 1, [1, 2], group="old", label_keys=[b"rack"], label_values=[b"a"])
        send_run(client, lambda second: 2, [3], group="new", label_keys=[b"rack"], label_values=[b"b"])
        send_run(client, lambda second: 1, [1], host="hv2\x1b[2J", kind=HISTORY)
    assert (samples(agg, "--host-group", "old"), samples(agg, "--label", "rack=b")) == (6, 3)
    assert list(hosts(agg, "--host-group", "n*")) == list(hosts(agg, "--label", "rack=b")) == ["hv1"]
    assert hosts(agg, "--host", "hv2*", "--fields", "host,state") == {
        "hv2\x1b[2J": {"host": "hv2\x1b[2J", "state": "history"}}
    assert "\x1b" not in agg.run("hosts").stdout
    assert "skew_ns" in agg.run("hosts", "--fields", "skw", status=2).stderr
    agg.run("hosts", "--forget", "hv1")
    assert "hv1" not in hosts(agg) and samples(agg, "--host", "hv1") == 9
    assert "no host is called hv1" in agg.run("hosts", "--forget", "hv1", status=1).stderr


def test_hosts_fits_100_columns_and_says_once_what_hosts_share(agg):
    key = agg.enroll("prod")
    agg.serve()
    with Client(agg.endpoint, key) as client:
        for number, kernel in enumerate([b"6.1.0-25-amd64", b"6.12.9+bpo-amd64", b"6.1.0-25-amd64"]):
            labels = {b"cpu": b"AMD EPYC 7543 32-Core Processor", b"engine": b"bpf", b"isa": b"svm",
                      b"kernel": kernel, b"microcode": b"0xa0011d1", b"note": b"\x1b[2J"}
            client.ask(request(f"hv-{number:03}.fra1.example", label_keys=labels, label_values=labels.values()))
    table, legend = (part.splitlines() for part in agg.run("hosts").stdout.split("\n\n"))
    assert max(map(len, table + legend)) <= 100
    assert [line.split()[-1] for line in table] == ["Setup", "1", "2", "1"]
    assert legend == [
        f"All hosts: version test, key {read_key(key)['id']}, cpu=AMD EPYC 7543 32-Core Processor, engine=bpf, "
        "isa=svm,",
        "           microcode=0xa0011d1, note=\\x1b[2J",
        "Setup 1:   kernel=6.1.0-25-amd64",
        "Setup 2:   kernel=6.12.9+bpo-amd64"]
    assert "Setup" not in agg.run("hosts", "--label", "kernel=6.1.*").stdout
    assert agg.run("hosts", "--host", "hv-001*", "-F", "version").stdout.split() == ["Version", "test"]


def test_port_0_is_a_free_one_that_the_log_names(agg):
    key = agg.enroll("prod")
    agg.endpoint = "127.0.0.1:0"
    with Client(re.search(r"tcp://127.0.0.1:\d+", agg.serve().log())[0], key) as client:
        assert client.ask(request()).verdict == STORED


def test_a_busy_port_gets_one_line_with_the_remedy(agg):
    with socket.create_server(("127.0.0.1", free_port())) as busy:
        said = agg.run("serve", "--listen", f"127.0.0.1:{busy.getsockname()[1]}", status=1).stderr
    assert "Address already in use; stop the program" in said.splitlines()[-1]


@pytest.mark.parametrize("address", ["udp://127.0.0.1:1", "127.0.0.1:65536", "127.0.0.1:http", "[::1"])
def test_a_wrong_address_is_wrong_usage(agg, address):
    assert address in agg.run("serve", "--listen", address, status=2).stderr
