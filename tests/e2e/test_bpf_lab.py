"""Both engines at once on emulated hosts, where kvm_exit fires. They must agree on every count."""
import os
import shutil

import pytest

import lab
from harness import LAB, need, need_programs, run

pytestmark = pytest.mark.lab

KINDS = ("vmexit", "ioport", "mmio", "msr", "userspace")

# The BPF agent is not root and cannot read tracefs, so its names are the built-in ones.
SCRIPT = r"""
kvmstat-agg serve --data-dir data --listen tcp://127.0.0.1:9462 >agg.log 2>&1 &
await grep -q ready agg.log
(umask 077; kvmstat-agg enroll --data-dir data --host-group lab >lab.key)
mkdir state
cp "$shared/bin/kvmstat-agent" /tmp/agent
chown 65534 lab.key state
agent() {
    engine=$1
    shift
    "$@" /tmp/agent run --engine "$engine" --host "$engine" --aggregator tcp://127.0.0.1:9462 \
        --key-file lab.key --state-dir state --event all --per-vcpu --time-quantum 1s >"$engine.log" 2>&1 &
    agents="${agents-} $!"
    await grep -q ready "$engine.log"
}
few=-all,+bpf,+perfmon
ulimit -l unlimited
agent bpf "$shared/bin/setpriv" --reuid 65534 --regid 65534 --clear-groups --inh-caps $few --ambient-caps $few
agent tracefs

$linux_guest
# Each VM lasts over a second, so that an agent which a busy machine holds up still finds its name.
storm -name guest=pair -n 1000 -c 2 -s 1200
storm -name guest=mmio -n 500 -k mmio -s 2400
for name in first-owner second-owner; do
    echo 19999 >/proc/sys/kernel/ns_last_pid
    storm -name guest=$name -n 300 -s 4000
done
storm -name guest=in-kernel -n 20000 -k $in_kernel

kill $agents
for pid in $agents; do wait "$pid"; done
for engine in bpf tracefs; do
    for kind in vmexit ioport mmio msr userspace; do
        kvmstat-agg report --data-dir data --since 1h --host $engine --event $kind \
            --group-by vm,vcpu,ev_name --fields +p50_t --format json >$engine-$kind.json
    done
done
"""

# For each host: its variables in the script, the kinds that its guests have, and their two reasons.
HOSTS = {
    "amd": ("linux_guest='linux-guest linux 2 1' in_kernel=cpuid", KINDS, "io", "cpuid"),
    "intel": ("linux_guest= in_kernel=cpuid", set(KINDS) - {"msr"}, "IO_INSTRUCTION", "CPUID"),
    "arm64": ("linux_guest= in_kernel=hvc", set(KINDS) - {"msr", "ioport"}, "DABT_LOW", "HVC64"),
}


def boot_arm64(folder, script):
    need(os.geteuid() == 0 or os.environ.get("ARM64_KVM_CACHE"), "root, or a folder as ARM64_KVM_CACHE")
    need_programs("qemu-system-aarch64", "aarch64-linux-gnu-gcc", "cpio")
    (folder / "script").write_text(lab.PRELUDE + script)
    run(LAB / "arm64-kvm", "script", cwd=folder, timeout=580)
    return lab.Results(folder / "out")


@pytest.fixture(scope="module", params=["amd-6.1", *(
    pytest.param(name, marks=pytest.mark.long)
    for name in ("amd-6.12", "intel-5.10", "intel-6.1", "intel-6.12", "arm64-6.1"))])
def host(request, tmp_path_factory):
    need_programs("setpriv")
    vendor, kernel = request.param.split("-")
    variables, *facts = HOSTS[vendor]
    folder, script = tmp_path_factory.mktemp("engines"), variables + SCRIPT
    if vendor == "arm64":
        results = boot_arm64(folder, script)
    else:
        # Bochs is given the libraries that programs link, but not those that they load later.
        options = ["-f", "/usr/lib/x86_64-linux-gnu/libzmq.so.5"] if vendor == "intel" else []
        results = lab.boot(folder, script, kernel, vendor == "intel", options, [shutil.which("setpriv")])
    results.kinds, results.vmm_reason, results.kernel_reason = facts
    return results


def rows(host, engine, kind):
    return {(row["vm"], row["vcpu"], row["ev_name"]): row for row in host.json(f"{engine}-{kind}.json")["rows"]}


def counts(host, engine, kind):
    return {key: row["sample"] for key, row in rows(host, engine, kind).items()}


@pytest.mark.parametrize("kind", KINDS)
def test_the_engines_agree_on_every_count_and_name(host, kind):
    assert counts(host, "bpf", kind) == counts(host, "tracefs", kind)
    assert bool(counts(host, "bpf", kind)) == (kind in host.kinds)


def test_the_engines_agree_on_what_they_could_not_pair(host):
    bpf, tracefs = (host.json(f"{engine}-vmexit.json")["coverage"] for engine in ("bpf", "tracefs"))
    assert bpf["lost_events"] == tracefs["lost_events"] == 0
    assert bpf["unpaired"] == tracefs["unpaired"] > 0


def test_every_msr_exit_has_its_access_even_where_that_is_traced_first(host):
    """Linux 6.1 on AMD traces the write that sends an IPI before its exit."""
    exits = sum(count for (*_, reason), count in counts(host, "bpf", "vmexit").items() if reason == "msr")
    accesses = counts(host, "bpf", "msr")
    assert sum(accesses.values()) == exits
    assert (("linux", 0, "0x830:W") in accesses) == ("msr" in host.kinds)


def test_the_engines_agree_on_time(host):
    """Each sees a little of the other's work, and any pause of the emulator in it, so only medians compare."""
    key = ("mmio", 0, "0x100000:W")
    bpf, tracefs = (rows(host, engine, "mmio")[key] for engine in ("bpf", "tracefs"))
    assert bpf["min_t"] >= 2_400_000
    assert bpf["p50_t"] == pytest.approx(tracefs["p50_t"], rel=0.25)


def test_a_storm_is_counted_exactly_even_under_a_reused_thread_id(host):
    exits = counts(host, "bpf", "vmexit")
    assert exits["pair", 0, host.vmm_reason] == exits["pair", 1, host.vmm_reason] == 1000
    assert exits["first-owner", 0, host.vmm_reason] == exits["second-owner", 0, host.vmm_reason] == 300
    assert exits["in-kernel", 0, host.kernel_reason] == 20000
