"""Drives `top` in tmux."""
import itertools
import os
import shlex
import signal
import socket
import time

import pytest

from alerting import Hosts
from harness import AGENT, AGG, STORM, free_port, need_kvm, need_programs, run, wait_until
from samples import WINDOW, cell, summary
from troubles import HEALTHY, held_by, minute
from web import Site

MARKUP, ESCAPES = "<img src=x onerror=alert(1)>", "\x1b[31m\"red\"\x07"


class Terminal:
    """A shell in a tmux server of its own, at 80x24."""

    def __init__(self, folder):
        self.folder = folder
        self.tmux("new-session", "-d", "-x", "80", "-y", "24", "bash --norc")

    def tmux(self, *argv):
        return run("tmux", "-u", "-f", "/dev/null", "-S", self.folder / "tmux", *argv).stdout

    def start(self, *argv):
        command = shlex.join(["sh", "-c", f'echo $$ >{self.folder}/pid; exec "$@"', "-", *map(str, argv)])
        self.press(f"before=$(stty -g); {command}; echo status $? $(stty -g | grep -cxF $before).", "Enter")

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, *texts, without=None):
        """Waits for a screen with all of `texts`, and returns its lines."""
        def look():
            self.screen = self.tmux("capture-pane", "-p")
            return all(text in self.screen for text in texts) and not (without and without in self.screen)
        try:
            wait_until(look, texts, 30)
        except AssertionError as error:
            raise AssertionError(f"{error}; the screen is:\n{self.screen}") from None
        return self.screen.splitlines()

    def names(self):
        """The first word of each row."""
        lines = self.shows("Mean trend")
        first = next(i for i, line in enumerate(lines) if "Mean trend" in line) + 1
        return [line.split()[0] for line in itertools.takewhile(bool, lines[first:-1])]

    def lists(self, *names):
        wait_until(lambda: self.names() == list(names), f"the rows {names}", 30)


@pytest.fixture
def terminal(tmp_path):
    need_programs("tmux")
    terminal = Terminal(tmp_path)
    yield terminal
    terminal.tmux("kill-server")


@pytest.fixture
def fleet(agg):
    """Two minutes up to now, in the second of which one VM of hv2 is slow."""
    epoch_s = int(time.time()) // 10 * 10 - 120
    agg.load(summary(host, [cell("MSR_WRITE", "web", {1000: 900 if host == "hv1" else 300}),
                            cell("EPT_MISCONFIG", "db", {9000 if host == "hv2" and at_s >= 60 else 1500: 100}),
                            cell("HLT", "db", {10 ** 6: 9}), cell("CPUID", MARKUP, {700: 1}),
                            cell("CPUID", ESCAPES, {600: 1})], at_s, epoch_s=epoch_s)
             for at_s in range(0, 120, 10) for host in ("hv1", "hv2"))
    return agg


def test_rates_fit_each_hosts_quantum_and_enter_selects_one_of_two_vms_with_one_id(terminal, agg):
    cells = [cell("MSR_WRITE", "ns1_db", {9000: 600}, vm_id="u1"), cell("CPUID", "ns2_db", {1000: 400}, vm_id="u1")]
    slow = [summary("slow", [cell("CPUID", "web", {500: 30000})], at_s) | {"length_ns": 300 * 10 ** 9}
            for at_s in range(0, 900, 300)]
    agg.load([summary("fast", cells, at_s) for at_s in range(0, 900, 10)] + slow)
    terminal.start(AGG, "top", *agg.store_options, "--since", "2026-01-01T00:04:10Z", "--until", "2026-01-01T00:05:10Z",
                   "--group-by", "vm-id", "--sort", "mean")
    terminal.shows(": 200 a second", "ns2_db")
    terminal.press("Enter")
    terminal.lists("MSR_WRITE")


@pytest.mark.parametrize("remote", [False, True])
def test_x_explains_the_row_under_the_cursor(terminal, agg, remote):
    vms = {"a,b": HEALTHY + held_by("process", "backup-agent", 30), "c": HEALTHY + held_by("vm", ESCAPES, 20)}
    agg.load(minute(number, vms, epoch_s=int(time.time()) // 60 * 60 - 120) for number in range(2))
    source = ("--server", Site(agg).url) if remote else ()
    terminal.start(AGG, "top", *agg.store_options, *source, "--group-by", "vm")
    terminal.shows("Mean trend", "a,b")
    terminal.press("x")
    terminal.shows("a,b on hv05 lost 34%", "backup-agent", "CPUAffinity", without="\u2026")
    terminal.tmux("resize-window", "-x", "30", "-y", "60")
    narrow = terminal.shows("\nworking time.", "--until")
    assert str(agg.dir) in "".join(line.strip() for line in narrow)
    terminal.tmux("resize-window", "-x", "80", "-y", "24")
    terminal.shows("lost 34% of its working time.")
    terminal.press("q", "Down", "x")
    terminal.shows("c on hv05 lost 24%", '\\x1b[31m"red"', without="backup-agent")
    terminal.tmux("resize-window", "-y", "6")
    terminal.shows("Explanation", "Esc back")
    terminal.press("End")
    terminal.shows("hosts reporting", without="lost 24%")
    terminal.press("q", "q")
    terminal.shows("status 0 1.")


def test_a_project_leads_to_its_vms_and_to_findings_that_fit_the_screen(terminal, agg):
    lines = [minute(number, {"i-1": HEALTHY + held_by("vm", "i-2", 30), "i-2": HEALTHY},
                    epoch_s=int(time.time()) // 60 * 60 - 120) for number in range(2)]
    for line in lines:
        line["vms"][0]["labels"], line["vms"][1]["labels"] = {"project": "a,b", "name": "web"}, {"project": "other"}
    agg.load(lines)
    terminal.start(AGG, "top", *agg.store_options, "--group-by", "vm_label:project")
    terminal.lists("a,b", "other")
    terminal.press("x")
    screen = terminal.shows("web (i-1) of a,b on hv05 lost 34%", "--data-dir")
    remedy = screen[next(i for i, line in enumerate(screen) if "Move one" in line):][:2]
    assert all(line.startswith(7 * " ") and line[7] != " " for line in remedy)
    assert len(remedy[0]) > 65 and remedy[1].endswith("this one more shares.")
    terminal.press("q", "Enter")
    terminal.shows("i-1", "Mean trend", without="i-2")


def test_the_agent_explains_a_running_vm(terminal, spawn):
    need_kvm()
    storm = spawn("nice", STORM, "-name", "guest=busy", "-n", "1000000", "-d", "200")
    terminal.start(AGENT, "top", "--event", "userspace", "--pid", storm.pid, "--refresh", "300ms")
    terminal.shows("busy", "Mean trend")
    terminal.press("x")
    terminal.shows("start top without --event")
    terminal.press("q", "q")
    terminal.shows("status 0 1.")
    terminal.start(AGENT, "top", "--pid", storm.pid, "--refresh", "300ms")
    terminal.shows("Mean trend", without="Measuring")
    terminal.press("x")
    terminal.shows("Explanation", "busy ", "working time")


def test_a_mistyped_label_ends_top_at_once(terminal, fleet):
    terminal.start(AGG, "top", *fleet.store_options, "--group-by", "hots")
    terminal.shows("the nearest is 'host'", "status 2 1.")


def test_enter_drills_down_to_the_histogram_and_esc_goes_back(terminal, fleet):
    terminal.start(AGG, "top", *fleet.store_options)
    terminal.shows("prod", "2 of 2 hosts reporting", "no alerts")
    terminal.press("Enter")
    terminal.lists("hv2", "hv1")
    terminal.press("Enter")
    terminal.shows("prod > hv2", "▁▁▁▁▁▁▇▇▇▇▇▇", MARKUP, '\\x1b[31m"red"\\x07')
    terminal.press("Enter")
    terminal.lists("HLT", "EPT_MISCONFIG")
    terminal.press("Down", "Enter")
    terminal.shows("prod > hv2 > db > EPT_MISCONFIG", "Max 9.00us", " 600   50.00%  ███")
    for expected in ("> db ", "> hv2 ", "> prod "):
        terminal.press("Escape")
        terminal.shows(expected + " ")
    terminal.press("q")
    terminal.shows("status 0 1.", without="Mean trend")


def test_sorting_columns_filter_pause_help_and_resize(terminal, fleet):
    terminal.start(AGG, "top", *fleet.store_options, "--host-group", "prod", "--refresh", "100ms")
    terminal.lists("hv2", "hv1")
    terminal.press("r")
    terminal.lists("hv1", "hv2")
    terminal.press("s", "Enter", "r")
    terminal.shows("Host▾")
    terminal.press("c", "Space", ">", "End", "Space", "<", "<", "<", "<", "Enter")
    assert terminal.shows("Host CPU%", without="Rate/s")[4].split()[1:6] == ["Mean", "Time", "Time%", "Host", "CPU%"]
    terminal.press("/", "V1", "Enter")
    terminal.lists("hv1")
    terminal.press("Escape")
    terminal.lists("hv2", "hv1")
    terminal.press("p")
    terminal.shows("PAUSED")
    fleet.load([summary("hv3", [cell("CPUID", "v", {5: 1})], epoch_s=int(time.time()) // 10 * 10 - 20)])
    terminal.press("?")
    terminal.shows("drill down: group, host, VM")
    terminal.press("x")
    terminal.lists("hv2", "hv1")
    terminal.press("p")
    terminal.lists("hv3", "hv2", "hv1")
    terminal.tmux("resize-window", "-x", "40", "-y", "10")
    terminal.shows("Mean trend", without="P99")
    terminal.tmux("resize-window", "-x", "140", "-y", "30")
    assert "q quit" in terminal.shows("Samples")[29]


@pytest.mark.parametrize("setting, coloured", [("NO_COLOR=", True), ("NO_COLOR=1", False)])
def test_no_color_is_honoured(terminal, fleet, setting, coloured):
    terminal.start("env", setting, AGG, "top", *fleet.store_options, "--group-by", "host")
    terminal.lists("hv2", "hv1")
    assert ("\x1b[36m" in terminal.tmux("capture-pane", "-p", "-e")) == coloured


@pytest.mark.parametrize("how, status", [(signal.SIGTERM, 0), (signal.SIGINT, 0), (signal.SIGABRT, 134)])
def test_the_terminal_is_restored_however_it_ends(terminal, fleet, how, status):
    terminal.start(AGG, "top", *fleet.store_options)
    terminal.lists("prod")
    os.kill(int((terminal.folder / "pid").read_text()), how)
    terminal.shows(f"status {status} 1.", without="Mean trend")


def test_a_class_holds_only_its_reasons_and_a_histogram_is_of_the_chosen_vendor(terminal, agg):
    amd = cell("CPUID", "v", {700: 1}, isa="svm", code=0x72, ev_name="cpuid")
    agg.load([summary("intel", [cell("EPT_VIOLATION", "v", {1: 1}), cell("IO_INSTRUCTION", "v", {9000: 1}),
                                cell("CPUID", "v", {900: 1})]), summary("amd", [amd])])
    terminal.start(AGG, "top", *agg.store_options, *WINDOW, "--group-by", "class")
    terminal.lists("io", "instruction", "memory")
    terminal.press("Enter")
    terminal.lists("IO_INSTRUCTION")
    terminal.press("Escape")
    terminal.lists("io", "instruction", "memory")
    terminal.press("Down", "Enter")
    terminal.lists("CPUID", "cpuid")
    terminal.press("Down", "Enter")
    terminal.shows("> cpuid", "Max 700ns", "until 2026-01-0")


def test_a_long_table_has_all_its_rows_and_trends_even_while_paused(terminal, agg):
    agg.load(summary(f"hv{number:03}", [cell("CPUID", f"instance-{number:08x}", {1000 + number: 1})])
             for number in range(300))
    terminal.start(AGG, "top", *agg.store_options, *WINDOW, "--group-by", "vm", "--sort", "host")
    terminal.shows("Host▴", "hv000", "instance-0000000f")
    terminal.press("p", "End")
    wait_until(lambda: terminal.shows("hv299")[22].endswith("▁"), "the last row's trend")
    terminal.press("r")
    terminal.shows("Host▾")
    terminal.press("/", "hv007", "Enter")
    terminal.lists("hv007")


@pytest.mark.parametrize("remote", [False, True], ids=["store", "server"])
def test_enter_follows_an_alert_to_its_host(terminal, agg, tmp_path, remote):
    config, address = tmp_path / "agg.conf", f"127.0.0.1:{free_port()}"
    config.write_text("[alert slow]\nstep = 1s\ndelay = 1s\nfor = 1s\nlimit = mean_t > 2us\n")
    agg.serve("--config", config, "--http", address)
    with Hosts(agg, ["hv1", "hv2"]) as hosts:
        hosts.mean_ns["hv2"] = 2500
        terminal.start(AGG, "top", *agg.store_options, "--refresh", "200ms", "--sort", "mean_t:asc",
                       *(["--server", address] if remote else []))
        terminal.shows("ALERT ", " !")
        terminal.press("Enter")
        terminal.lists("hv1", "hv2")
        assert [line.split()[0] for line in terminal.shows(" !", "hv2") if " !" in line] == ["hv2"]
        terminal.press("Enter")
        terminal.shows("> hv2")


def test_ctrl_c_works_while_a_server_hangs(terminal):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        terminal.start("env", "KVMSTAT_TOKEN=" + "a" * 64, AGG, "top", "--server", "%s:%d" % server.getsockname())
        with server.accept()[0]:
            terminal.press("C-c")
            terminal.shows("status 0 1.")


def test_top_needs_a_terminal(fleet):
    assert "use report" in fleet.run("top", status=1).stderr


def test_the_agent_shows_a_running_vm_down_to_its_vcpus(terminal, spawn):
    need_kvm()
    storm = spawn("nice", STORM, "-name", f"guest={ESCAPES}", "-c", "2", "-n", "1000000", "-d", "200")
    terminal.start(AGENT, "top", "--event", "userspace", "--pid", storm.pid, "--refresh", "300ms")
    terminal.shows('\\x1b[31m"red"\\x07', "Mean trend")
    terminal.press("Enter")
    wait_until(lambda: sorted(terminal.names()) == ["0", "1"], "both vCPUs")
    terminal.press("Enter")
    terminal.shows("> vCPU", "KVM_EXIT_IO")
    terminal.press("q")
    terminal.shows("status 0 1.")
