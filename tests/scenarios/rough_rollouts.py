#!/usr/bin/python3 -B
"""Canary rollouts under rough loads, for the command of gate.py.

usage: rough_rollouts.py SCENARIO [SEED] > fleet.jsonl

The seed also picks the shape of the load. The labels are model-labelled.
"""
import numpy as np

import command
import model
from gate import FAIL, ONSET, PASS, UNKNOWN
from rollouts import refill
from rough import bursts, spells


def ragged(f):
    """A load that doubles or halves from one minute to the next."""
    return f.rng.lognormal(-0.2, 0.6, len(f.t))


def steps(f):
    """A load that stays for about half an hour, and then jumps."""
    spell = spells(f, 30)
    return f.rng.lognormal(-0.5, 0.9, spell[-1] + 1)[spell]


def morning(f):
    """The whole fleet gets four times as busy."""
    return np.interp(f.t, [0, len(f.t)], [0.4, 1.6]) * f.rng.lognormal(0, 0.2, len(f.t))


def of_all_kinds(f):
    return SHAPES[f.rng.integers(len(SHAPES) - 1)](f)


SHAPES = [bursts, ragged, steps, morning, of_all_kinds]


def new_fleet(seed):
    return model.Fleet(seed, 12, 60, 120, ONSET, SHAPES[(seed - 1) % len(SHAPES)])


def roll_out(f, count, factor=1):
    """Returns the canaries. The first is of the model gen4, the second of gen2, and so on."""
    canaries = list(f.hosts)[:count]
    for host in canaries:
        f.upgrade(host, factor)
    return canaries


def vms_on(f, hosts):
    return [vm for vm in f.vms if vm.host in hosts]


def run_jobs(f, share_before, share_after):
    """Every guest works in jobs of a quarter of an hour, all equally hard, for these shares of its time."""
    for vm in f.vms:
        quarter = (f.t // 15 + f.rng.integers(4)) % 4
        load = np.where(quarter < 4 * np.where(f.t < ONSET, share_before, share_after), 1.5, 0.03)
        f.change_load([vm], load * model.SIZES[vm.name.split("-")[0]][1] / vm.work, 0)


# These are sound.

def six_same(f):
    """The kernel changes nothing on six canaries."""
    roll_out(f, 6)
    return [PASS]


def two_same(f):
    """It changes nothing on one canary of each CPU model."""
    roll_out(f, 2)
    return [PASS]


def all_same(f):
    """It changes nothing, and goes everywhere."""
    roll_out(f, 12)
    return [PASS]


def four_models_same(f):
    """It changes nothing on four CPU models."""
    for number, host in enumerate(f.hosts.values()):
        host.cpu += "ab"[number // 2 % 2]
    roll_out(f, 4)
    return [PASS]


def stalls_same(f):
    """It changes nothing, and before and after a VM now and then has a minute of slow exits and waiting."""
    for vm in f.vms:
        stalled = f.rng.random(len(f.t)) < 0.02
        f.scale([vm], "latency", np.where(stalled, 3, 1), 0)
        vm.waiting += 0.05 * stalled
    roll_out(f, 6)
    return [PASS]


def more_jobs_same(f):
    """It changes nothing, and guests run four times as many jobs."""
    run_jobs(f, 0.25, 1)
    roll_out(f, 6)
    return [PASS]


def refilled_same(f):
    """It changes nothing, and the canaries get new VMs."""
    refill(f, roll_out(f, 6))
    return [PASS, UNKNOWN]


# These are not.

def six_slower(f):
    """Six canaries are 50% slower."""
    roll_out(f, 6, 1.5)
    return [FAIL]


def two_slower(f):
    """Two canaries are 50% slower."""
    roll_out(f, 2, 1.5)
    return [FAIL]


def two_at_the_limit(f):
    """Two canaries are 30% slower."""
    roll_out(f, 2, 1.3)
    return [FAIL, UNKNOWN]


def fewer_jobs_slower(f):
    """Six canaries are 30% slower, and guests run a third as many jobs."""
    run_jobs(f, 0.75, 0.25)
    roll_out(f, 6, 1.3)
    return [FAIL, UNKNOWN]


def one_model_flooded(f):
    """Guests on one CPU model take five times the doorbells."""
    f.scale(vms_on(f, roll_out(f, 6)[1::2]), "rate", 5, reason="EPT_MISCONFIG")
    return [FAIL]


def two_waiting(f):
    """vCPUs on two canaries wait for a CPU 5% of the time."""
    for vm in vms_on(f, roll_out(f, 2)):
        vm.waiting[ONSET:] += 0.05
    return [FAIL]


SCENARIOS = {s.__name__: s for s in (
    six_same, two_same, all_same, four_models_same, stalls_same, more_jobs_same, refilled_same,
    six_slower, two_slower, two_at_the_limit, fewer_jobs_slower, one_model_flooded, two_waiting)}

if __name__ == "__main__":
    command.main(__doc__, SCENARIOS, new_fleet)
