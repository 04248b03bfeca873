"""Runs guests under both engines at once, on any of the emulated hosts."""
import os
import shutil

import lab
from harness import LAB, need, need_programs, run

# The BPF agent is not root and cannot read tracefs, so its names are the built-in ones.
START = r"""
start_aggregator lab
mkdir state
cp "$shared/bin/kvmstat-agent" /tmp/agent
chown 65534 lab.key state
agent() {
    engine=$1
    shift
    "$@" /tmp/agent run --engine "$engine" --host "$engine" --aggregator tcp://127.0.0.1:9462 \
        --key-file lab.key --state-dir state ${agent_options:-} --time-quantum 1s >"$engine.log" 2>&1 &
    agents="${agents-} $!"
    await grep -q ready "$engine.log"
}
stop_agents() {
    kill $agents
    for pid in $agents; do wait "$pid"; done
}
few=-all,+bpf,+perfmon
ulimit -l unlimited
agent bpf "$shared/bin/setpriv" --reuid 65534 --regid 65534 --clear-groups --inh-caps $few --ambient-caps $few
agent tracefs
"""


def boot_arm64(folder, script):
    need(os.geteuid() == 0 or os.environ.get("ARM64_KVM_CACHE"), "root, or a folder as ARM64_KVM_CACHE")
    need_programs("aarch64-linux-gnu-gcc", "cpio")
    (folder / "script").write_text(lab.PRELUDE + script)
    run(LAB / "arm64-kvm", "script", cwd=folder, timeout=580)
    return lab.Results(folder / "out")


def boot(folder, name, variables, script):
    """`name` is VENDOR-KERNEL. The script finds the hosts "bpf" and "tracefs" sending, until it calls stop_agents."""
    need_programs("setpriv")
    vendor, kernel = name.split("-")
    whole = variables + START + script
    if vendor == "arm64":
        return boot_arm64(folder, whole)
    # Bochs is given the libraries that programs link, but not those that they load later.
    options = ["-f", "/usr/lib/x86_64-linux-gnu/libzmq.so.5"] if vendor == "intel" else []
    return lab.boot(folder, whole, kernel, vendor == "intel", options, [shutil.which("setpriv")])
