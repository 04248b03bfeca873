#!/usr/bin/python3 -B
"""Rises that no single hour shows: nine days of 16 hosts, as JSON Lines for `kvmstat-agg import`.

usage: weeks.py SCENARIO [SEED] > fleet.jsonl

Load follows the day and the week. Whatever a scenario changes, it changes from noon of 2026-01-06.
"""
import numpy as np

import command
import model

HOUR, DAY = 12, 288
ONSET = 5 * DAY + 12 * HOUR


def office_hours(f):
    day = 1 + f.rng.uniform(0.3, 0.9) * np.sin(2 * np.pi * (f.t / DAY - f.rng.normal(0.33, 0.05)))
    return day * np.where(np.isin(f.t // DAY % 7, (2, 3)), f.rng.uniform(0.3, 1), 1)


def new_fleet(seed, load_shape=office_hours):
    return model.Fleet(seed, 16, 300, 9 * DAY, ONSET, load_shape)


def days(f):
    return np.maximum(f.t - ONSET, 0) / DAY


def roll_out(f, hosts, factor, every):
    for i, host in enumerate(hosts):
        f.upgrade(host, factor, ONSET + i * every)


# Nothing got worse in these, and no alert may fire: ever, or from the hour (after the onset) that they return.

def week(f):
    """Days, nights and a weekend."""


def growth(f):
    """Tenants get three times as busy over three days."""
    f.change_load(f.vms, np.minimum(1 + days(f) * 2 / 3, 3))


def holiday(f):
    """Tenants go on holiday: a fifth of the load, for good."""
    f.change_load(f.vms, 0.2)


def harmless_kernel(f):
    """A kernel that changes nothing reaches a host every four hours."""
    roll_out(f, f.hosts, 1, 4 * HOUR)


def slower_generation(f):
    """Four hosts of an older generation join."""
    for i in range(4):
        f.add_host(f"hv{16 + i}", "gen1", ONSET + i * 6 * HOUR)


def new_host(f):
    """A sound host joins, with VMs never seen before."""
    f.add_host("hv16", "gen4", ONSET)


def nightly_backup(f):
    """Every night at two, for an hour, doorbells are five times as busy and 40% slower. Three nights teach that."""
    night = f.t % DAY // HOUR == 2
    f.scale(f.vms, "rate", np.where(night, 5, 1), 0, reason="EPT_MISCONFIG")
    f.scale(f.vms, "latency", np.where(night, 1.4, 1), 0, reason="EPT_MISCONFIG")
    return {"quiet_from": (3 * DAY - ONSET) / HOUR}


# These are regressions: they return what an alert must name, and the hours that it may take.

def leak(f):
    """One host gets twice as slow over three days."""
    f.scale(f.select(f.victim), "latency", np.minimum(1 + days(f) / 3, 2))
    return {"host": f.victim, "hours": 48}


def fleet_drifts(f):
    """Every host gets 10% slower a day."""
    f.scale(f.vms, "latency", 1 + 0.1 * days(f))
    return {"host": None, "hours": 72}


def small_waves(f):
    """A kernel that is 20% slower reaches a host every four hours. Stop it before half of them have it."""
    roll_out(f, f.hosts, 1.2, 4 * HOUR)
    return {"host": None, "text": model.NEW, "hours": 28}


def born_slow(f):
    """A host joins with a wrong firmware setting: three times as slow as its kind, from its first minute."""
    f.add_host("hv16", "gen4", ONSET)
    f.scale(f.select("hv16"), "latency", 3)
    return {"host": "hv16", "hours": 6}


SCENARIOS = {s.__name__: s for s in (week, growth, holiday, harmless_kernel, slower_generation, new_host,
                                     nightly_backup, leak, fleet_drifts, small_waves, born_slow)}

if __name__ == "__main__":
    command.main(__doc__, SCENARIOS, new_fleet)
