"""The reasons in recordings of kernels and machines that the corpus lacks."""
import pytest

import forge
from forge import Event, TraceDat, enter, exit_of
from harness import AGENT, run, run_json

ARM64_NAMES = ('"%s", __print_symbolic(REC->ret, {0, "IRQ" }, {2, "TRAP" }), '
               '__print_symbolic(REC->esr_ec, { 1, "WFx" })')


@pytest.fixture
def save(tmp_path, monkeypatch):
    def write(events, **formats):
        for name, description in formats.items():
            monkeypatch.setitem(forge.FORMATS, name, description)
            monkeypatch.setitem(forge.IDS, name, forge.IDS.get(name, 200))
        (tmp_path / "trace.dat").write_bytes(TraceDat().v7({"": ("mono", events)}))
        return tmp_path / "trace.dat"
    return write


def rows(path, *argv):
    result = run_json(AGENT, "report", path, "--fields", "ev_name,class,code", "--sort", "code:asc", *argv)
    return [(row["ev_name"], row["class"], row["code"]) for row in result["rows"]]


def exits(*values):
    return [event for at, fields in enumerate(values, 1)
            for event in (Event(1000 * at, 0, 7, "kvm_exit", fields), enter(1000 * at + 900))]


def test_flags_make_rows_of_their_own(save):
    path = save([event for at, reason in enumerate([33, 0x80000021, 0, 0x10000, 0x20000], 1)
                 for event in exit_of(5, 100 * at, reason=reason)])
    assert rows(path) == [("EXCEPTION_NMI", "interrupt", 0), ("INVALID_STATE", "other", 33),
                          ("EXCEPTION_NMI 0x10000", "interrupt", 0x10000),
                          ("EXCEPTION_NMI 0x20000", "interrupt", 0x20000),
                          ("INVALID_STATE FAILED_VMENTRY", "other", 0x80000021)]


def test_a_flagged_exit_keeps_its_class_and_answers_to_its_basic_name(save):
    path = save([*exit_of(5000, 1000, reason=1 << 26 | 12), *exit_of(7, 9000, reason=1 << 27 | 30)])
    halt, io = ("HLT BUS_LOCK_DETECTED", "idle", 1 << 26 | 12), ("IO_INSTRUCTION ENCLAVE_MODE", "io", 1 << 27 | 30)
    assert rows(path) == [halt, io]
    assert rows(path, "--no-idle") == rows(path, "--ev-name", "*ENCLAVE*") == [io]
    assert rows(path, "--ev-name", "hlt") == rows(path, "--ev-name", "!IO_INSTRUCTION") == [halt]
    assert "mean exit latency 7ns" in run(AGENT, "report", path).stdout


def test_an_arm64_interrupt_drops_the_class_of_the_last_trap(save):
    path = save(exits((0, 1, 0), (0, 0x24, 0), (-2**31 + 2, 1, 0)),
                kvm_exit=(["int ret", "u32 esr_ec", "u64 vcpu_pc"], ARM64_NAMES))
    assert rows(path) == [("IRQ", "interrupt", 0), ("WFx", "idle", 0x201)]


@pytest.mark.parametrize("trap", [1, 2])
def test_arm64_before_linux_5_is_read(save, trap):
    names = ARM64_NAMES.replace("ret", "idx").replace("esr_ec", "exit_reason").replace("{2,", "{1,")
    path = save(exits((0, 1, 0), (trap, 1, 0), (trap, 0x24, 0)),
                kvm_exit=(["int idx", "u32 exit_reason", "u64 vcpu_pc"], names))
    assert rows(path) == [("IRQ", "interrupt", 0), ("WFx", "idle", 0x201), ("DABT_LOW", "memory", 0x224)]


def test_another_back_end_has_its_reasons_by_number(save):
    assert rows(save(exits((0x10000, 3, 0), (2, 3, 0)))) == [("2", "other", 2), ("65536", "other", 0x10000)]


@pytest.mark.parametrize("formats, cause", [
    ({"kvm_s390_sie_exit": (["u32 id"], '""')}, "s390, and this architecture is not supported"),
    ({"kvm_guest_exit": (["int trap"], '""')}, "POWER, and this architecture is not supported"),
    ({"kvm_exit": (["u64 sepc", "u64 scause"], '""')}, "this architecture is not supported"),
    ({"kvm_exit": (["int idx", "u32 exit_reason", "u32 vcpu_pc"], '""')}, "this architecture is not supported"),
    ({"kvm_exit": (["u64 vcpu_pc"], '""')}, "this kernel is too old")])
def test_what_cannot_be_read_is_named(save, formats, cause):
    assert cause in run(AGENT, "report", save([enter(1000)], **formats), status=1).stderr
