"""Recordings that lack events without a mark: no sample may span the gap, and the report says what is missing."""
import shlex
import struct

import pytest

from corpus import recording
from forge import ROUND, Event, Lost, PerfData, TraceDat, enter, exit_of, format_text, leave
from harness import AGENT, run, run_json

MS, S = 10**6, 10**9
HLT = 12
# Each hands out results in its own way: at the end, quantum by quantum, and up to a time.
MODES = [[], ["--time-quantum", "1s"], ["--until", "@9000"]]


@pytest.fixture
def report(tmp_path):
    def read(data, *options):
        (tmp_path / "recording").write_bytes(data)
        return run_json(AGENT, "report", tmp_path / "recording", *options)
    return read


def longest(result):
    return max(row["max_t"] for row in result["rows"])


def notes(result):
    return " ".join(result["notes"])


def stats(cpu, unread=0, read=0, overrun=0, commit_overrun=0, now="9.000000"):
    return 2, (f"CPU: {cpu}\nentries: {unread}\noverrun: {overrun}\ncommit overrun: {commit_overrun}\nbytes: 0\n"
               f"oldest event ts: 0\nnow ts: {now}\ndropped events: 0\nread events: {read}\n\0").encode()


def steady(count, start=S, **where):
    return [event for at in range(start, start + 1000 * count, 1000) for event in exit_of(5, at, **where)]


class Robbed(TraceDat):
    """Lacks some pages of CPU 0. An odd number of records fits a page, so they part exits from their entries."""
    PER_PAGE = 181

    def __init__(self, taken, **more):
        super().__init__(**more)
        self.taken = taken

    def pages(self, events, cpu):
        own = [event for event in events if event.cpu == cpu]
        pages = [TraceDat.pages(self, own[at:at + self.PER_PAGE], cpu) for at in range(0, len(own), self.PER_PAGE)]
        return [page for number, (page,) in enumerate(pages) if cpu or number not in self.taken]


def test_the_statistics_count_events_that_the_file_lacks(tmp_path):
    result = run_json(AGENT, "report", recording("unmarked-gap.dat", tmp_path))
    assert result["coverage"]["lost_events"] == 5000 - 204 and longest(result) == 1000
    assert result["total"]["sample"] == 100 and "lacks 4796 of the events" in notes(result)


@pytest.mark.parametrize("mode", MODES, ids=" ".join)
@pytest.mark.parametrize("counts, lost", [({"read": 2000}, 362), ({"unread": 2000}, 362),
                                          ({"unread": 100, "read": 1900}, 362), ({"read": 1638, "overrun": 362}, 362),
                                          ({"read": 1638, "commit_overrun": 362}, 362)], ids=str)
def test_no_sample_however_short_spans_pages_that_are_gone(counts, lost, mode, report):
    result = report(Robbed({1, 2}, options=[stats(0, **counts)], cpus=1).v7({"": ("mono", steady(1000))}), *mode)
    assert longest(result) == 5 and result["total"]["sample"] > 800
    assert result["coverage"]["lost_events"] == lost


def test_a_visit_to_the_first_pages_of_a_cpu_is_not_spanned_when_they_are_gone(report):
    events = [leave(S - 10, cpu=1, tid=8), *steady(500), enter(S + 50_000, cpu=1, tid=8)]
    assert longest(report(Robbed({0}, options=[stats(0, read=1000), stats(1, read=2)]).v6({"": ("mono", events)}))) == 5


def test_the_statistics_of_a_named_instance_are_its_own(report):
    options = [stats(0, read=99999), (2, b"\nBuffer: own\n\n\0"), stats(0, read=2000)]
    assert report(TraceDat(options=options, cpus=1).v7({"own": ("mono", steady(1000))}))["notes"] == []
    robbed = report(Robbed({3}, options=options, cpus=1).v7({"own": ("mono", steady(1000))}))
    assert robbed["coverage"]["lost_events"] == 181


@pytest.mark.parametrize("read", [3 * Robbed.PER_PAGE, 1995, 2000])
def test_pages_that_trace_cmd_took_while_the_kernel_printed_its_statistics_are_no_loss(read, report):
    result = report(Robbed(set(), options=[stats(0, unread=2000 - Robbed.PER_PAGE, read=read)], cpus=1)
                    .v7({"": ("mono", steady(1000))}))
    assert result["total"]["sample"] == 1000 and result["coverage"]["lost_events"] == 0 and result["notes"] == []


@pytest.mark.parametrize("counts", [[(0, 2001), (0, 0)], [(0, 2000), (0, 1)], [(2000, 1), (0, 0)],
                                    [(2000 - Robbed.PER_PAGE, 3 * Robbed.PER_PAGE + 1), (0, 0)]], ids=str)
def test_the_mark_by_which_trace_cmd_finds_the_date_is_no_loss(counts, report):
    options = [*(stats(cpu, *count) for cpu, count in enumerate(counts)), (1, b"0x100\0")]
    result = report(Robbed(set(), options=options).v7({"": ("mono", steady(1000))}))
    assert result["total"]["sample"] == 1000 and result["coverage"]["lost_events"] == 0 and result["notes"] == []


# Thread 7 is on CPU 1 for two seconds. A halt and a slow exit are seen whole.
VISIT = [*exit_of(5, S), leave(S + 100), enter(3 * S), *exit_of(20 * MS, 4 * S), *exit_of(S, 5 * S, reason=HLT)]


def times(result):
    return {row["ev_name"]: row["time"] for row in result["rows"]}


def test_a_cpu_whose_events_are_all_gone_leaves_only_short_samples(report):
    result = report(TraceDat(options=[stats(0, read=8), stats(1, read=70)]).v7({"": ("mono", VISIT)}))
    assert times(result) == {"IO_INSTRUCTION": 5} and result["coverage"]["lost_events"] == 70
    assert "only 1 of 2 CPUs" in notes(result)


@pytest.mark.parametrize("form", ["v6", "v7"])
def test_a_cpu_without_events_may_have_been_masked(form, report):
    data = getattr(TraceDat(options=[stats(0, read=8), stats(1)]), form)({"": ("mono", VISIT)})
    result = report(data)
    assert times(result) == {"IO_INSTRUCTION": 20 * MS + 5, "HLT": S} and result["coverage"]["unpaired"] == 1
    assert "1 of 2 CPUs has no events" in notes(result) and "1 sample over 250ms is left out (2.00s)" in notes(result)
    assert [row["time"] for row in report(data, "--slower-than", "1ms")["rows"]] == [20 * MS]
    vouched = report(data, "--keep-long-exits")
    assert vouched["total"]["sample"] == 4 and vouched["notes"] == []


def test_nothing_is_doubted_when_every_cpu_has_events_or_every_sample_is_short(report):
    other = Event(S, 1, 9, "kvm_vcpu_wakeup", (1,))
    whole = report(TraceDat(options=[stats(0, read=8), stats(1, read=1)]).v7({"": ("mono", [other, *VISIT])}))
    assert whole["total"]["sample"] == 4 and whole["notes"] == []
    assert report(TraceDat(options=[stats(0, read=2), stats(1)]).v7({"": ("mono", VISIT[:2])}))["notes"] == []


def test_the_coverage_of_a_partial_recording_never_says_that_nothing_was_lost(tmp_path):
    def coverage(data, *options, status=0):
        (tmp_path / "in").write_bytes(data)
        lines = run(AGENT, "report", tmp_path / "in", *options, status=status).stdout.splitlines()
        return next(line for line in lines if line.startswith("Coverage:")).removeprefix("Coverage:  ")

    perf = PerfData(features={7: struct.pack("<II", 2, 2)})
    masked = TraceDat(options=[stats(0, read=2), stats(1)]).v7({"": ("mono", VISIT[:2])})
    whole = TraceDat(cpus=1).v6({"": ("mono", steady(1000))})
    assert coverage(whole) == coverage(masked, "--keep-long-exits") == "no lost events"
    assert coverage(masked) == "events may be missing (1 of 2 CPUs has no events)"
    assert run_json(AGENT, "report", tmp_path / "in")["coverage"]["doubt"] == "1 of 2 CPUs has no events"
    assert coverage(perf.file([id_index(perf, [0]), *VISIT[:2]]), "--keep-long-exits") == (
        "events may be missing (only 1 of 2 CPUs was recorded)")
    assert coverage(perf.file([*exit_of(5, S), enter(S + MS), *exit_of(5, 2 * S)])).startswith(
        "events may be missing (some entries have no exit)")
    assert coverage(whole[:-5000], status=1).startswith("events may be missing (the file is damaged)")


def test_exits_that_a_loss_left_unpaired_are_not_blamed_on_the_kernel(report):
    assert "Linux 5.10" in notes(report(PerfData().file([*steady(100), *(leave(2 * S + at) for at in range(50))])))
    result = report(PerfData().file([*steady(100), *(leave(2 * S + at) for at in range(50)), Lost(3 * S, 0, 80)]))
    assert "The events have gaps" in notes(result) and "Linux 5.10" not in notes(result)


def id_index(perf, cpus):
    """Ties each id to a CPU, or for None to a thread."""
    entries = [perf.pack("4Q", perf.id(name, slot), slot, 2**64 - 1 if cpu is None else cpu, 7 + slot)
               for name in ("kvm_exit", "kvm_entry") for slot, cpu in enumerate(cpus)]
    return perf.record(69, perf.pack("Q", len(entries)) + b"".join(entries))


def cpu_maps(perf, cpus):
    """The forms in which perf lists the CPUs 0 to `cpus` - 1."""
    return [perf.record(74, data) for data in (
        perf.pack(f"HH{cpus}H", 0, cpus, *range(cpus)), perf.pack("HHH4xQ", 1, 1, 8, 2**cpus - 1),
        perf.pack("HHHI", 1, 1, 4, 2**cpus - 1), perf.pack("HBxHH", 2, 0, 0, cpus - 1))]


@pytest.mark.parametrize("order", "<>")
def test_perf_says_which_cpus_it_recorded(order, report):
    perf = PerfData(order, features={7: struct.pack(order + "II", 8, 2)})
    # The last is a perf that follows processes on all CPUs, and records KVM's events on one.
    for head in *([record] for record in cpu_maps(perf, 1)), [id_index(perf, [0]), cpu_maps(perf, 2)[0]]:
        for form in perf.file, perf.pipe:
            result = report(form([*head, *VISIT]))
            assert times(result) == {"IO_INSTRUCTION": 5} and result["coverage"]["unpaired"] == 3
            assert "Only 1 of 2 CPUs" in notes(result) and "3 samples over 1ms are left out" in notes(result)
    vouched = report(perf.file([id_index(perf, [0]), *VISIT]), "--keep-long-exits")
    assert vouched["total"]["sample"] == 4 and "Only 1 of 2 CPUs" in notes(vouched)
    for head in *cpu_maps(perf, 2), id_index(perf, [0, 1]), id_index(perf, [None]):
        result = report(perf.file([head, *VISIT]))
        assert result["total"]["sample"] == 4 and result["notes"] == []


def test_a_recording_with_only_doubtful_samples_says_so(tmp_path):
    perf = PerfData(features={7: struct.pack("<II", 2, 2)})
    (tmp_path / "in").write_bytes(perf.file([id_index(perf, [0]), *VISIT[2:]]))
    assert "--keep-long-exits keeps them" in run(AGENT, "report", tmp_path / "in", status=1).stderr


@pytest.mark.parametrize("any_cpu", [struct.pack("<HHH", 0, 1, 0xffff), struct.pack("<HBxHH", 2, 1, 0xffff, 0xffff)])
def test_a_buffer_for_each_thread_is_read_without_an_index_of_ids(any_cpu, report):
    perf = PerfData(features={7: struct.pack("<II", 2, 2)})
    # Both threads change CPU within each exit, and perf writes all of one before the other.
    script = [event for tid in (7, 8) for turn, at in enumerate(range(S + tid, 2 * S, 10 * MS))
              for event in (leave(at, turn % 2, tid), enter(at + 2 * MS, 1 - turn % 2, tid))]
    result = report(perf.file([perf.record(74, any_cpu), *script]))
    assert result["total"] == {"sample": 200, "time": 400 * MS} and result["notes"] == []


@pytest.mark.parametrize("first", [7, 8], ids=["seen in time", "seen late"])
def test_an_entry_without_an_exit_gives_away_a_gap_in_other_threads(first, report):
    # Tracing is off from 2 s to 4 s. Thread 7 is in its guest when it stops, and thread 8 is not.
    events = sorted([*exit_of(S // 2, S, 1, 8), *exit_of(5, 2 * S - 50), leave(2 * S, 1, 8),
                     enter(4 * S + (first != 7)), enter(4 * S + (first != 8), 1, 8), *exit_of(S, 5 * S, 1, 8)])
    for data in TraceDat().v7({"": ("mono", events)}), PerfData().file(events):
        result = report(data)
        assert result["total"] == {"sample": 3, "time": S // 2 + 5 + S} and result["coverage"]["unpaired"] == 2
        assert "Some entries have no exit" in notes(result) and "1 sample over 250ms is left out" in notes(result)
        assert "Some entries have no exit" in notes(report(data, "--time-quantum", "1s"))


def test_a_filter_on_exits_costs_no_sample(report):
    events = [*exit_of(5, S), enter(S + MS), enter(S + 2 * MS), *exit_of(S, 2 * S)]
    result = report(PerfData().file(events))
    assert result["total"] == {"sample": 2, "time": S + 5} and result["coverage"]["unpaired"] == 2
    assert "Some entries have no exit" in notes(result)


def test_entries_that_outlast_the_recording_of_exits_are_no_gap(report):
    events = [enter(S - 20), enter(S - 10), *steady(5), enter(S + MS), enter(S + 2 * MS)]
    assert report(PerfData().file(events))["notes"] == []


def test_a_loss_that_perf_tells_of_late_casts_no_wider_doubt(report):
    script = [*exit_of(5, S, cpu=1), ROUND]
    for at in range(2 * S, 3 * S, 100 * MS):
        script += [*exit_of(5, at, tid=8), ROUND]
    script += [*exit_of(S, 3 * S, tid=8), ROUND, enter(5 * S), ROUND, *exit_of(5, 6 * S, tid=8), ROUND,
               *steady(2000, 7 * S, tid=8), ROUND, Lost(8 * S, 1, 1)]
    result = report(PerfData().file(script))
    assert longest(result) == S and result["coverage"]["lost_events"] == 1 and result["notes"] == []


class WithEnds(TraceDat):
    """Gives the id of kvm_vcpu_wakeup to sched_process_exit, by describing that first."""

    def formats(self):
        text = format_text("kvm_vcpu_wakeup").replace(b"kvm_vcpu_wakeup", b"sched_process_exit")
        return self.pack("I", 2) + b"sched\0" + self.pack("I", 1) + self.sized(text) + super().formats()[4:]


def end(time, tid):
    return Event(time, 0, tid, "kvm_vcpu_wakeup", (0,))


@pytest.mark.parametrize("reason", [30, HLT])
def test_no_sample_of_a_trace_dat_joins_two_threads_of_one_id(reason, report):
    events = [*exit_of(5, S), leave(2 * S, reason=reason), enter(3602 * S), *exit_of(5, 3603 * S)]
    unknown = report(TraceDat().v7({"": ("mono", events)}))
    assert longest(unknown) == 5 and unknown["coverage"]["unpaired"] == 1 and "sched_process_exit" in notes(unknown)
    for instances in ({"": ("mono", sorted([*events, end(3 * S, 7)]))},
                      {"kvm": ("mono", events), "sched": ("mono", [end(3 * S, 7)])}):
        known = report(WithEnds().v7(instances))
        assert longest(known) == 5 and known["notes"] == []
    # The thread is known to have lived on: others were seen to end, or perf names its process.
    assert longest(report(WithEnds().v7({"": ("mono", sorted([*events, end(3 * S, 9)]))}))) == 3600 * S
    assert longest(report(PerfData().file(events))) == 3600 * S


def test_vcpus_have_the_numbers_of_their_threads_not_their_apic_ids(report):
    apic_ids = [0, 1, 2, 4, 5, 6]
    events = [event for number, apic_id in enumerate(apic_ids)
              for event in exit_of(10 + number, S + 100 * number, tid=20 + number, vcpu=apic_id)]
    perf = PerfData()
    names = [f"CPU {number}/KVM".encode() for number in range(6)]
    dat = TraceDat(names=b"".join(b"%d %s\n" % item for item in enumerate(names, 20)))
    for data in (perf.file([*(perf.comm(5, 20 + number, name) for number, name in enumerate(names)), *events]),
                 dat.v7({"": ("mono", events)})):
        rows = report(data, "--group-by", "vcpu")["rows"]
        assert {row["vcpu"]: row["time"] for row in rows} == {number: 10 + number for number in range(6)}


def test_the_command_that_explain_suggests_keeps_the_same_long_exits(tmp_path):
    perf = PerfData(features={7: struct.pack("<II", 2, 2)})
    slow = [event for at in range(S, 11 * S, 4 * MS) for event in exit_of(2 * MS, at)]
    (tmp_path / "in").write_bytes(perf.file([id_index(perf, [0]), *slow]))
    finding, *_ = run_json(AGENT, "explain", tmp_path / "in", "--keep-long-exits")["findings"]
    assert run_json(AGENT, *shlex.split(finding["command"])[1:])["total"]["sample"] == len(slow) // 2


def test_the_coverage_of_a_list_of_slow_exits_says_that_events_may_be_missing(report):
    masked = TraceDat(options=[stats(0, read=8), stats(1)]).v7({"": ("mono", VISIT)})
    assert report(masked, "--slower-than", "1ms")["coverage"]["doubt"] == "1 of 2 CPUs has no events"


def test_a_gate_does_not_pass_a_recording_whose_long_samples_were_left_out(tmp_path):
    perf = PerfData(features={7: struct.pack("<II", 2, 2)})
    starts = range(S, 3 * S, MS // 10)
    usual = [event for at in starts for event in exit_of(5000, at)]
    # In every 10 ms, one exit takes the place of 20.
    slower = [event for at in starts if not MS < at % (10 * MS) < 3 * MS
              for event in exit_of(2 * MS - 95000 if at % (10 * MS) == MS else 5000, at)]
    for name, events in ("a", usual), ("b", slower):
        (tmp_path / name).write_bytes(perf.file([id_index(perf, [0]), *events]))
    gate = AGENT, "diff", tmp_path / "a", tmp_path / "b", "--fail-above", "20%"
    assert "long samples" in run_json(*gate, status=4)["doubts"][0]
    run(*gate, "--keep-long-exits", status=3)
    run(AGENT, "diff", tmp_path / "a", tmp_path / "a", "--fail-above", "20%")
