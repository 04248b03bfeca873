"""A worse B never gets a better verdict: random fleets, made worse step by step in every way that there is."""
import random

import pytest

from machines import USUAL, Guest, quantum, scaled
from samples import minutes

VERDICTS = ["pass", "too_little_data", "regression"]
MINUTES, STEPS = 12, 12


class Fleet:
    """Twelve minutes of some hosts. `guests` is by host, VM and minute; `lost` and `dead` are by host and minute."""

    def __init__(self, rng, prefix, hosts, vms, noise):
        self.rng, self.hosts, self.vms = rng, [f"{prefix}{host}" for host in range(hosts)], range(vms)
        self.lost, self.dead = set(), set()
        self.guests = {
            (host, vm, minute): Guest(f"{host}-{vm}", scaled(USUAL, rate=load, latency=rng.lognormvariate(0, noise)),
                                      load)
            for host in self.hosts for vm in self.vms for minute in range(MINUTES) for load in [rng.uniform(0.8, 1.2)]}

    def lines(self, step, models):
        return [quantum(host, MINUTES * step + minute, [self.guests[host, vm, minute] for vm in self.vms],
                        cpu=f"gen{number % models}", step=str(step))
                | {"lost_events": 10 ** 6 * ((host, minute) in self.lost)}
                for number, host in enumerate(self.hosts) for minute in range(MINUTES)
                if (host, minute) not in self.dead]

    def change_some_guests(self, change):
        chosen = [self.rng.choice(choices) for choices in (
            [None, *self.rng.choices(self.hosts, k=2)], [None, self.rng.choice(self.vms)],
            [None, None, self.rng.randrange(MINUTES)])]
        for key, guest in self.guests.items():
            worse = change(guest)
            fits_its_vcpus = sum(rate * ns for rate, ns in worse.exits.values()) < 2e9
            if all(one in (None, part) for one, part in zip(chosen, key)) and fits_its_vcpus:
                self.guests[key] = worse

    def some_reason(self):
        return self.rng.choice([None, *USUAL])

    def some_factor(self):
        return self.rng.choice([1.05, 1.1, 1.3, 1.5, 2, 20])


def slower(fleet):
    reason, factor = fleet.some_reason(), fleet.some_factor()
    fleet.change_some_guests(lambda guest: guest._replace(exits=scaled(guest.exits, reason, latency=factor)))


def flood(fleet):
    reason, factor = fleet.some_reason(), fleet.some_factor()
    fleet.change_some_guests(lambda guest: guest._replace(exits=scaled(guest.exits, reason, rate=factor)))


def new_reason(fleet):
    exits = {fleet.rng.choice(["CPUID", "IO_INSTRUCTION"]): (fleet.rng.choice([100, 20000, 200000]),
                                                             fleet.rng.choice([50, 500, 5000]))}
    fleet.change_some_guests(lambda guest: guest._replace(exits=exits | guest.exits))


def waiting(fleet):
    more = 0.005 * fleet.some_factor()
    fleet.change_some_guests(lambda guest: guest._replace(waiting=min(1, guest.waiting + more)))


def lossy(fleet):
    fleet.lost.add((fleet.rng.choice(fleet.hosts), fleet.rng.randrange(MINUTES)))


def dead(fleet):
    host = fleet.rng.choice(fleet.hosts)
    fleet.dead |= {(host, minute) for minute in range(fleet.rng.randint(1, MINUTES - 3), MINUTES)}


WAYS = {slower: 8, flood: 5, new_reason: 4, waiting: 3, lossy: 1, dead: 1}
QUICK_SEEDS = {*range(10), 42, 138}


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=() if seed in QUICK_SEEDS else pytest.mark.long)
                                  for seed in range(200)])
def test_a_worse_b_never_gets_a_better_verdict(agg, seed):
    """B has a past in A, or has none. Some fleets lack overhead and waiting, as the data of 0.1.0 does."""
    rng = random.Random(seed)
    shape = rng.choice([1, 1, 2, 2, 3, 5, 7, 10]), rng.randint(1, 3), rng.choice([0.01, 0.05])
    models, has_past, has_overhead = rng.randint(1, 2), seed % 3, seed % 4
    a, b = Fleet(rng, "b" if has_past else "a", *shape), Fleet(rng, "b", *shape)
    # One VM of A has always taken CPUID exits, so that reason is new to the others only.
    for minute in range(MINUTES):
        guest = a.guests[a.hosts[0], 0, minute]
        a.guests[a.hosts[0], 0, minute] = guest._replace(exits=guest.exits | {"CPUID": (100, 500)})
    ways = rng.choices(list(WAYS), WAYS.values(), k=STEPS - 1)
    lines = a.lines(0, models) + b.lines(1, models)
    for step, way in enumerate(ways, 2):
        way(b)
        lines += b.lines(step, models)
    # The end of a whole import is no death, so a bystander reports in the last minute.
    lines.append(quantum("bystander", MINUTES * (STEPS + 1) - 1, []))
    agg.load(line if has_overhead else {key: line[key] for key in line.keys() - {"vms"}} for line in lines)
    results = [agg.json("diff", *minutes(0, MINUTES), "--host", ",".join(a.hosts), "--vs", "--host", ",".join(b.hosts),
                        *minutes(MINUTES * step, MINUTES * (step + 1)), "--fail-above", "20%", status=None)
               for step in range(1, STEPS + 1)]
    # Two hosts of a model say little of how far a third may differ.
    assert results[0]["verdict"] in VERDICTS[:1 if has_past else 2], results[0]["verdict_text"]
    for way, before, after in zip(ways, results, results[1:]):
        # A host that dies takes with it the minutes that may have shown a regression.
        least = 1 if way is dead else max(way is lossy, VERDICTS.index(before["verdict"]))
        assert VERDICTS.index(after["verdict"]) >= least, (way.__name__, before["verdict_text"], after["verdict_text"])
