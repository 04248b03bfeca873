"""Both engines at once on emulated hosts, where kvm_exit fires. They must agree on every count.

Only the newest kernel preempts a tracepoint's program, and then skips it for the next vCPU on that CPU. There the BPF
engine may lack as many samples as the kernel says that it has skipped, none of them exits, and must count each as lost.
"""
import collections

import pytest

import both_engines

pytestmark = pytest.mark.lab

KINDS = ("vmexit", "ioport", "mmio", "msr", "userspace")

SCRIPT = r"""
$linux_guest
# Each VM lasts over a second, so that an agent which a busy machine holds up still finds its name.
storm -name guest=pair -n 1000 -c 2 -s 1200
storm -name guest=mmio -n 500 -k mmio -s 2400
for name in first-owner second-owner; do
    echo 19999 >/proc/sys/kernel/ns_last_pid
    storm -name guest=$name -n 300 -s 4000
done
storm -name guest=in-kernel -n 20000 -k $in_kernel

cat /proc/"$(echo $agents | cut -d' ' -f1)"/fdinfo/* >fdinfo.txt || true
stop_agents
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


@pytest.fixture(scope="module", params=["amd-6.1", *(
    pytest.param(name, marks=pytest.mark.long)
    for name in ("amd-5.10", "amd-6.12", "amd-newest", "intel-5.10", "intel-6.1", "intel-6.12", "intel-newest",
                 "arm64-6.1"))])
def host(request, tmp_path_factory):
    variables, *facts = HOSTS[request.param.split("-")[0]]
    results = both_engines.boot(tmp_path_factory.mktemp("engines"), request.param,
                                f"{variables} agent_options='--event all --per-vcpu'", SCRIPT)
    results.kinds, results.vmm_reason, results.kernel_reason = facts
    described = [line.split() for line in results.text("fdinfo.txt").splitlines()]
    assert any(words[:1] == ["prog_id:"] for words in described)
    results.skipped = sum(int(words[1]) for words in described if words[:1] == ["recursion_misses:"])
    assert not results.skipped or request.param.endswith("newest")
    return results


def rows(host, engine, kind):
    return {(row["vm"], row["vcpu"], row["ev_name"]): row for row in host.json(f"{engine}-{kind}.json")["rows"]}


def counts(host, engine, kind):
    return collections.Counter({key: row["sample"] for key, row in rows(host, engine, kind).items()})


def lacking(host, kind):
    return (counts(host, "tracefs", kind) - counts(host, "bpf", kind)).total()


@pytest.mark.parametrize("kind", KINDS)
def test_the_engines_agree_on_every_count_and_name(host, kind):
    if host.skipped and kind != "vmexit":
        assert counts(host, "bpf", kind) <= counts(host, "tracefs", kind)
        assert sum(lacking(host, each) for each in KINDS) <= host.skipped
    else:
        assert counts(host, "bpf", kind) == counts(host, "tracefs", kind)
    assert bool(counts(host, "bpf", kind)) == (kind in host.kinds)


def test_the_engines_agree_on_what_they_could_not_pair(host):
    bpf, tracefs = (host.json(f"{engine}-vmexit.json")["coverage"] for engine in ("bpf", "tracefs"))
    assert (bpf["lost_events"], tracefs["lost_events"]) == (host.skipped, 0)
    assert bpf["unpaired"] == tracefs["unpaired"] > 0


def test_every_msr_exit_has_its_access_even_where_that_is_traced_first(host):
    """Linux 6.1 on AMD traces the write that sends an IPI before its exit."""
    exits = sum(count for (*_, reason), count in counts(host, "bpf", "vmexit").items() if reason == "msr")
    accesses = counts(host, "bpf", "msr")
    assert accesses.total() + lacking(host, "msr") == exits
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
