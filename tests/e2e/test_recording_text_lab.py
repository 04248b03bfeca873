"""The text that a real kernel, trace-cmd and perf print of a KVM host."""
import json

import pytest

import lab
from harness import AGENT, need_programs, run_json

pytestmark = [pytest.mark.lab, pytest.mark.long]

SCRIPT = """
guest="storm -n 1000 -c 2 -d 50"
tracing=/sys/kernel/tracing
trace-cmd start -b 4096 -C mono -O record-tgid -e kvm > start.log 2>&1
$guest > /dev/null
trace-cmd stop
kvmstat-agent report $tracing/trace --ev-name io --format json > direct.json
cat $tracing/trace > tgid.txt
echo 0 > $tracing/options/record-tgid
cat $tracing/trace > plain.txt
echo 0 > $tracing/options/irq-info
cat $tracing/trace > no-flags.txt
echo 1 > $tracing/options/latency-format
cat $tracing/trace > latency.txt
echo 0 > $tracing/options/latency-format
timeout 5 cat $tracing/trace_pipe > pipe.txt || true

trace-cmd start -b 16 -C mono -e kvm:kvm_exit -e kvm:kvm_entry > start.log 2>&1
$guest > /dev/null
trace-cmd stop
cat $tracing/trace > overwritten.txt
trace-cmd extract -o overwritten.dat > extract.log 2>&1

trace-cmd record -o stacks.dat -b 16384 -T -e kvm:kvm_exit -e kvm:kvm_entry $guest > stacks.log 2>&1
perf record -o chains.data -g -m 16M -e kvm:kvm_exit -e kvm:kvm_entry $guest > perf.log 2>&1
perf script -i chains.data > chains.txt 2> script.log
trace-cmd report stacks.dat > stacks.txt
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    need_programs("perf", "trace-cmd")
    return lab.boot(tmp_path_factory.mktemp("lab"), SCRIPT).dir


def report(path):
    return run_json(AGENT, "report", path, "--ev-name", "io", "--keep-long-exits")


@pytest.mark.parametrize("name", ["tgid", "plain", "no-flags", "latency", "pipe", "stacks", "chains"])
def test_each_exit_of_the_guest_is_there_once(name, folder):
    result = report(folder / f"{name}.txt")
    assert result["rows"][0]["sample"] == 2000 and result["rows"][0]["min_t"] >= 50_000
    assert result["coverage"]["lost_events"] == 0 and "pieces" not in " ".join(result["notes"])


def test_the_file_of_tracefs_is_read_in_place_and_a_tgid_makes_one_vm(folder):
    assert json.loads((folder / "direct.json").read_text())["rows"][0]["sample"] == 2000
    assert len(run_json(AGENT, "report", folder / "tgid.txt", "--group-by", "vm")["rows"]) == 1


def test_overwritten_events_are_lost_as_in_the_binary_file(folder):
    text, binary = report(folder / "overwritten.txt"), report(folder / "overwritten.dat")
    assert text["coverage"]["lost_events"] == binary["coverage"]["lost_events"] > 0
    assert text["rows"][0]["sample"] == pytest.approx(binary["rows"][0]["sample"], abs=2)
