"""`diff --fail-above` passes only what the data shows to be sound."""
import json

import pytest

import costs
import gate
import rollouts
import rough_rollouts
from gate import FAIL, PASS, UNKNOWN
from harness import ROOT, Aggregator, run
from machines import USUAL, Guest, quantum, scaled
from samples import minutes

GATE = ("--fail-above", "20%")
ROLLOUT = (*minutes(0, 120), "--label", "kernel=6.9.12", "--vs", "--label", "kernel=6.12.9", *GATE)
BEFORE_AND_AFTER = (*minutes(0, 20), "--vs", *minutes(20, 40), *GATE)


def cases(family, quick=()):
    """Ten seeds of each scenario in a module. Only the first seed of those named in `quick` is not long."""
    assert set(quick) <= family.SCENARIOS.keys()
    return [pytest.param(f"{family.__name__}.py", name, seed,
                         marks=() if seed == 1 and name in quick else pytest.mark.long)
            for name in family.SCENARIOS for seed in range(1, 11)]


def load_scenario(agg, script, name, seed):
    """Returns what the scenario expects."""
    made = run("/usr/bin/python3", "-B", ROOT / "tests/scenarios" / script, name, seed, text=False)
    agg.run("import", "-", text=False, input=made.stdout)
    return json.loads(made.stderr.partition(b":")[2])


@pytest.mark.plain
@pytest.mark.parametrize("script, name, seed", [
    *cases(gate, {"same", "busier", "one_far_worse", "one_cpu_model", "flood", "waiting", "dead", "lossy"}),
    *cases(rollouts, {"quieter", "busier_and_slower", "swapped", "born_flooded"}),
    ("rough_rollouts.py", "more_jobs_same", 2), ("rough_rollouts.py", "fewer_jobs_slower", 2)])
def test_a_rollout(agg, script, name, seed):
    expected = load_scenario(agg, script, name, seed)
    done = agg.run("diff", *ROLLOUT, status=None)
    assert done.returncode in expected, done.stdout + done.stderr


@pytest.mark.long
@pytest.mark.plain
@pytest.mark.parametrize("name", rough_rollouts.SCENARIOS)
def test_under_rough_loads_the_gate_is_never_wrong_and_seldom_unsure(tmp_path, name):
    unsure = []
    for seed in range(1, 11):
        agg = Aggregator(tmp_path / str(seed), None)
        expected = load_scenario(agg, "rough_rollouts.py", name, seed)
        done = agg.run("diff", *ROLLOUT, status=None)
        assert done.returncode in (*expected, UNKNOWN), done.stdout + done.stderr
        unsure += [done.stdout] * (done.returncode not in expected)
    assert len(unsure) <= 2, unsure


@pytest.mark.long
@pytest.mark.plain
@pytest.mark.parametrize("script, name, seed", cases(costs))
def test_trouble_in_which_no_known_exit_gets_slower(agg, script, name, seed):
    trouble = load_scenario(agg, script, name, seed)
    hosts = ("--host", trouble["host"]) if trouble and trouble["host"] else ()
    done = agg.run("diff", *hosts, *minutes(20, 80), "--vs", *minutes(80, 120), *GATE, status=None)
    # The interval of a CPU model's six hosts reaches their worst, so one that really lost over 20% more leaves it open.
    is_open = name == "evening" or name == "reboot" and highest_rise_in_overhead(agg) > 1.2
    assert done.returncode in ([FAIL] if trouble else [PASS, UNKNOWN] if is_open else [PASS]), done.stdout


def highest_rise_in_overhead(agg):
    """Of any host, by plain reports."""
    before, after = ({row["host"]: row["percent_overhead"] for row in agg.json(
        "report", *window, "--group-by", "host", "--fields", "host,percent_overhead")["rows"]}
        for window in (minutes(20, 80), minutes(80, 120)))
    return max(after[host] / before[host] for host in after)


def fleet(change, hosts=6, until=40):
    """`change` gets each guest from minute 20 on, and the number of its host. It may return None."""
    for host in range(hosts):
        for minute in range(until):
            guests = [Guest(f"{kind}-{host}", scaled(USUAL, latency=1 + (minute * 7 + host) % 5 / 100))
                      for kind in ("web", "db")]
            guests = [change(guest, host) for guest in guests] if minute >= 20 else guests
            yield quantum(f"hv{host}", minute, filter(None, guests), cpu="x")


def slower(factor):
    return lambda guest, host: guest._replace(exits=scaled(guest.exits, latency=factor))


@pytest.mark.parametrize("last", [1.5, 3, 10, 1000])
def test_one_of_five_slow_canaries_being_slower_still_fails_all_the_more(agg, last):
    agg.load(fleet(lambda guest, host: slower(last if host == 4 else 1.5)(guest, host), hosts=5))
    assert agg.json("diff", *BEFORE_AND_AFTER, status=FAIL)["overall"]["low"] == pytest.approx(1.5, abs=0.01)


def test_two_sound_canaries_do_not_save_four_slow_ones(agg):
    agg.load(fleet(lambda guest, host: slower(3 if host < 4 else 1)(guest, host)))
    result = agg.json("diff", *BEFORE_AND_AFTER, status=FAIL)
    assert result["verdict_text"].endswith("though its hosts differ")
    assert (result["overall"]["low"], result["overall"]["low_over_time"]) == pytest.approx((1, 7 / 3), abs=0.03)


@pytest.mark.parametrize("waiting, status", [(0.011, PASS), (0.014, FAIL)])
def test_a_rise_counts_only_above_the_floor(agg, waiting, status):
    agg.load(fleet(lambda guest, host: guest._replace(waiting=waiting)))
    result = agg.json("diff", *BEFORE_AND_AFTER, status=status)
    assert (result["waiting"]["percent_a"], result["waiting"]["percent_b"]) == pytest.approx((0.2, 100 * waiting))


def test_overhead_with_parts_is_never_set_against_overhead_without(agg):
    agg.load(fleet(lambda guest, host: guest._replace(parts={"kernel": 1})))
    result = agg.json("diff", *BEFORE_AND_AFTER)
    assert result["overhead"] is None and result["waiting"]["ratio"] == 1
    assert "Overhead is left out: one side measured it with parts, and one without." in result["notes"]


def test_a_flood_does_not_pass_where_overhead_is_not_measured(agg):
    flood = fleet(lambda guest, host: guest._replace(exits=scaled(guest.exits, "EPT_VIOLATION", rate=300)))
    agg.load({key: value for key, value in line.items() if key != "vms"} for line in flood)
    assert "more time in exits" in agg.json("diff", *BEFORE_AND_AFTER, status=UNKNOWN)["verdict_text"]


@pytest.mark.parametrize("has_past", [True, False])
def test_a_flood_of_a_new_reason_takes_no_regression_away(agg, has_past):
    """The reason is new to the slow canary, but not to the fleet."""
    def guest(host, minute):
        exits = scaled(USUAL, latency=2) | {"CPUID": (200_000, 10)} if host == 0 and minute >= 20 else USUAL
        return Guest(f"vm{host}", exits | {"CPUID": (100, 10)} if host == 1 and has_past else exits)

    agg.load(quantum(f"hv{host}", minute, [guest(host, minute)], cpu="x") for host in range(6) for minute in range(40)
             if host or has_past or minute >= 20)
    result = agg.json("diff", *BEFORE_AND_AFTER, "--host", "hv0", status=FAIL)
    assert (result["overall"]["ratio"], result["overall"]["paired_hosts"]) == (2, has_past)


def test_canaries_of_a_cpu_model_that_a_lacks_do_not_pass(agg):
    agg.load([*fleet(slower(1)), *(quantum("new", minute, [Guest("n", USUAL)], cpu="y") for minute in range(20, 40))])
    canaries = agg.json("diff", *BEFORE_AND_AFTER, "--host", "hv0,new", status=UNKNOWN)
    assert canaries["verdict_text"].endswith("a match in A on cpu=y")
    # Hosts that merely join a fleet are left out.
    assert "A has no host like those of cpu=y" in " ".join(agg.json("diff", *BEFORE_AND_AFTER)["notes"])


@pytest.mark.parametrize("origin, status", [("agent", UNKNOWN), ("stopped", UNKNOWN), ("retired", PASS)])
def test_a_canary_that_stopped_is_dead_unless_it_was_ephemeral(agg, origin, status):
    """It stops at minute 25, so long before the end that its quanta no longer count as missing."""
    lines = [line | {"origin": "agent"} for line in fleet(slower(1), until=100)]
    del lines[25:100]
    lines[24]["origin"] = origin
    agg.load(lines)
    result = agg.json("diff", *minutes(0, 20), "--vs", *minutes(70, 100), *GATE, status=status)
    assert result["doubts"] == (["B has stopped hearing from hv0"] if status else [])
    # Between two times at which it was gone, it is no canary.
    agg.run("diff", *minutes(60, 80), "--vs", *minutes(80, 100), *GATE)


@pytest.mark.parametrize("origin, factor, status", [("retired", 1, PASS), ("retired", 2, FAIL), ("agent", 1, UNKNOWN)])
def test_ephemeral_canaries_may_stand_empty_before_they_are_retired(agg, origin, factor, status):
    lines = [line | {"origin": "agent"} for line in fleet(slower(factor), until=30)]
    agg.load(lines + [quantum(f"hv{host}", minute, [], cpu="x") | {"origin": origin if minute == 39 else "agent"}
                      for host in range(6) for minute in range(30, 40)])
    agg.run("diff", *BEFORE_AND_AFTER, status=status)


@pytest.mark.parametrize("hosts", [6, 60])
@pytest.mark.parametrize("before, after, factor, status", [(1, 4, 1, PASS), (3, 1, 1.3, FAIL)])
def test_more_or_fewer_jobs_leave_caches_as_warm(agg, hosts, before, after, factor, status):
    """Guests are busy for so many of every four quanta. Of sixty hosts, most are not cut into slices of time."""
    def guest(host, at):
        load = 2 if at % 4 < (before if at < 8 else after) else 0.02
        exits = scaled(USUAL, rate=load, latency=load ** -0.2 * (1 if at < 8 else factor))
        return Guest(f"vm{host}", exits, load)

    agg.load(quantum(f"hv{host}", 4 * at, [guest(host, at)], 4, cpu="x") for host in range(hosts) for at in range(16))
    result = agg.json("diff", *minutes(0, 32), "--vs", *minutes(32, 64), *GATE, status=status)
    assert result["overall"]["ratio"] == pytest.approx(factor, abs=0.05)


def test_a_flood_that_grows_is_not_excused_in_place_of_another(agg):
    """No canary has a past. One of the five of model x has a VM that floods, as has the only one of model y."""
    def guests(host, minute):
        rate = {"x0": 450, "y0": 300 if minute < 40 else 600}.get(host, 1)
        return [Guest(f"{host}-{vm}", scaled(USUAL, "EPT_VIOLATION", rate=1 if vm else rate)) for vm in range(3)]

    hosts = [(f"{cpu}{number}", cpu) for cpu, count in (("x", 5), ("y", 1)) for number in range(count)]
    agg.load([*(quantum(f"old-{cpu}{number}", minute, guests(f"old-{cpu}{number}", minute), cpu=cpu, age="old")
                for cpu in "xy" for number in range(3) for minute in range(20, 60)),
              *(quantum(host, minute, guests(host, minute), cpu=cpu, age="new")
                for host, cpu in hosts for minute in range(20, 60))])
    for times in minutes(20, 40), minutes(40, 60):
        agg.run("diff", *times, "--label", "age=old", "--vs", "--label", "age=new", *GATE, status=UNKNOWN)


def test_a_canary_that_no_longer_measures_exits_does_not_pass(agg):
    lines = list(fleet(slower(1)))
    for line in lines[20:40]:
        line |= {"cells": [], "events": ["userspace"]}
    agg.load(lines)
    assert agg.json("diff", *BEFORE_AND_AFTER, status=UNKNOWN)["doubts"] == ["B ends with no guest running on hv0"]


def test_a_host_whose_vms_run_on_elsewhere_in_b_is_not_empty(agg):
    agg.load(quantum(f"hv{host}", minute, [Guest(f"vm{vm}", USUAL) for vm in range(6)
                                           if host == (vm or int(minute >= 20))], cpu="x")
             for host in range(6) for minute in range(40))
    agg.run("diff", *BEFORE_AND_AFTER)
    result = agg.json("diff", "--host", "!hv1", *BEFORE_AND_AFTER, status=UNKNOWN)
    assert result["doubts"] == ["B ends with no guest running on hv0"]


def test_a_rare_cpu_model_is_judged_in_a_large_fleet(agg):
    agg.load(quantum(f"hv{host:02}", minute, [Guest(f"vm{host}", scaled(USUAL, latency=2 if slow else 1))], 4,
                     cpu="rare" if host == 59 else "x")
             for host in range(60) for minute in range(0, 40, 4) for slow in [host == 59 and minute >= 20])
    result = agg.json("diff", *BEFORE_AND_AFTER, status=FAIL)
    assert result["overall"]["high"] < 1.2 and result["verdict_text"].endswith("slower on cpu=rare")
    assert [(cpu["cpu"], cpu["hosts"], cpu["verdict"]) for cpu in result["cpus"]] == [
        ("rare", 1, "regression"), ("x", 59, "pass")]


def test_json_has_every_caveat_of_the_table(agg):
    lines = list(fleet(lambda guest, host: None if host == 2 else guest._replace(parts={"kernel": 1})))
    lines[79]["lost_events"] = 10 ** 6
    agg.load(lines[:30] + lines[40:])
    table = agg.run("diff", *BEFORE_AND_AFTER, status=UNKNOWN).stdout.partition("\n\n")[2].splitlines()
    result = agg.json("diff", *BEFORE_AND_AFTER, status=UNKNOWN)
    assert result["doubts"] == ["B has stopped hearing from hv0", "B has lost events of hv1",
                                "B ends with no guest running on hv2"]
    titled = {line[:11].strip(): line[11:] for line in table}
    assert [titled[title] for title in ("A:", "B:", "Matched:", "Verdict:")] == [
        result[member] for member in ("a", "b", "matched", "verdict_text")]
    after = table[[line.startswith("Verdict:") for line in table].index(True) + 1:]
    assert len(after) >= 4 and after == result["notes"][:-1]
    assert agg.run("diff", *BEFORE_AND_AFTER, "--format", "csv", status=UNKNOWN).stderr.splitlines() == table
