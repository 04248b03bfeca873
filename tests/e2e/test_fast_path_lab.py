"""Timer writes on an Intel host. Linux 5.10 handles them on a fast path that traces no entry; 6.1 traces one."""
import pytest

import lab

pytestmark = [pytest.mark.lab, pytest.mark.long]

ENGINES = ("bpf", "tracefs")
WRITES = 200
VMM_NS = 2_000_000

SCRIPT = rf"""
for engine in {" ".join(ENGINES)}; do
    for event in vmexit msr ioport; do
        kvmstat-agent report --engine $engine --event $event --format json -- \
            storm -k timer -n {WRITES} -s {VMM_NS // 1000} >$engine-$event.json
    done
done
storm -k timer -n 1000000000 -s 1000 &
sleep 1
for engine in {" ".join(ENGINES)}; do
    kvmstat-agent check --engine $engine --format json >$engine-check.json || true
done
kill $!
"""


@pytest.fixture(scope="module", params=["5.10", "6.1"])
def host(request, tmp_path_factory):
    results = lab.boot(tmp_path_factory.mktemp("fast-path"), SCRIPT, request.param, intel=True)
    results.traces_entries = request.param != "5.10"
    return results


@pytest.mark.parametrize("engine", ENGINES)
def test_a_timer_write_never_gets_the_time_of_the_next_exit(host, engine):
    rows = host.json(f"{engine}-msr.json")["rows"]
    assert [row["sample"] for row in rows] == ([WRITES] if host.traces_entries else [])
    assert all(row["mean_t"] < VMM_NS / 10 for row in rows)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_next_exit_keeps_its_own_time_and_port(host, engine):
    [row] = host.json(f"{engine}-ioport.json")["rows"]
    assert row["sample"] == WRITES and row["min_t"] >= VMM_NS


@pytest.mark.parametrize("engine", ENGINES)
def test_exits_without_an_entry_are_counted_and_warned_of(host, engine):
    report = host.json(f"{engine}-vmexit.json")
    [exits] = [row for row in host.json(f"{engine}-check.json")["checks"] if row["check"] == "exits"]
    noted = any("unpaired" in note for note in report["notes"])
    if host.traces_entries:
        assert report["coverage"]["unpaired"] == 1 and not noted and exits["status"] == "ok"
    else:
        assert report["coverage"]["unpaired"] > WRITES and noted
        assert exits["status"] == "warning" and "5.10" in exits["detail"]
        assert not any("No VM took" in note for note in host.json(f"{engine}-msr.json")["notes"])
