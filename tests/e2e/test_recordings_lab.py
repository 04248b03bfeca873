"""Recordings that the real trace-cmd and perf make of a KVM host, with the options that change their form."""
import pytest

import lab
from harness import AGENT, need_programs, run, run_json

pytestmark = [pytest.mark.lab, pytest.mark.long]

SCRIPT = """
guest="storm -n 3000 -d 300"
exits="-b 4096 -e kvm:kvm_exit -e kvm:kvm_entry"
trace-cmd record -o dated -C mono --date $exits $guest > dated.log 2>&1
trace-cmd record -o v6-instance --file-version 6 -B own -C boot $exits $guest > v6.log 2>&1
trace-cmd record -o two-instances $exits -B own $exits $guest > two.log 2>&1
trace-cmd record -o ticks -C x86-tsc $exits $guest > ticks.log 2>&1
trace-cmd record -o other -e sched:sched_switch $guest > other.log 2>&1
perf kvm -o kvm-stat stat record -k mono $guest > perf.log 2>&1
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_programs("perf", "trace-cmd")
    return lab.boot(tmp_path_factory.mktemp("lab"), SCRIPT).dir


@pytest.mark.parametrize("name, options", [("dated", ["--since", "2020-01-01T00:00:00Z"]), ("v6-instance", []),
                                           ("two-instances", []), ("kvm-stat", ["--since", "2020-01-01T00:00:00Z"])])
def test_each_exit_of_the_guest_is_there_once(name, options, folder):
    row, = run_json(AGENT, "report", folder / name, "--ev-name", "io", *options)["rows"]
    assert row["sample"] == 3000 and row["min_t"] > 300_000


def test_ticks_and_other_events_are_refused(folder):
    assert "the clock 'x86-tsc'" in run(AGENT, "report", folder / "ticks", status=1).stderr
    assert "It holds sched:sched_switch." in run(AGENT, "report", folder / "other", status=1).stderr
