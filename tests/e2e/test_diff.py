"""`diff` compares like with like, and gates a rollout."""
import random

import pytest

from harness import AGENT, AGG, DATA, ROOT, Aggregator, run, run_json
from samples import cell, minutes, summary


BEFORE, AFTER, GATE = minutes(20, 80), minutes(80, 120), ("--fail-above", "20%")
HOSTS = [f"hv{number:02}" for number in range(12)]


def scenario(agg, name, seed):
    agg.run("import", "-", text=False,
            input=run("/usr/bin/python3", ROOT / "tests/scenarios/fleet.py", name, seed, text=False).stdout)


SEEDS = [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 6))]


@pytest.mark.plain
@pytest.mark.parametrize("seed", SEEDS)
def test_every_host_of_a_steady_fleet_passes_against_its_past(agg, seed):
    scenario(agg, "steady", seed)
    # With this seed, two hosts have VMs that are 21% and 10% slower than their peers' by nature.
    unsure = {"hv02", "hv07"} if seed == 3 else set()
    for host in HOSTS:
        assert agg.json("diff", "--host", host, *BEFORE, "--vs", *AFTER, *GATE)["overall"]["paired_hosts"] == 1
        against_rest = agg.json("diff", *AFTER, "--vs", "--host", host, *GATE, status=4 if host in unsure else 0)
        assert against_rest["overall"]["unpaired_hosts"] == 1


@pytest.mark.plain
@pytest.mark.parametrize("seed", SEEDS)
def test_a_kernel_rollout_fails_and_names_the_reason(agg, seed):
    scenario(agg, "kernel_rollout", seed)
    argv = (*minutes(0, 120), "--label", "kernel=6.1.0-25", *GATE, "--vs", "--label", "kernel=6.1.0-26")
    result = agg.json("diff", *argv, status=3)
    worst = result["rows"][0]
    assert worst["ev_name"] == "MSR_WRITE" and worst["change_low"] < worst["change"] < worst["change_high"]
    assert 55 < worst["change"] < 80
    assert result["verdict"] == "regression"
    assert (result["overall"]["unit"], result["overall"]["paired_hosts"]) == ("host", 12)
    agg.run("diff", "--host", "hv03", *BEFORE, "--vs", *AFTER, *GATE, status=3)
    assert max(map(len, agg.run("diff", *argv, status=3).stdout.splitlines())) <= 100


@pytest.mark.plain
@pytest.mark.parametrize("name, against_past, against_rest", [
    ("slow_vm_arrives", 0, 0), ("night", 4, 0), ("masked", 3, 3),
    *(pytest.param(name, 0, 0, marks=pytest.mark.long) for name in ("cheap_exits_vanish", "snapshots")),
    # One minute of page faults makes all of B 31% slower. That is no lasting regression, but it cannot pass.
    pytest.param("reboot", 4, 4, marks=pytest.mark.long),
    *(pytest.param(name, 3, 3, marks=pytest.mark.long)
      for name in ("host_slows", "drain_and_refill", "device_slows", "creep", "contention"))])
def test_the_gate_on_the_host_that_a_scenario_changes(agg, name, against_past, against_rest):
    scenario(agg, name, 1)
    agg.run("diff", "--host", "hv05", *BEFORE, "--vs", *AFTER, *GATE, status=against_past)
    agg.run("diff", *AFTER, "--vs", "--host", "hv05", *GATE, status=against_rest)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Twenty minutes of ten hosts on two CPU models. Things change at minute 10."""
    noise = random.Random(1)

    def cells(number, later):
        def took(ns):
            return int(ns * (1 + number % 2) * noise.uniform(0.97, 1.03) * (2 if later and number == 0 else 1))
        yield cell("MSR_WRITE", "web", {took(1000): 100 if later and number == 1 else 5000})
        yield cell("MSR_WRITE", "db", {took(4000): 5000})
        yield cell("HLT", "db", {10 ** (8 if later else 6): 10})
        if later and number == 2:
            yield cell("MSR_WRITE", "newcomer", {took(30000): 5000})

    agg = Aggregator(tmp_path_factory.mktemp("diff") / "data", None)
    agg.load(summary(f"hv{number}", list(cells(number, minute >= 10)), minute * 60, cpu=f"gen{number % 2}",
                     kernel="5.15.1" if minute >= 10 else "5.4.18") for number in range(10) for minute in range(20))
    return agg


def change(agg, *argv, **more):
    return agg.json("diff", *minutes(0, 10), *argv, "--vs", *minutes(10, 20), *GATE, **more)


@pytest.mark.parametrize("host", ["hv1", "hv2"])
def test_another_mix_of_vms_is_no_regression(fleet, host):
    result = change(fleet, "--host", host)
    assert result["rows"][0]["mean_t_b"] > 1.5 * result["rows"][0]["mean_t_a"]
    assert result["overall"]["ratio"] == pytest.approx(1, abs=0.03)
    assert [row["ev_name"] for row in result["rows"]] == ["MSR_WRITE"]


def test_a_slow_canary_fails_against_its_past_and_against_the_rest(fleet):
    assert change(fleet, "--host", "hv0", status=3)["overall"]["ratio"] == pytest.approx(2, abs=0.05)
    rest = fleet.json("diff", *minutes(10, 20), "--host", "hv[!2]", "--vs", "--host", "hv0", *GATE, status=3)
    assert rest["overall"]["ratio"] == pytest.approx(2, abs=0.05) and "counts only for B" in rest["notes"][-1]


def test_a_fleet_with_one_slow_host_does_not_pass_and_names_it(fleet):
    worst = change(fleet, status=4)["worst_hosts"]
    assert worst[0] == {"host": "hv0", "ratio": pytest.approx(2, abs=0.05)}
    assert 1.03 > worst[1]["ratio"] >= worst[2]["ratio"]


def test_rows_are_the_same_from_the_rollups_of_hosts_as_from_those_of_vms(fleet):
    assert change(fleet, status=4)["rows"] == change(fleet, "--vm", "*", status=4)["rows"]


def test_a_side_with_no_data_adds_no_time(fleet):
    row, = fleet.json("diff", *minutes(0, 10), "--vs", *minutes(30, 40))["rows"]
    assert (row["rate_b"], row["added_t"]) == (None, None)


def test_an_older_cpu_model_is_compared_with_its_own_kind_unless_models_are_the_question(fleet):
    assert fleet.json("diff", *minutes(0, 10), "--vs", "--host", "hv3", *GATE)["verdict"] == "pass"
    models = fleet.json("diff", *minutes(0, 10), "--label", "cpu=gen0", "--vs", "--label", "cpu=gen1")
    assert models["overall"]["ratio"] == pytest.approx(2, abs=0.05)


def test_time_that_both_sides_select_goes_to_the_later(fleet):
    result = fleet.json("diff", "--host", "hv0", *minutes(0, 20), "--vs", *minutes(10, 20))
    assert result["overall"]["ratio"] == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("second", [minutes(10, 12), minutes(30, 40), (*minutes(10, 20), "--host", "nowhere")])
def test_too_little_data_has_a_status_of_its_own(fleet, second):
    done = fleet.run("diff", "--host", "hv0", *minutes(0, 10), "--vs", *second, *GATE, status=4)
    assert "too little data" in done.stdout


def test_moved_tracepoints_are_pointed_out(fleet):
    notes = change(fleet, status=4)["notes"]
    assert any("5.4.18 and 5.15.1 place the kvm_exit tracepoint differently" in note for note in notes)


@pytest.mark.parametrize("argv, says", [([], "needs --vs"), (["--vs"], "both sides select the same"),
                                        (["--event", "msr", "--vs", "--event", "mmio"], "give --event once"),
                                        (["--event", "msr", "--vs", "--event", "vmexit"], "give --event once"),
                                        (["--ev-name", "HLT", "--vs", "--ev-name", "CPUID"], "on one side")])
def test_wrong_usage(fleet, argv, says):
    assert says in run(AGG, "diff", *fleet.store_options, *argv, status=2).stderr


def test_options_that_select_nothing_mean_the_same_on_either_side(fleet, tmp_path):
    (tmp_path / "agg.conf").write_text("format = json\nfail-above = 500%\n")
    a, b = ("--host", "hv0", *minutes(0, 10)), minutes(10, 20)
    rest = (*fleet.store_options, *GATE, "--format", "csv", "--config", tmp_path / "agg.conf")
    before = run(AGG, "diff", *a, *rest, "--vs", *b, status=3).stdout
    assert before.startswith("ev_name,") and run(AGG, "diff", *a, "--vs", *b, *rest, status=3).stdout == before
    assert "--server: give an address" in run(AGG, "diff", *a, "--vs", *b, "--server", "?", status=2).stderr


def test_two_recordings():
    recording = DATA / "recordings"
    same = run_json(AGENT, "diff", recording / "intel-6.1.dat", recording / "intel-6.1-zlib.dat", *GATE)
    assert same["overall"]["ratio"] == 1 and {row["change"] for row in same["rows"]} == {0}
    assert {row["ev_name"]: row["mean_t_b"] for row in same["rows"]}["CPUID"] == 6487.5
    vendors = run(AGENT, "diff", recording / "intel-6.1.dat", recording / "amd-6.1.dat", *GATE, status=4)
    assert "no exit of B has a match in A" in vendors.stdout
