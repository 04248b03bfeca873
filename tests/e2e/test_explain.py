"""`explain` on forged data: each cause with its culprit, no cause on thin evidence, and a VM's story."""
import json
import os
import shlex

import pytest

from harness import AGENT, AGG, DATA, FOR_EVER, Aggregator, run, run_json
from troubles import HEALTHY, MINUTE, accessing, asleep_in, counters, exits, held_by, minute, wait
from web import ESCAPES, Site

DAY = ["--since", "2026-01-01T00:00:00Z", "--until", "2026-01-02T00:00:00Z"]
FAULTS = exits("EPT_VIOLATION", 20, exit_class="memory")
IPIS = exits("MSR_WRITE", 20, 50000, exit_class="ipi")
# What a VM has besides what is healthy, its cause, its culprit, and a word of its remedy. Each costs it 20%.
CASES = {
    "hog": (held_by("process", "backup-agent", 20), "host_process", "backup-agent", "CPUAffinity"),
    "neighbour": (held_by("vm", "build-3", 20), "neighbour_vm", "build-3", "vcpupin"),
    "crowd": (sum((held_by("vm", f"n{n}", 1) for n in range(20)), []), "neighbour_vm", None, "another host"),
    "own": (held_by("own_threads", "", 20), "own_threads", None, "emulatorpin"),
    "quota": ([exits("CPUID", 20, 10, "throttled_time"), wait("quota", "/a.scope", 20)], "cpu_quota", "/a.scope",
              "cpu.max"),
    "vmm": (asleep_in("vmm_lock", 20), "slow_vmm", None, "virtio"),
    "busy-vmm": ([exits("IO_INSTRUCTION", 20, 20, "vmm_time", "io")], "slow_vmm", None, "virtio"),
    "swap": (asleep_in("swap", 20), "swap", None, "memory.low"),
    "limit": (asleep_in("memory_limit /a b.scope", 20), "memory_limit", "/a b.scope", "memory.high"),
    "uffd": (asleep_in("userfaultfd", 20), "userfaultfd", None, "post-copy"),
    "small": ([FAULTS, counters(pages_4k_ns=10 ** 5, pages_2m_ns=0)], "page_faults", "small pages", "huge pages"),
    "ksm": ([FAULTS, *held_by("process", "ksmd", 0.1)], "page_faults", "KSM", "nosharepages"),
    "numa": (asleep_in("page_migration", 20), "page_faults", "NUMA balancing or compaction", "numatune"),
    "stop": ([exits("STOPPED", 20, 1, "asleep_time")], "stopped", None, "virsh resume"),
    "moving": ([FAULTS, counters(dirty_logging_ns=1)], "migration", None, "post-copy"),
    "pm": (accessing("ioport 0x608:PIN", "clock", 20), "emulated_clock", "ACPI PM timer (ioport 0x608:PIN)", "acpi_pm"),
    "hpet": (accessing("mmio 0xfed000f0:R", "clock", 20), "emulated_clock", "HPET (mmio 0xfed000f0:R)", "hpet"),
    "rtc": (accessing("ioport 0x70:POUT", "clock", 20), "emulated_clock", "RTC/CMOS index (ioport 0x70:POUT)",
            "hv-stimer"),
    "device": (accessing("mmio 0xfebc0008:R", "io", 20), "emulated_device", "mmio 0xfebc0008:R", "virtio"),
    "apic": ([IPIS, counters(apicv_off_ns=1, apicv_hyperv_ns=1)], "software_apic", "Hyper-V AutoEOI", "hv-avic"),
    "nested": ([exits("VMRESUME", 20)], "nested", None, "hv-evmcs"),
    "split": (asleep_in("split_lock", 20), "split_lock", None, "split_lock_mitigate"),
    "bus": ([exits("BUS_LOCK", 20)], "split_lock", None, "cache line"),
    "spin": ([exits("PAUSE_INSTRUCTION", 20)], "lock_spin", None, "pv-unhalt"),
}
OTHERS = {
    "healthy": HEALTHY,
    "idle": [exits("HLT", 99.9, 10, "asleep_time"), *held_by("process", "sshd", 0.05)],
    "has-apicv": [*HEALTHY, exits("MSR_WRITE", 10, 50000, exit_class="ipi"), counters(apicv_off_ns=0)],
    "rare-clock": [*HEALTHY, exits("IO_INSTRUCTION", 2, 30, exit_class="clock")],
    "two": [*HEALTHY, *accessing("ioport 0x608:PIN", "clock", 5), *held_by("process", "backup-agent", 38)],
    "flood": [*HEALTHY, exits("CPUID", 40, 400000)],
    "no-holder": [exits("CPUID", 20, 100, "waiting_time")],
    ESCAPES: held_by("process", ESCAPES, 20),
}


def fleet():
    vms = {name: HEALTHY + case[0] for name, case in CASES.items()} | OTHERS
    yield from (minute(number, vms) for number in range(3))
    old = {"old-device": [exits("IO_INSTRUCTION", 20, 60000, None)], "old-healthy": [exits("MSR_WRITE", 2, part=None)],
           "old-frozen": [exits("IO_INSTRUCTION", 80, 1, None)]}
    yield from (minute(number, old, "hv06") for number in range(3))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    agg = Aggregator(tmp_path_factory.mktemp("explain") / "data", None)
    agg.load(fleet())
    return agg


def causes(answer):
    return [(finding["cause"], finding["culprit"]) for finding in answer["findings"]]


@pytest.mark.parametrize("name", CASES)
def test_each_cause_is_named_alone_with_its_culprit_remedy_and_a_command_that_runs(store, name):
    _, cause, culprit, remedy = CASES[name]
    (finding,) = store.json("explain", "--vm", name, *DAY)["findings"]
    assert (finding["cause"], finding["culprit"], finding["host"], finding["vm"]) == (cause, culprit, "hv05", name)
    # The healthy exits of the same kind count with it.
    assert 19.99 <= finding["percent"] <= 21.01 and finding["time"] == pytest.approx(finding["percent"] * 18e8, 1e-3)
    assert remedy in finding["remedy"]
    run(AGG, *shlex.split(finding["command"])[1:])


@pytest.mark.parametrize("name", ["healthy", "idle", "has-apicv", "rare-clock"])
def test_no_cause_is_named_on_thin_evidence(store, name):
    assert "\nNothing stands out.\n" in store.run("explain", "--vm", name, *DAY).stdout


def test_a_nearly_idle_vm_is_said_to_be_so_and_a_stop_is_told_once(store):
    assert "had work for only" in store.run("explain", "--vm", "idle", *DAY).stdout
    assert "had work for only" not in store.run("explain", "--vm", "healthy", *DAY).stdout
    assert store.json("explain", "--vm", "stop", *DAY)["notes"] == []


def test_two_causes_are_both_named_in_order_and_no_time_counts_twice(store):
    answer = store.json("explain", "--vm", "two", *DAY)
    assert [(finding["cause"], round(finding["percent"])) for finding in answer["findings"]] == [
        ("host_process", 38), ("emulated_clock", 5)]
    assert round(answer["percent_overhead"]) == 47 and "60000 times a second" in answer["findings"][1]["evidence"]


def test_what_no_cause_explains_is_told_as_that(store):
    flood, no_holder = (store.json("explain", "--vm", name, *DAY) for name in ("flood", "no-holder"))
    assert causes(flood) == causes(no_holder) == [("unexplained", None)]
    assert "CPUID" in flood["findings"][0]["evidence"] and "holder is not known" in no_holder["findings"][0]["evidence"]


def test_without_parts_it_names_what_reasons_show_and_says_what_it_could_not_see(store):
    answer = store.json("explain", "--vm", "old-device", *DAY)
    assert causes(answer) == [("emulated_device", None)] and "came without parts" in answer["notes"][0]
    assert causes(store.json("explain", "--vm", "old-frozen", *DAY)) == [("unexplained", None)]
    assert "In what could be seen, nothing stands out" in store.run("explain", "--vm", "old-healthy", *DAY).stdout


def test_no_data_is_not_called_fine(store):
    said = store.run("explain", "--vm", "helthy", *DAY).stdout
    assert "no data to explain" in said and "healthy" in said and "stands out" not in said


def test_a_host_that_did_not_measure_exits_is_not_called_fine(tmp_path):
    agg = Aggregator(tmp_path / "data", None)
    agg.load(minute(number, {"web": []}) | {"events": ["ioport"]} for number in range(3))
    answer = agg.json("explain", "--vm", "web", *DAY)
    assert answer["conclusion"].startswith("In what could be seen")
    assert ["--event vmexit" in note for note in answer["notes"]] == [True]


def test_names_stay_text(store):
    said = store.run("explain", *DAY, "--limit", "100").stdout
    assert "\x1b" not in said and "\u202e" not in said and "host process \\x1b[31m" in " ".join(said.split())


def test_like_findings_of_a_fleet_merge_and_name_the_worst(agg):
    agg.load(minute(0, {f"vm{host}-{n}": HEALTHY + accessing("ioport 0x608:PIN", "clock", 6 + (host == 2 and n == 1))
                        for n in range(3)} | {f"ok{host}": HEALTHY}, f"hv{host}") for host in range(4))
    (finding,) = agg.json("explain", *DAY)["findings"]
    assert (finding["vms"], finding["hosts"], finding["vm"], round(finding["percent"])) == (12, 4, "vm2-1", 6)
    assert "12 VMs, worst vm2-1 on hv2: reading an emulated clock" in agg.run("explain", *DAY).stdout


def story(change):
    """web-7 is healthy for two hours but from 01:05 to 01:20."""
    for number in range(120):
        began, lasts = number >= 65, 65 <= number < 80
        vms = {"web-7": HEALTHY + (held_by("vm", "build-3", 40) if lasts else []), "db": HEALTHY}
        if change != "neighbour" or began:
            vms["build-3"] = HEALTHY
        yield minute(number, vms, "hv09" if change == "move" and began else "hv05",
                     kernel="6.12" if change == "label" and began else "6.1")


@pytest.mark.parametrize("change, told", [
    ("move", ["It moved from hv05 to hv09 then."]), ("label", ["Its host changed then: kernel from 6.1 to 6.12."]),
    ("neighbour", ["build-3 arrived on hv05 then."]), (None, [])])
def test_a_vm_s_story_has_its_usual_the_time_of_its_trouble_and_what_changed(agg, change, told):
    agg.load(story(change))
    answer = agg.json("explain", "--vm", "web-7", *DAY)
    assert answer["trouble"] == {"since": "2026-01-01T01:05:00Z", "until": "2026-01-01T01:20:00Z", "changes": told}
    assert [round(answer[name]) for name in ("percent_overhead", "usual_percent_overhead")] == [44, 4]
    assert causes(answer) == [("neighbour_vm", "build-3")] and round(answer["findings"][0]["percent"]) == 40
    assert agg.json("explain", "--vm", "db", *DAY)["trouble"] is None


def test_trouble_that_began_before_the_window_is_dated(agg):
    agg.load(story(None))
    said = agg.run("explain", "--vm", "web-7", "--since", "2026-01-01T01:10:00Z", "--until", "2026-01-01T01:15:00Z",
                   env=os.environ | {"TZ": "UTC"}).stdout
    assert "lost 44% of its working time" in said and "usually it loses 4.0%" in said
    assert "That began before the window, at 2026-01-01 01:05:00" in said


def test_a_small_loss_against_the_usual_is_told_even_without_a_cause(agg):
    agg.load(minute(number, {"web": [exits("CPUID", 12 if number >= 50 else 2)]}) for number in range(60))
    assert causes(agg.json("explain", "--vm", "web", *DAY)) == [("unexplained", None)]


def naming(answer, store, options):
    """The answer with these options in its commands, in the place of the store's folder."""
    return json.loads(json.dumps(answer).replace(f" --data-dir {store.dir}", options))


def test_clickhouse_the_api_and_a_remote_command_give_the_same_answer(store, new_store):
    other = new_store()
    other.load(fleet())
    site = Site(other, *FOR_EVER)
    served = " " + shlex.join(map(str, other.store_options))
    for selection in ["--limit", "100"], ["--vm", "two"]:
        expected = store.json("explain", *DAY, *selection)
        parameters = [(name[2:], value) for name, value in zip((DAY + selection)[::2], (DAY + selection)[1::2])]
        assert json.loads(site.get("/api/v1/explain", parameters).body) == naming(expected, store, served)
        assert run_json(AGG, "explain", "--server", site.url, *DAY, *selection,
                        env=os.environ | {"KVMSTAT_TOKEN": site.token}
                        ) == naming(expected, store, f" --server {site.url}")


def test_the_agent_says_that_it_saw_a_long_recording_only_in_sums(tmp_path):
    (tmp_path / "trace").write_text("".join(
        f" qemu-501 [000] {at_s}.000100: kvm_exit: vcpu 0 reason CPUID rip 0x1 info 0 0\n"
        f" qemu-501 [000] {at_s}.000101: kvm_entry: vcpu 0\n" for at_s in range(10, 611, 10)))
    assert "shorter trouble can hide" in run_json(AGENT, "explain", tmp_path / "trace")["conclusion"]


def test_the_agent_explains_a_recording_by_its_reasons_and_says_what_it_lacks():
    answer = run_json(AGENT, "explain", DATA / "recordings" / "intel-6.1.dat")
    assert causes(answer)[0][0] == "emulated_device" and "without parts" in " ".join(answer["notes"])
    run(AGENT, *shlex.split(answer["findings"][0]["command"])[1:])


def test_unexplained_time_goes_by_the_reason_that_took_most_in_all(agg):
    """Its exits are long and are spread over the minutes, while the other reason has the largest single cell."""
    agg.load(minute(number, {"a": [exits("CPUID", 30, 10, None), exits("MSR_WRITE", percent, part=None)]})
             for number, percent in enumerate((41, 1, 1, 1)))
    (finding,) = agg.json("explain", "--since", "2026-01-01T00:00:30Z", "--until", "2026-01-02")["findings"]
    assert finding["what"].endswith("above all CPUID")
    assert agg.json("explain", *DAY)["findings"][0]["what"].endswith("above all CPUID")


@pytest.mark.parametrize("runq, percent", [(0.15, [26]), (0.02, [])])
def test_without_parts_the_wait_for_a_cpu_after_a_halt_is_seen_in_proc(agg, runq, percent):
    waiting = {"measures": {"watched_ns": MINUTE, "runq_ns": int(runq * MINUTE), "host_cpu_ns": 0}}
    agg.load([minute(0, {"a": [exits("HLT", 55, 100, None), exits("MSR_WRITE", 1.5, part=None), waiting]})])
    findings = agg.json("explain", *DAY)["findings"]
    assert [round(each["percent"]) for each in findings if "waiting for a host CPU" in each["what"]] == percent


def test_a_vm_whose_vcpu_time_is_unknown_is_not_called_idle(agg):
    line = minute(0, {"a": HEALTHY})
    del line["vms"][0]["vcpu_ns"]
    agg.load([line])
    assert agg.json("explain", *DAY)["headline"] == ["The working time of a on hv05 is not known."]
