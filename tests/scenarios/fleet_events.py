#!/usr/bin/python3 -B
"""Things that fleets do, in the manner of fleet.py but with a quantum of a minute.

usage: fleet_events.py SCENARIO [SEED] > fleet.jsonl

A scenario returns the alerts that it must raise, oldest first: the fields that each must have, the minute
by which it must fire, and the minutes between which it must end, if it must. The labels are model-labelled.
"""
import dataclasses
import json
import time
import uuid

import numpy as np

import command
import fleet
from fleet import CODES, EPOCH_S, scale

T = 80  # the minute at which most of them begin
SCENARIOS = {}


class Fleet(fleet.Fleet):
    """Adds groups, VMs with no id and hosts with long quanta, and writes quickly, with token histograms."""

    def __init__(self, *args, **more):
        super().__init__(*args, **more)
        self.group, self.merged_quanta, self.has_ids = {}, {}, True

    def cells(self, s, every):
        values, counts = self.draw(s)
        values, counts = (a.reshape(-1, every * a.shape[1]) for a in (values, counts))
        n, total = counts.sum(1), (values * counts).sum(1)
        m2 = (counts * (values - (total / np.maximum(n, 1))[:, None]) ** 2).sum(1)
        low, high = np.where(counts > 0, values, 2 ** 62).min(1), np.where(counts > 0, values, 0).max(1)
        keys = {"event": "vmexit", "isa": "vmx", "code": CODES[s.reason], "ev_name": s.reason, "vm": s.vm}
        if self.has_ids:
            keys["vm_id"] = str(uuid.uuid5(uuid.NAMESPACE_OID, s.vm))
        head = json.dumps(keys)[:-1]
        for q, (n, total, low, high, m2) in enumerate(zip(*(a.tolist() for a in (n, total, low, high, m2)))):
            if n:
                histogram = f"[[{low},{n - 1}],[{high},1]]" if n > 1 else f"[[{low},1]]"
                yield q * every, (f'{head},"sample":{n},"time":{total},"min_t":{low},"max_t":{high},'
                                  f'"m2":{m2},"histogram":{histogram}}}')

    def write(self, out):
        cells = {host: [[] for _ in range(self.quanta)] for host in self.speed}
        for s in self.series:
            for q, cell in self.cells(s, self.merged_quanta.get(s.host, 1)):
                cells[s.host][q].append(cell)
        for q in range(self.quanta):
            start = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(EPOCH_S + q * self.quantum_s))
            for host in self.speed:
                every = self.merged_quanta.get(host, 1)
                if not self.silent[host][q] and q % every == 0:
                    head = json.dumps({"host": host, "host_group": self.group.get(host, "prod"),
                                       "labels": {"kernel": str(self.kernel[host][q]), "cpu": self.cpu[host]},
                                       "start": start, "length_ns": every * self.quantum_s * 10 ** 9})
                    out.write(f'{head[:-1]},"cells":[{",".join(cells[host][q])}]}}\n')

    def slow(self, factor, host=None, vm="", reason=None, since=T, until=None):
        scale(self.select(host, vm, reason), "latency", factor, since, until)

    def upgrade(self, host, since):
        self.kernel[host][since:] = "6.1.0-26"


def scenario(hosts=6, minutes=120):
    def register(change):
        def make(seed):
            f = Fleet(seed, hosts, minutes, 60)
            return f, change(f) or []
        make.__doc__ = change.__doc__
        SCENARIOS[change.__name__] = make
    return register


def alert(by, ends=None, **fields):
    return {"by": by, "ends": ends, **fields}


# Nothing got worse in these.

@scenario(hosts=3, minutes=1500)
def daily_cycle(f):
    """Load swings twentyfold over a day, and exits are slower when they are rare."""
    load = 20 ** ((np.cos(np.arange(f.quanta) * 2 * np.pi / 1440) - 1) / 2)
    scale(f.series, "rate", load, 0)
    f.slow(load ** -0.35, since=0)


@scenario()
def short_night(f):
    """Guests go quiet for half an hour, so that baselines are half day and half night."""
    scale(f.series, "rate", 1 / 30, 50, T)
    f.slow(3, since=50, until=T)


@scenario()
def busy_hour(f):
    """Every guest works five times as hard, and exits take a little longer."""
    scale(f.series, "rate", 5, T)
    f.slow(1.1)


@scenario()
def rolling_backups(f):
    """Each host pauses one of its VMs after another, one every minute."""
    for host in f.speed:
        for minute in range(T, f.quanta):
            for s in f.select(host, ("web", "db", "idle")[minute % 3], "MSR_WRITE"):
                s.freeze_ns[minute] = f.rng.uniform(0.5e9, 4e9)


@scenario()
def patch_night(f):
    """On every host the guests reboot in turn, each with two minutes of slow page faults."""
    for host in f.speed:
        for i in range(4):
            f.add_vm(host, f"web{i}-{host}", "web")
            faults = f.select(host, f"web{i}-", "EPT_VIOLATION")
            scale(faults, "rate", 200, T + 2 * i, T + 2 * i + 2)
            scale(faults, "latency", 10, T + 2 * i, T + 2 * i + 2)


@scenario()
def blips(f):
    """A host is slow for two minutes in every ten."""
    for minute in range(40, 120, 10):
        f.slow(4, f.victim, since=minute, until=minute + 2)


@scenario()
def blips_around_a_gap(f):
    """A host is slow just before it goes down, and just after it is back."""
    f.slow(3, f.victim, since=58, until=T + 2)
    f.silent[f.victim][60:T] = True


@scenario()
def namesakes(f):
    """VMs have no ids and the same names on every host. One leaves, and a slower one arrives elsewhere."""
    f.has_ids = False
    f.add_vm("hv00", "extra", "web")
    f.add_vm("hv01", "other", "web")
    f.add_host("hv06", "gen4")
    f.add_vm("hv06", "extra", "web")
    scale(f.select("hv00", "extra"), "rate", 0, T)
    f.add_vm("hv03", "extra", "web", T)
    f.slow(3, "hv03", "extra")


@scenario()
def short_lived_vms(f):
    """A build farm: VMs of all speeds come and go."""
    for i in range(40):
        host, since = f"hv{i % 6:02}", int(f.rng.integers(100))
        f.add_vm(host, f"job{i}-", "web", since)
        f.slow(f.rng.uniform(0.5, 4), vm=f"job{i}-", since=0)
        scale(f.select(vm=f"job{i}-"), "rate", 0, since + int(f.rng.integers(3, 40)))


@scenario()
def too_small_to_matter(f):
    """An idle VM's few exits take twice as long."""
    f.slow(2, f.victim, "idle", "EPT_MISCONFIG")


@scenario(hosts=2)
def tiny_group(f):
    """Two hosts have no crowd to average their noise."""


@scenario(hosts=100)
def large_group(f):
    """A hundred hosts have many chances to look slow."""


# These are regressions.

@scenario(hosts=150)
def rollout_in_waves(f):
    """A slow kernel goes to one canary, then to 5, 30 and 114 hosts."""
    for i, host in enumerate(f.speed):
        since = 50 + 15 * np.searchsorted([1, 6, 36], i, "right")
        f.slow(1.9, host, reason="MSR_WRITE", since=since)
        f.upgrade(host, since)
    return [alert(55, (65, 70), host="hv00", ev_name="MSR_WRITE", outcome="widened"),
            alert(70, host=None, ev_name="MSR_WRITE", hosts=150)]


@scenario(minutes=480)
def rollout_over_hours(f):
    """One host gets the slow kernel every 70 minutes."""
    for i, host in enumerate(f.speed):
        f.slow(2, host, since=40 + 70 * i)
        f.upgrade(host, 40 + 70 * i)
    return [alert(45, (110, 115), host="hv00"), alert(115, host=None, ev_name=None, hosts=6)]


@scenario(hosts=12)
def rollout_without_a_label(f):
    """A setting that slows one reason reaches another host every two minutes."""
    for i, host in enumerate(f.speed):
        f.slow(2.5, host, reason="EPT_MISCONFIG", since=T + 2 * i)
    return [alert(T + 5, (T, T + 8), host="hv00"), alert(T + 7, host=None, ev_name="EPT_MISCONFIG", hosts=12)]


@scenario(hosts=12)
def mild_everywhere(f):
    """Microcode makes everything 35% slower: too little for any one host to fire."""
    f.slow(1.35)
    return [alert(T + 5, host=None, ev_name=None)]


@scenario(hosts=12)
def one_generation(f):
    """Only the hosts with one kind of CPU slow down."""
    for host in f.cpu:
        f.slow(2 if f.cpu[host] == "gen2" else 1, host)
    return [alert(T + 5, host=None, hosts=4, says="they have cpu=gen2")]


@scenario(hosts=12)
def shared_storage(f):
    """The doorbells of every database slow down at once."""
    f.slow(4, vm="db", reason="EPT_MISCONFIG")
    return [alert(T + 5, host=None, ev_name="EPT_MISCONFIG", hosts=12)]


@scenario(hosts=12)
def contention_everywhere(f):
    """All hosts are overcommitted."""
    for s in f.select():
        s.stall_odds[T:] += 2e-3
    return [alert(T + 5, host=None, hosts=12)]


@scenario(hosts=12)
def one_host_very_slow(f):
    """One host lifts its group's ratio far over the threshold, and is still only one host."""
    f.slow(50, f.victim)
    return [alert(T + 5, host=f.victim, vm=None, ev_name=None)]


@scenario(hosts=12)
def two_incidents(f):
    """A host is throttled, and then a device on another one slows."""
    f.slow(2, f.victim)
    f.slow(5, f.twin, "db", "EPT_MISCONFIG", since=T + 10)
    return [alert(T + 5, host=f.victim, vm=None), alert(T + 15, host=f.twin, ev_name="EPT_MISCONFIG")]


@scenario()
def device_during_rollout(f):
    """One VM's trouble is not hidden by its group's."""
    f.slow(1.8, reason="MSR_WRITE", since=60)
    f.slow(5, f.victim, "db", "EPT_MISCONFIG")
    return [alert(65, host=None, ev_name="MSR_WRITE"), alert(T + 5, host=f.victim, ev_name="EPT_MISCONFIG")]


@scenario()
def one_vm_slows(f):
    """All exits of one VM slow down."""
    f.slow(3, f.victim, "web")
    return [alert(T + 5, host=f.victim, vm="web-" + f.victim[2:], ev_name=None)]


@scenario()
def spreads(f):
    """What began in one VM takes the whole host."""
    f.slow(5, f.victim, "db", "EPT_MISCONFIG", since=60)
    f.slow(2.5, f.victim)
    return [alert(65, (T, T + 5), vm="db-" + f.victim[2:], outcome="widened"),
            alert(T + 5, host=f.victim, vm=None, ev_name=None)]


@scenario()
def many_small_vms(f):
    """A host of thirty idle VMs slows down. No one of them loses enough to matter."""
    f.series = [s for s in f.series if s.host != f.victim]
    for i in range(30):
        f.add_vm(f.victim, f"small{i}", "idle")
    scale(f.select(f.victim), "rate", 0.2, 0)
    f.slow(2, f.victim)
    return [alert(T + 5, host=f.victim, vm=None)]


@scenario(hosts=1)
def only_host(f):
    """A group of one host."""
    f.slow(2)
    return [alert(T + 5, host="hv00", vm=None)]


@scenario(hosts=2)
def one_of_two(f):
    """Half of the group is still one host."""
    f.slow(3, f.victim)
    return [alert(T + 5, host=f.victim)]


@scenario()
def one_group_of_two(f):
    """Only staging gets the slow kernel."""
    for host in ("hv00", "hv01", "hv02"):
        f.group[host] = "staging"
        f.slow(1.8, host)
    return [alert(T + 5, host_group="staging", host=None, hosts=3)]


@scenario(minutes=240)
def at_the_threshold(f):
    """A host wavers around one and a half times its baseline."""
    f.slow(1.55 + 0.2 * np.sin(np.arange(f.quanta - T) / 2), f.victim)
    return [alert(T + 20, host=f.victim)]


@scenario(minutes=300)
def comes_and_goes(f):
    """A host is slow for 5 minutes in every 15. The second alert outlasts the lulls."""
    for minute in range(T, f.quanta, 15):
        f.slow(3, f.victim, since=minute, until=minute + 5)
    return [alert(T + 5, (T + 5, T + 15), host=f.victim), alert(T + 20, host=f.victim)]


@scenario(minutes=400)
def lasts_and_recovers(f):
    """A regression lasts four hours without becoming the baseline, and is then mended."""
    f.slow(2, f.victim, until=320)
    return [alert(T + 5, (321, 327), host=f.victim, outcome="recovered")]


@scenario(minutes=300)
def lasts_through_the_night(f):
    """A regression is still there when its guests wake again."""
    f.slow(2.2, f.victim, since=60)
    scale(f.series, "rate", 1 / 30, 90, 240)
    f.slow(3, since=90, until=240)
    return [alert(65, host=f.victim)]


@scenario(minutes=240)
def gap_while_firing(f):
    """A slow host, and later the whole fleet, is not heard from for a long time."""
    f.slow(2, f.victim, since=60)
    f.silent[f.victim][70:150] = True
    for host in f.silent:
        f.silent[host][170:200] = True
    return [alert(65, host=f.victim)]


@scenario(minutes=160)
def rolled_back(f):
    """A slow kernel is rolled back, on all but a host that died of it."""
    f.slow(2, until=120)
    f.silent[f.victim][90:] = True
    return [alert(T + 5, (121, 127), host=None, outcome="recovered")]


@scenario(hosts=12, minutes=160)
def rolling_drain(f):
    """Each host in turn is drained onto the one upgraded before it, and comes back with a slow kernel."""
    for cpu in range(3):
        for i in range(cpu + 3, 12, 3):
            drained, upgraded, when = f"hv{i:02}", f"hv{i - 3:02}", 40 + 8 * i
            for s in [s for s in f.series if s.host == drained]:
                moved = np.arange(f.quanta) >= when
                f.series.append(dataclasses.replace(s, host=upgraded, rate=s.rate * moved, latency=s.latency.copy()))
                s.rate[moved] = 0
    for i, host in enumerate(f.speed):
        f.upgrade(host, 45 + 8 * i)
        f.slow(2, host, since=45 + 8 * i)
    return [alert(50, (55, 58), host="hv00"), alert(58, host=None, says="kernel from 6.1.0-25 to 6.1.0-26")]


@scenario(minutes=300)
def back_from_repair(f):
    """A host is down for three hours, and comes back slower."""
    f.silent[f.victim][60:240] = True
    f.slow(2, f.victim, since=240)
    f.upgrade(f.victim, 240)
    return [alert(245, host=f.victim, says="kernel from 6.1.0-25 to 6.1.0-26")]


@scenario()
def patchy_data(f):
    """A slow host loses every third minute."""
    f.silent[f.victim][::3] = True
    f.slow(2, f.victim)
    return [alert(T + 7, host=f.victim)]


@scenario()
def slow_vm_is_deleted(f):
    """The alert ends when its VM goes."""
    f.slow(5, f.victim, "db", "EPT_MISCONFIG")
    scale([s for s in f.series if s.vm == "db-" + f.victim[2:]], "rate", 0, 100)
    return [alert(T + 5, (101, 103), vm="db-" + f.victim[2:], outcome="left")]


@scenario()
def slow_host_is_drained(f):
    """The VMs of a slow host move to a sound one, and it is turned off."""
    f.migrate(f.victim[2:], f.twin, 100)
    f.slow(2, f.victim)
    f.silent[f.victim][100:] = True
    return [alert(T + 5, (101, 104), host=f.victim, outcome="left")]


@scenario()
def refill_without_ids(f):
    """VMs are known by name alone, and move to a host that came back slow."""
    f.has_ids = False
    f.migrate(f.victim[2:], f.twin, T - 10)
    f.silent[f.victim][T - 10:T] = True
    f.migrate(f.twin[2:], f.victim, T)
    f.slow(2, f.victim)
    return [alert(T + 6, host=f.victim)]


@scenario()
def mixed_quanta(f):
    """The slow host reports every five minutes, and another every two."""
    f.merged_quanta = {f.victim: 5, f.twin: 2}
    f.slow(2, f.victim)
    return [alert(T + 15, host=f.victim)]


if __name__ == "__main__":
    command.main(__doc__, SCENARIOS)
