"""What VMs waited for, and their stored slow exits, on both stores."""
import time

from harness import AGG, run, wait_until
from samples import EPOCH_S, WINDOW, cell, summary
from split_fleet import MS, S, line, plain_cells, split_cells
from web import Site

ODD = "=a\x1b[2J"


def wait(vm, kind, name, ms):
    return {"vm": vm, "kind": kind, "name": name, "time": ms * MS}


def slow_exit(vm, ms, end_s, **more):
    return {"vm": vm, "vcpu": 1, "isa": "vmx", "code": 48, "ev_name": "EPT_VIOLATION", "time": ms * MS,
            "end_offset_ns": end_s * S, **more}


def fleet(epoch_s=EPOCH_S):
    port = {"event": "ioport", "ev_name": "0x608:PIN"}
    return [line("hv1", split_cells("a") + split_cells("b"), 0, epoch_s=epoch_s,
                 waits=[wait("a", "process", "backup", 500), wait("a", "other", "", 50), wait("b", "vm", "a", 100),
                        wait("b", "process", "backup", 250)],
                 slow_exits=[slow_exit("a", 9, 2, kernel_time=MS, waiting_time=8 * MS, holder="backup"),
                             slow_exit("b", 30, 8, kernel_time=0, asleep_time=30 * MS, stack="schedule;do_swap_page"),
                             slow_exit("b", 2, 9)]),
            line("hv2", split_cells("c"), 10, epoch_s=epoch_s,
                 waits=[wait("c", "process", ODD, 1000), wait("c", "sleep", "swap", 25)],
                 slow_exits=[slow_exit("c", 6, 1, code=30, ev_name="IO_INSTRUCTION", access=port, holder=ODD),
                             slow_exit("c", 7, 3, event="wakeup", isa="", code=0, ev_name="WAKEUP")]),
            line("old", plain_cells("d"), 0, epoch_s=epoch_s)]


def rows(agg, *options, window=WINDOW):
    return [tuple(row.values()) for row in agg.json("report", *window, *options)["rows"]]


def test_waits_add_up_for_a_vm_a_host_and_a_group(store):
    store.load(fleet())
    assert rows(store, "--group-by", "wait", "--vm", "a") == [("process", "backup", 500 * MS, 10),
                                                              ("other", None, 50 * MS, 1)]
    assert rows(store, "--group-by", "host,wait", "--host", "hv1", "--limit", "1") == [
        ("hv1", "process", "backup", 750 * MS, 7.5)]
    assert rows(store, "--group-by", "wait_kind", "--fields", "wait_kind,time") == [
        ("process", 1750 * MS), ("vm", 100 * MS), ("other", 50 * MS), ("sleep", 25 * MS)]
    assert rows(store, "--group-by", "vm_id,wait_kind", "--fields", "vm,time", "--limit", "1") == [("c", S)]
    assert "\x1b" not in store.run("report", *WINDOW, "--group-by", "wait").stdout
    assert "measured only with parts" in store.run("report", *WINDOW, "--group-by", "wait", "--host", "old").stdout


def test_waits_refuse_what_they_do_not_know(agg):
    agg.load(fleet())
    for options in (("--group-by", "ev_name"), ("--fields", "+mean_t"), ("--class", "io"), ("--sort", "rate")):
        assert "wait" in agg.run("report", "--group-by", "wait", *options, status=2).stderr


def test_slow_exits_are_selected_sorted_and_limited(store):
    store.load(fleet())

    def times_ms(*options, **more):
        return [row[0] // MS for row in rows(store, "--slower-than", "5ms", "--fields", "time", *options, **more)]

    assert times_ms() == [9, 30, 6, 7]
    assert times_ms("--sort", "time", "--limit", "2") == [30, 9]
    assert times_ms("--vm", "b") == [30]
    assert times_ms("--host", "hv2", "--class", "io") == times_ms("--event", "ioport") == [6]
    assert times_ms("--event", "wakeup") == [7]
    assert times_ms(window=("--since", f"@{EPOCH_S + 5}", "--until", f"@{EPOCH_S + 12}")) == [30, 6]
    assert rows(store, "--slower-than", "8ms", "--fields", "percent_waiting,percent_vmm,mostly") == [
        (88.89, None, "waiting"), (None, None, "asleep")]
    assert "single exits" in store.run("report", "--slower-than", "5ms", "--group-by", "vm", status=2).stderr
    assert "Nothing matched --vm e" in store.run("report", *WINDOW, "--slower-than", "5ms", "--vm", "e").stdout
    assert "none of them is stored" in store.run("report", *WINDOW, "--slower-than", "500us", "--host", "old").stdout


def test_a_slow_exit_is_listed_a_day_later_when_its_quantum_has_expired(store):
    then_s = int(time.time()) // 3600 * 3600 - 86400
    window = ("--since", f"@{then_s}", "--until", f"@{then_s + 60}")
    store.load(fleet(then_s))
    site = Site(store, "--keep-detail", "1ms", "--keep-minutes", "1ms")
    wait_until(lambda: "expired" in store.run("report", *window, "--group-by", "vm").stdout, "the quanta to expire")

    listed = store.json("report", *window, "--slower-than", "5ms")
    assert [(row["host"], row["vm"], row["access"], row["waiting_time"], row["holder"], row["stack"])
            for row in listed["rows"][:3]] == [("hv1", "a", None, 8 * MS, "backup", None),
                                               ("hv1", "b", None, None, None, "schedule;do_swap_page"),
                                               ("hv2", "c", "0x608:PIN", None, ODD, None)]
    assert site.api("report", {"since": window[1], "until": window[3], "slower-than": "5ms"}) == listed
    for options in (("--slower-than", "5ms"), ("--slower-than", "5ms", "--format", "csv"), ("--group-by", "vm,wait")):
        argv = ("report", *window, *options)
        here = store.run(*argv)
        there = run(AGG, *argv, "--server", site.url, "--token-file", store.dir / "token")
        assert (there.stdout, there.stderr) == (here.stdout, here.stderr)
        assert "backup" in here.stdout and "\x1b" not in here.stdout

    site.server.stop()
    store.serve("--keep-slow-exits", "1ms")
    wait_until(lambda: not rows(store, "--slower-than", "5ms", window=window), "the slow exits to expire")


def test_slow_exits_without_a_value_go_last_in_either_order(agg):
    exits = [{"vm": "web", "vcpu": 0, "isa": "vmx", "code": 10, "ev_name": "CPUID", "time": 10 * MS,
              "end_offset_ns": (1 + i) * S} | more for i, more in enumerate(({"holder": "a"}, {}, {"holder": "b"}))]
    agg.load([summary("hv1", [cell("CPUID", "web", {10 * MS: 3})]) | {"slow_exits": exits}])
    for order, holders in ("asc", ["a", "b", None]), ("desc", ["b", "a", None]):
        rows = agg.json("report", *WINDOW, "--slower-than", "1ms", "--sort", f"holder:{order}")["rows"]
        assert [row["holder"] for row in rows] == holders
