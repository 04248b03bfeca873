"""Runs the built programs as a user would."""
import contextlib
import json
import os
import pathlib
import random
import shutil
import signal
import socket
import subprocess
import time
import urllib.request

import pytest

ROOT = pathlib.Path(__file__).resolve().parents[2]
BUILD = pathlib.Path(os.environ.get("KVMSTAT_BUILD", ROOT / "build")).resolve()
DATA = ROOT / "tests" / "data"
LAB = ROOT / "tests" / "lab"
AGENT = BUILD / "kvmstat-agent"
AGG = BUILD / "kvmstat-agg"
STORM = BUILD / "tests" / "storm"
# Options of `serve` under which samples of a fixed date never expire.
FOR_EVER = [f"--keep-{what}=20000d" for what in ("detail", "minutes", "hours", "groups", "slow-exits")]
# Opens URLs without a proxy, whatever the environment names.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def need(condition, why):
    """Skips the test, and says why. In CI a skip is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {why}")


def need_root():
    need(os.geteuid() == 0, "root")


def need_kvm():
    need_root()
    need(os.access("/dev/kvm", os.R_OK | os.W_OK), "/dev/kvm")


def need_programs(*names):
    for name in names:
        need(shutil.which(name), f"the program {name}")


def run(*argv, status=0, timeout=120, text=True, **more):
    """Runs a command to its end and checks its exit status, unless `status` is None."""
    argv = [str(word) for word in argv]
    done = subprocess.run(argv, capture_output=True, text=text, timeout=timeout, **more)
    assert status in (None, done.returncode), f"{argv} gave {done.returncode}:\n{done.stdout}\n{done.stderr}"
    return done


def run_json(*argv, **more):
    return json.loads(run(*argv, "--format", "json", **more).stdout)


def json_lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def wait_until(probe, what, seconds=60):
    """Returns the first true result of `probe`."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def cpu_seconds(*processes):
    """The user and system time of these, which still run."""
    stats = [pathlib.Path(f"/proc/{each.pid}/stat").read_text().rpartition(")")[2].split() for each in processes]
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def free_port():
    """One below the range from which the kernel hands ports out, so that it is still free when it is used."""
    while True:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


class Process:
    """A program in the background, with all its output in a file."""

    def __init__(self, argv, log_path, **more):
        self.log_path = log_path
        with open(log_path, "wb") as log:
            self.child = subprocess.Popen([str(word) for word in argv], stdin=subprocess.DEVNULL,
                                          stdout=log, stderr=log, **more)
        self.pid = self.child.pid

    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_for_log(self, text, seconds=60):
        def seen():
            ended = self.child.poll() is not None
            found = text in self.log()
            assert found or not ended, f"ended without saying {text!r}:\n{self.log()}"
            return found
        wait_until(seen, f"{text!r} in {self.log_path}", seconds)

    def assert_no_sanitizer_spoke(self):
        assert "Sanitizer" not in self.log() and "runtime error:" not in self.log(), self.log()

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.child.send_signal(how)
        return self.child.wait(60)


class Aggregator:
    """A data folder, the commands on it, and `serve` on a loopback port of its own."""

    def __init__(self, folder, spawn, *store_options, program=AGG):
        self.dir, self.spawn, self.program = folder, spawn, program
        self.store_options = ["--data-dir", folder, *store_options]
        self.endpoint = f"tcp://127.0.0.1:{free_port()}"
        self.local_endpoint = f"ipc://{folder}/agents.sock"  # needs no key
        self.server = None

    def run(self, command, *argv, **more):
        return run(self.program, command, *self.store_options, *argv, **more)

    def json(self, command, *argv, **more):
        return run_json(self.program, command, *self.store_options, *argv, **more)

    def serve(self, *argv, **more):
        self.server = self.spawn(self.program, "serve", *self.store_options, "--listen", self.endpoint, *argv, **more)
        self.server.wait_for_log("kvmstat-agg: ready")
        return self.server

    def enroll(self, group, *argv):
        """Returns the path of a new key file."""
        key = self.run("enroll", "--host-group", group, *argv).stdout
        path = self.dir.parent / f"{group}-{time.monotonic_ns()}.key"
        path.touch(0o600)
        path.write_text(key)
        return path

    def backtest(self, rules, *argv):
        """The alerts that a configuration file with the text `rules` raises on the stored data."""
        config = self.dir.parent / "agg.conf"
        config.write_text(rules)
        return self.json("alerts", "--backtest", "--config", config, *argv)["alerts"]

    def load(self, summaries):
        """Imports summaries given as dictionaries."""
        self.run("import", "-", input=json_lines(summaries))
