"""Runs a shell script on an emulated KVM host, where kvm_exit really fires, and brings back its files."""
import json
import os
import shutil

from harness import AGENT, AGG, LAB, STORM, need, need_programs, run

# The script may be run again if the emulated host resets, so it works in the host's own /tmp.
PRELUDE = r"""
set -eu
shared=$PWD
export PATH=$shared/bin:$PATH
mkdir /tmp/work
cd /tmp/work
mkdir -p "$shared/out"
trap 'tail -n 20 ./*.log || true; find . -maxdepth 1 -type f -exec cp {} "$shared/out" \;' EXIT

# await COMMAND...: waits until it succeeds.
await() {
    tries=0
    until "$@" >/dev/null 2>&1; do
        [ $((tries += 1)) -lt 600 ] || { echo "gave up waiting for: $*"; exit 1; }
        sleep 0.1
    done
}

# start_aggregator GROUP: starts `serve`, whose pid is then $aggregator, and writes the group's key to GROUP.key.
start_aggregator() {
    kvmstat-agg serve --data-dir data --listen tcp://127.0.0.1:9462 ${serve_options:-} >agg.log 2>&1 &
    aggregator=$!
    await grep -q ready agg.log
    (umask 077; kvmstat-agg enroll --data-dir data --host-group "$1" >"$1.key")
}

# runs PID: whether that VM has taken exits. Its vCPU threads have their names before that.
runs() { [ "$(cat /sys/kernel/debug/kvm/"$1"-*/exits)" -gt 2 ]; }
"""


class Results:
    """The files that a script left in its folder."""

    def __init__(self, folder):
        self.dir = folder

    def text(self, name):
        return (self.dir / name).read_text(errors="replace")

    def json(self, name):
        return json.loads(self.text(name))


def boot(folder, script, kernel="6.1", intel=False, options=(), programs=(), is_timed=False):
    """Runs `script` under `sh -eu` as root, and fails with the ends of its *.log files if it does.

    kvmstat-agent, kvmstat-agg, storm, linux-guest (not on Intel) and `programs` are on its PATH. `options` go
    to nested-kvm or intel-kvm. A boot is slow: let a fixture of module scope serve many tests.
    With `is_timed` it goes before other tests for the CPU, since their load would really slow its exits.
    """
    host = "intel-kvm" if intel else "nested-kvm"
    cache = os.environ.get(host.upper().replace("-", "_") + "_CACHE")
    need(os.geteuid() == 0 or cache, f"root, or a folder of your own as the cache of tests/lab/{host}")
    need_programs("busybox", "cpio", "modprobe", "xz", "as" if intel else "qemu-system-x86_64")
    (folder / "bin").mkdir()
    for program in (AGENT, AGG, STORM, LAB / "linux-guest", *programs):
        shutil.copy(program, folder / "bin")
    (folder / "script").write_text(PRELUDE + script)
    carried = ["-f", "bin", "-f", "script"] if intel else []
    priority = ["nice", "-n", -15] if is_timed else []
    run(*priority, LAB / host, "-k", kernel, "-t", 500, *carried, *options, "sh", "script", cwd=folder, timeout=580)
    return Results(folder / "out")
