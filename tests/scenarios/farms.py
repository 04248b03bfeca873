#!/usr/bin/python3 -B
"""Slow trouble where no VM has a past: nine days of 8 hosts, each of which runs 10 short-lived VMs at a time.

usage: farms.py SCENARIO [SEED] > fleet.jsonl

VMs live for about a quarter of an hour, or with an even seed for two hours. The seed also picks the shape of the
load. Scenarios return what those of weeks.py do. The labels are model-labelled.
"""
import command
import model
import rough
import weeks
from weeks import DAY, HOUR, ONSET, days

SCENARIOS = {}


def add_jobs(f, host, profiles, since=0):
    """From `since` on, each of the host's ten places runs one VM after another, of any of the profiles."""
    for vm in f.select(host):
        vm.present &= f.t < since
    for _ in range(10):
        lives = rough.spells(f, f.life_quanta)
        chosen, nature = f.rng.choice(profiles, lives[-1] + 1), f.rng.lognormal(0, 0.15, lives[-1] + 1)
        for profile in profiles:
            vm = f.add_vm(host, f"{profile}-{len(f.vms)}", profile, since)
            vm.present, vm.lives = vm.present & (chosen[lives] == profile), lives
            for exits in vm.exits.values():
                exits.latency *= (nature * f.rng.lognormal(0, 0.25, len(nature)))[lives]


def scenario(change):
    def make(seed):
        f = model.Fleet(seed, 8, 300, 9 * DAY, ONSET, rough.SHAPES[seed // 2 % len(rough.SHAPES)])
        f.vms, f.life_quanta = [], 3 if seed % 2 else 2 * HOUR
        for host in f.hosts:
            add_jobs(f, host, ["web", "db", "idle"])
        return f, change(f)
    make.__doc__ = change.__doc__
    SCENARIOS[change.__name__] = make
    return change


# Nothing got worse in these.

for same in weeks.growth, weeks.holiday, weeks.harmless_kernel:
    scenario(same)


@scenario
def one_host_is_a_little_slow(f):
    """One host has always been a quarter slower than its kind, and is the first to get a harmless kernel."""
    f.scale(f.select(f.victim), "latency", 1.25, 0)
    weeks.roll_out(f, sorted(f.hosts, key=lambda host: host != f.victim), 1, 4 * HOUR)


@scenario
def all_change_jobs(f):
    """The whole farm goes over to guests with emulated devices."""
    for host in f.hosts:
        add_jobs(f, host, ["windows"], ONSET)


# These are regressions.

@scenario
def farm_drifts(f):
    """Every host gets 12% slower a day."""
    f.scale(f.vms, "latency", 1 + 0.12 * days(f))
    return {"host": None, "says": "as on earlier days", "hours": 54}


@scenario
def farm_in_waves(f):
    """A kernel that is 25% slower reaches a host every six hours. Stop it before half of them have it."""
    weeks.roll_out(f, f.hosts, 1.25, 6 * HOUR)
    return {"host": None, "text": model.NEW, "hours": 18}


@scenario
def farm_steps(f):
    """A kernel that is 25% slower reaches all hosts at once."""
    weeks.roll_out(f, f.hosts, 1.25, 0)
    return {"host": None, "text": model.NEW, "hours": 3}


if __name__ == "__main__":
    command.main(__doc__, SCENARIOS)
