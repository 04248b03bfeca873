#!/usr/bin/python3 -B
"""Variations on costs.py and weeks.py: rough loads, other sizes of trouble, and several things at once.

usage: rough.py SCENARIO [SEED] > fleet.jsonl

The seed also picks the shape of the load. Scenarios return what those of costs.py and weeks.py do, and with
`learns_until` the hour before which alerts do not count. The labels are model-labelled.
"""
import numpy as np

import command
import costs
import model
import weeks
from weeks import DAY, HOUR, ONSET, days, roll_out


def spells(f, mean_quanta):
    """The number of the spell that each quantum is in."""
    return np.cumsum(f.rng.random(len(f.t)) < 1 / mean_quanta)


def bursts(f):
    """Nearly idle, with jobs of some twenty minutes at forty times that."""
    spell = spells(f, 1200 / f.quantum_s)
    return np.where(f.rng.random(spell[-1] + 1) < f.rng.uniform(0.05, 0.4), 2, 0.05)[spell]


def ragged_days(f):
    """Office hours, with a load that doubles or halves from one quantum to the next."""
    return weeks.office_hours(f) * f.rng.lognormal(-0.2, 0.6, len(f.t))


def plateaus(f):
    """A load that stays for some hours, or days, and then jumps."""
    spell = spells(f, f.rng.choice([4, 40]) * 3600 / f.quantum_s)
    return f.rng.lognormal(-0.5, 0.9, spell[-1] + 1)[spell]


def nine_to_five(f):
    """The whole fleet works on weekdays, all at once, and is all but off otherwise."""
    hour = f.t * f.quantum_s / 3600
    return np.where((hour % 24 >= 9) & (hour % 24 < 17) & ~np.isin(hour // 24 % 7, (2, 3)), 1.5, 0.08)


def of_all_kinds(f):
    return SHAPES[f.rng.integers(len(SHAPES) - 1)](f)


SHAPES = [weeks.office_hours, bursts, ragged_days, plateaus, nine_to_five, of_all_kinds]
SCENARIOS = {}


def scenario(minutes=None, shapes=SHAPES, scenarios=SCENARIOS):
    def register(change):
        def make(seed):
            shape = shapes[-seed % len(shapes)]
            f = model.Fleet(seed, 12, 60, minutes, costs.ONSET, shape) if minutes else weeks.new_fleet(seed, shape)
            return f, change(f)
        make.__doc__ = change.__doc__
        scenarios[change.__name__] = make
        return change
    return register


def at_night(f, first_hour, hours, late_quanta=0):
    start = first_hour * HOUR + f.rng.integers(late_quanta + 1, size=9)[f.t // DAY]
    return (f.t % DAY >= start) & (f.t % DAY < start + hours * HOUR)


LEARNED = (3 * DAY - ONSET) / HOUR
for same in weeks.SCENARIOS.values():
    scenario()(same)
for same in costs.steady, costs.build_farm, costs.build_farm_slows, costs.timer_fallback, costs.crowded:
    scenario(120)(same)


# Nothing got worse in these.

@scenario()
def long_late_backup(f):
    """A backup starts up to half an hour late, and for four hours doubles the time of doorbells."""
    f.scale(f.vms, "latency", np.where(at_night(f, 1, 4, 6), 2, 1), 0, reason="EPT_MISCONFIG")
    return {"quiet_from": LEARNED}


@scenario()
def nightly_job(f):
    """Each night, one VM floods its host with I/O, and the others there wait for a CPU."""
    night = at_night(f, 22, 1.5, 3)
    f.add_exits(f.select(f.victim, "db"), "IO_INSTRUCTION", 40000 * night, 6000, 0)
    for vm in f.select(f.victim):
        vm.waiting += 0.08 * night
    return {"quiet_from": LEARNED}


@scenario()
def kernel_in_the_backup_window(f):
    """A harmless kernel reaches four hosts each night, while the backup runs."""
    for i, host in enumerate(f.hosts):
        f.upgrade(host, 1, (5 + i // 4) * DAY + 2 * HOUR)
    return weeks.nightly_backup(f)


@scenario()
def kernel_at_the_peak(f):
    """All hosts are 15% slower each afternoon, when a harmless kernel reaches four more of them."""
    f.scale(f.vms, "latency", 1 + 0.15 * np.sin(2 * np.pi * (f.t / DAY - 0.35)), 0)
    for i, host in enumerate(f.hosts):
        f.upgrade(host, 1, (5 + i // 4) * DAY + 13 * HOUR)


@scenario()
def colder_caches(f):
    """Exits cool more steeply than elsewhere, by an amount of their own, and then tenants go on holiday."""
    f.change_load(f.vms, 0.3)
    for vm in f.vms:
        for exits in vm.exits.values():
            exits.latency *= vm.work ** f.rng.uniform(-0.15, 0.15)


@scenario()
def chattier_guests(f):
    """A new guest image sets its timers twice as often, for the same work."""
    f.scale(f.vms, "rate", 2, reason="PREEMPTION_TIMER")
    f.scale(f.vms, "rate", 1.5, reason="MSR_WRITE")


@scenario()
def windows_host(f):
    """A sound host joins that runs only guests with emulated devices."""
    f.add_host("hv16", "gen4", ONSET)
    f.vms = [vm for vm in f.vms if vm.host != "hv16"]
    for i in range(5):
        f.add_vm("hv16", f"win-{i}", "windows", ONSET)


# These are regressions.

@scenario()
def slow_leak(f):
    """One host gets 15% slower a day."""
    f.scale(f.select(f.victim), "latency", 1 + 0.15 * days(f))
    return {"host": f.victim, "kind": "latency", "hours": 80}


@scenario()
def small_step(f):
    """One host gets 40% slower at once, which is too little to be sudden."""
    f.scale(f.select(f.victim), "latency", 1.4)
    return {"host": f.victim, "kind": "latency", "hours": 36}


@scenario()
def large_step(f):
    """One host gets three times as slow for good, at whatever load it has then."""
    f.scale(f.select(f.victim), "latency", 3)
    return {"host": f.victim, "kind": "latency", "hours": 1}


@scenario()
def one_reason_drifts(f):
    """Doorbells get 12% slower a day on every host."""
    f.scale(f.vms, "latency", 1 + 0.12 * days(f), reason="EPT_MISCONFIG")
    return {"host": None, "ev_name": "EPT_MISCONFIG", "hours": 72}


@scenario()
def drift_while_growing(f):
    """Every host gets 10% slower a day, while tenants get twice as busy."""
    f.change_load(f.vms, np.minimum(1 + days(f) / 3, 2))
    return weeks.fleet_drifts(f)


@scenario()
def drift_after_a_harmless_kernel(f):
    """A drift must not be blamed on the kernel that all hosts got two days before."""
    for host in f.hosts:
        f.upgrade(host, 1, ONSET - 2 * DAY)
    return weeks.fleet_drifts(f) | {"says": "as on earlier days"}


@scenario()
def some_hosts_drift(f):
    """Five hosts get slower, each at its own pace."""
    for i in range(5):
        f.scale(f.select(f"hv{2 * i:02}"), "latency", 1 + (0.18 + 0.04 * i) * days(f))
    return {"host": None, "hours": 72}


@scenario()
def waves_slow_one_model(f):
    """A kernel reaches a host every four hours, and makes those of one CPU model 20% slower."""
    for i, host in enumerate(f.hosts):
        f.upgrade(host, 1.2 if f.hosts[host].cpu == "gen2" else 1, ONSET + i * 4 * HOUR)
    return {"host": None, "text": model.NEW, "hours": 32}


@scenario()
def quick_waves(f):
    """A kernel that is 20% slower reaches a host every half hour."""
    roll_out(f, f.hosts, 1.2, HOUR // 2)
    return {"host": None, "text": model.NEW, "hours": 3.5}


@scenario()
def waves_of_one_reason(f):
    """A kernel makes MSR writes 25% slower, on two more hosts every six hours."""
    for i, host in enumerate(f.hosts):
        f.upgrade(host, 1, ONSET + i // 2 * 6 * HOUR)
        f.scale(f.select(host), "latency", 1.25, ONSET + i // 2 * 6 * HOUR, reason="MSR_WRITE")
    return {"host": None, "text": model.NEW, "hours": 18}


@scenario()
def born_rather_slow(f):
    """A host joins that is 2.2 times as slow as its kind."""
    f.add_host("hv16", "gen2", ONSET)
    f.scale(f.select("hv16"), "latency", 2.2)
    return {"host": "hv16", "hours": 6}


@scenario()
def trouble_in_the_backup_window(f):
    """Once the backup is learned, a host's doorbells slow for good in the middle of it."""
    weeks.nightly_backup(f)
    f.scale(f.select(f.victim), "latency", 4, ONSET + 14 * HOUR + 6, reason="EPT_MISCONFIG")
    return {"host": f.victim, "learns_until": LEARNED, "hours": 17}


@scenario()
def long_trouble_returns(f):
    """A host is three times as slow for 14 hours on two days, which is no habit, and from the third for good."""
    for day in 2, 1:
        f.scale(f.select(f.victim), "latency", 3, ONSET - day * DAY, ONSET - day * DAY + 14 * HOUR)
    f.scale(f.select(f.victim), "latency", 3)
    return {"host": f.victim, "learns_until": 0, "hours": 1}


@scenario()
def crowding_grows(f):
    """The vCPUs of a host wait three points more each day."""
    for vm in f.select(f.victim):
        vm.waiting += 0.03 * days(f)
    return {"host": f.victim, "kind": "overhead", "severity": "critical", "hours": 36}


@scenario()
def flood_creeps(f):
    """Page faults grow day by day in every guest that has any."""
    f.scale(f.vms, "rate", 1 + 80 * days(f), reason="EPT_VIOLATION")
    return {"host": None, "kind": "overhead", "severity": "critical", "hours": 48}


@scenario()
def flood_in_waves(f):
    """A kernel that inhibits APIC virtualization reaches a host every four hours."""
    roll_out(f, f.hosts, 1, 4 * HOUR)
    for i, host in enumerate(f.hosts):
        f.add_exits(f.select(host, "web") + f.select(host, "db"), "APIC_ACCESS", 45000, 6000, ONSET + i * 4 * HOUR)
    return {"host": None, "text": model.NEW, "severity": "critical", "hours": 5}


@scenario(120)
def crowded_farm(f):
    """The short-lived VMs of one host wait for a CPU."""
    costs.make_build_farm(f)
    return costs.crowded(f) | {"kind": "overhead", "severity": "critical"}


@scenario(120)
def farms_slow_together(f):
    """A kernel makes every host of short-lived VMs 2.2 times as slow."""
    costs.make_build_farm(f)
    for host in f.hosts:
        f.upgrade(host, 2.2)
    return {"host": None, "text": model.NEW, "minutes": 15}


@scenario(120)
def slow_all_along(f):
    """One host is three times as slow as its kind from the first minute of all data."""
    f.onset = 0
    f.scale(f.select(f.victim), "latency", 3)
    return {"host": f.victim, "minutes": 60}


@scenario(120)
def flood_then_hog(f):
    """A guest's own flood is a warning, which must not hide that its host then slows."""
    f.add_exits(f.select(f.victim, "web"), "IO_INSTRUCTION", 80000, 5500)
    for vm in f.select(f.victim):
        vm.waiting[f.onset + 15:] += 0.15
    return {"host": f.victim, "severity": "critical", "minutes": 20}


@scenario(120)
def own_flood_among_chattier_guests(f):
    """A guest's flood is still its own when all guests take more of another exit."""
    f.scale(f.vms, "rate", 3, reason="PREEMPTION_TIMER")
    f.add_exits(f.select(f.victim, "web"), "IO_INSTRUCTION", 80000, 5500)
    return {"host": f.victim, "vm": "web-" + f.victim[2:], "severity": "warning", "minutes": 10}


@scenario(120)
def hog_shows_in_both_kinds(f):
    """A hog makes vCPUs wait, and two minutes later their exits are slow too."""
    f.scale(f.select(f.victim), "latency", 4, f.onset + 2)
    return costs.crowded(f)


if __name__ == "__main__":
    command.main(__doc__, SCENARIOS)
