"""What the header of a recording says of its clock and its host, and the refusals that follow from it."""
import io
import struct
import tarfile
import zipfile

import pytest

from corpus import recording
from forge import Event, Lost, PerfData, TraceDat, enter, exit_of, leave
from harness import AGENT, run, run_json

EVENTS = exit_of(1000, 10**9)
HALF = 14, struct.pack("<IIQ", 1 << 29, 30, 0)


def now(text):
    return 2, f"CPU: 0\nentries: 2\noverrun: 0\nnow ts: {text}\n\0".encode()


def chosen(clock):
    return 4, f"local global [{clock}] mono\n\0".encode()


@pytest.fixture
def save(tmp_path):
    def write(data, name="recording"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name
    return write


def refusal(path):
    return run(AGENT, "report", path, status=1).stderr


def test_tsc2nsec_over_a_ring_in_nanoseconds(tmp_path):
    assert run_json(AGENT, "report", recording("tsc2nsec-over-ns.dat", tmp_path))["total"]["time"] == 100_000


@pytest.mark.parametrize("options, instance, time", [
    ([now("    9.505274"), chosen("local")], "", 1000), ([now("9.505274")], "", 1000), ([chosen("boot")], "", 1000),
    ([now("45878343306"), chosen("x86-tsc")], "", 500), ([now("45878343306")], "", 500), ([], "", 500),
    ([chosen("x86-tsc"), (2, b"\nBuffer: own\n\n\0"), now("9.505274")], "own", 1000),
    ([chosen("local"), now("9.505274"), (2, b"\nBuffer: own\n\n\0"), now("45878343306")], "own", 500)])
def test_tsc2nsec_converts_only_a_ring_that_counted_ticks(options, instance, time, save):
    dat = TraceDat(options=[HALF, *options], cpus=1)
    for form in dat.v6, dat.v7:
        assert run_json(AGENT, "report", save(form({instance: ("tsc2nsec", EVENTS)})))["total"]["time"] == time


def test_tsc2nsec_makes_no_time_of_a_counter(save):
    dat = TraceDat(options=[HALF, chosen("counter"), now("77")])
    assert "the clock 'counter'" in refusal(save(dat.v7({"": ("tsc2nsec", EVENTS)})))


def test_a_feature_may_be_empty(save, tmp_path):
    assert run_json(AGENT, "report", recording("empty-feature.perf.data", tmp_path))["total"]["sample"] == 3
    for feature in 3, 4, 7, 8, 24, 29:
        result = run_json(AGENT, "report", save(PerfData(features={feature: b"", 31: b"\xff" * 64}).file(EVENTS)))
        assert result["total"]["sample"] == 1


def test_a_file_that_ends_within_its_signature_is_cut_short(save):
    for data in TraceDat().v6({}), PerfData().file(EVENTS), PerfData(">").file(EVENTS):
        assert "cut short at byte 12, in the header" in refusal(save(data[:12]))


def test_archives_and_parts_of_recordings_are_named(save):
    data, zipped, tarred = PerfData().file(EVENTS), io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as archive:
        archive.writestr("perf.data", data)
    with tarfile.open(fileobj=tarred, mode="w") as archive:
        archive.add(save(data), "perf.data")
    assert "`unzip`" in refusal(save(zipped.getvalue()))
    assert "`tar -xf`" in refusal(save(tarred.getvalue()))
    assert "newer perf" in refusal(save(b"PERFFILE" + data[8:]))
    assert "name the folder" in refusal(save(PerfData().records(EVENTS), "data.3"))
    assert "trace-cmd restore" in refusal(save(TraceDat().pages(EVENTS, 0)[0], "trace.dat.cpu0"))


def test_a_latency_trace_is_named_in_both_versions(save):
    v6 = TraceDat().v6({}).replace(b"flyrecord\0", b"latency  \0")
    for data in v6, TraceDat(options=[(22, bytes(8) + b"\0local\0")]).v7({}):
        assert "latency tracer" in refusal(save(data))


def test_a_trace_dat_that_was_never_finished_says_so(save):
    data = bytearray(TraceDat().v7({"": ("mono", EVENTS)}))
    link = data.index(b"none\0\0") + 6
    data[link:link + 8] = bytes(8)
    assert "was killed" in refusal(save(data))


def test_a_perf_data_without_formats_is_not_said_to_lack_kvm_events(save):
    assert "lacks the formats of its events" in refusal(save(PerfData(features={1: b""}).file(EVENTS)))


def test_damage_to_the_formats_is_not_said_to_be_a_cut_or_in_the_events(save):
    for form in PerfData().file, PerfData().pipe:
        message = refusal(save(form(EVENTS).replace(b"header_page", b"header_gone")))
        assert "in the page header" in message and "at the end of the file" not in message


def test_exits_and_entries_that_never_meet_are_not_said_to_be_unrecorded(save):
    assert "no exit that an entry of the same thread follows" in refusal(save(PerfData().file([enter(5), leave(9)])))


def test_a_loss_is_not_blamed_for_exits_that_were_never_recorded(save):
    events = [enter(5), Lost(9, 0, 3), enter(9), Event(10, 0, 7, "kvm_vcpu_wakeup", (1,))]
    message = refusal(save(TraceDat().v7({"": ("mono", events)})))
    assert "It holds kvm:kvm_entry" in message and "-e sched:sched_process_exit" in message
