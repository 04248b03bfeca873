#!/usr/bin/python3 -B
"""Fleets that are lived in: VMs move, restart and come and go, and loads have heavy tails and weekly peaks.

usage: lived_in.py SCENARIO [SEED] > fleet.jsonl

The seed also picks the shape of the load. Scenarios return what those of rough.py do. The labels are
model-labelled.
"""
import copy

import numpy as np

import command
import costs
import model
import rough
import weeks
from weeks import DAY, HOUR, ONSET, days, roll_out


def heavy_tail(f):
    """Spells of a quarter of an hour, whose loads follow a power law."""
    spell = rough.spells(f, 900 / f.quantum_s)
    return 0.1 * (1 + f.rng.pareto(1.1, spell[-1] + 1))[spell]


def weekly_batch(f):
    """Quiet office hours, and one day of the week at full load."""
    day = f.t * f.quantum_s // 86400 % 7
    return np.where(day == f.rng.integers(7), 2.5, 0.3 * weeks.office_hours(f))


def cron(f):
    """Idle, but for ten minutes in every hour."""
    return np.where((f.t * f.quantum_s // 60 + f.rng.integers(60)) % 60 < 10, 2, 0.1) * f.wander(0.3)


def any_shape(f):
    return SHAPES[f.rng.integers(len(SHAPES) - 1)](f)


SHAPES = [weeks.office_hours, heavy_tail, weekly_batch, cron, any_shape]
SCENARIOS = {}


def scenario(minutes=None):
    return rough.scenario(minutes, SHAPES, SCENARIOS)


def migrate(f, vm, target, when):
    moved = copy.deepcopy(vm)
    moved.host, moved.present, vm.present = target, vm.present & (f.t >= when), vm.present & (f.t < when)
    for exits in moved.exits.values():
        exits.latency *= f.hosts[target].speed / f.hosts[vm.host].speed
    f.vms.append(moved)


def rebalance(f):
    """Every two hours, some VM moves to some host."""
    for when in range(HOUR, len(f.t), 2 * HOUR):
        running = [vm for vm in f.vms if vm.present[when]]
        vm = running[f.rng.integers(len(running))]
        migrate(f, vm, f.rng.choice([host for host in f.hosts if host != vm.host]), when)


def replace_vms(f, mean_quanta, hosts=8):
    """Leaves some hosts, on which each VM gives way to a new one after about that long."""
    f.hosts = dict(list(f.hosts.items())[:hosts])
    f.victim, f.vms = f.rng.choice(list(f.hosts)), []
    for host in f.hosts:
        for profile in "web", "web", "db", "idle":
            since = 0
            while since < len(f.t):
                until = since + f.rng.integers(mean_quanta // 2, 3 * mean_quanta // 2)
                f.add_vm(host, f"{profile}-{len(f.vms)}", profile, since, until)
                since = until


for same in weeks.week, weeks.new_host, weeks.nightly_backup, weeks.leak, weeks.fleet_drifts, weeks.small_waves:
    scenario()(same)
for same in costs.steady, costs.huge_pages_lost, costs.apicv_lost, costs.split_lock:
    scenario(120)(same)


# Nothing got worse in these.

@scenario()
def busy_guests_wait(f):
    """vCPUs wait in proportion to their work, and busy guests' exits are a little slower."""
    for vm in f.vms:
        load = vm.work / model.SIZES[vm.name.split("-")[0]][1]
        vm.waiting = 2 * load * np.sqrt(0.003 * vm.waiting)
        for exits in vm.exits.values():
            exits.latency *= load ** 0.25


@scenario()
def rebalanced(f):
    """VMs move all week, also between CPU models, and a harmless kernel goes round."""
    rebalance(f)
    weeks.harmless_kernel(f)


@scenario()
def off_at_night(f):
    """Half of the VMs are off at night, and boot each morning with five minutes of page faults."""
    for vm in f.vms[::2]:
        vm.present &= f.t % DAY >= 8 * HOUR
        f.scale([vm], "rate", np.where(f.t % DAY == 8 * HOUR, 100, 1), 0, reason="EPT_VIOLATION")


@scenario()
def turnover(f):
    """VMs live for about two days, and a harmless kernel goes round."""
    replace_vms(f, 2 * DAY)
    weeks.harmless_kernel(f)


@scenario()
def quick_turnover(f):
    """VMs live for about eight hours, and a harmless kernel goes round."""
    replace_vms(f, 8 * HOUR)
    weeks.harmless_kernel(f)


@scenario()
def backup_with_turnover(f):
    """The nightly backup runs on VMs that live for about two days."""
    replace_vms(f, 2 * DAY)
    return weeks.nightly_backup(f)


@scenario()
def nightly_scan(f):
    """Each night every guest scans its disks for an hour, with twenty times the doorbells."""
    f.scale(f.vms, "rate", np.where(rough.at_night(f, 3, 1, 3), 20, 1), 0, reason="EPT_MISCONFIG")
    return {"quiet_from": rough.LEARNED}


@scenario(120)
def farm_changes_jobs(f):
    """One host of a build farm goes over to guests with emulated devices."""
    costs.make_build_farm(f)
    for i, vm in enumerate([vm for vm in f.select(f.victim) if not vm.present[:f.onset].any()]):
        f.add_vm(f.victim, f"win-{i}", "windows").present, vm.present = vm.present, f.t < 0


# These are regressions.

@scenario()
def creeping_fleet(f):
    """Every host gets 4% slower a day, from the third day."""
    f.onset = 2 * DAY
    f.scale(f.vms, "latency", 1 + 0.04 * (f.t - f.onset) / DAY)
    return {"host": None, "hours": 150}


@scenario()
def one_vm_leaks(f):
    """The exits of one VM get 40% slower a day."""
    f.scale(f.select(f.victim, "db"), "latency", 1 + 0.4 * days(f))
    return {"host": f.victim, "hours": 60}


@scenario()
def slow_waves(f):
    """A kernel that is 20% slower reaches a host every ten hours."""
    roll_out(f, list(f.hosts)[:8], 1.2, 10 * HOUR)
    return {"host": None, "text": model.NEW, "hours": 70}


@scenario()
def waves_while_rebalanced(f):
    """A kernel that is 20% slower goes round while VMs move."""
    rebalance(f)
    return weeks.small_waves(f)


@scenario()
def waves_with_drains(f):
    """Each host is drained before it gets a kernel that is 20% slower, and takes the next like host's VMs."""
    hosts = list(f.hosts)
    for i, host in enumerate(hosts):
        for vm in [vm for vm in f.select(host) if vm.present[ONSET]]:
            migrate(f, vm, hosts[i - 2], ONSET + (i - 2 if i >= 2 else -3) * 4 * HOUR)
    return weeks.small_waves(f)


@scenario()
def waves_with_turnover(f):
    """A kernel that is 20% slower goes round hosts whose VMs live for about two days."""
    replace_vms(f, 2 * DAY, 16)
    return weeks.small_waves(f)


@scenario()
def leak_with_turnover(f):
    """A host whose VMs live for about two days gets twice as slow over three."""
    replace_vms(f, 2 * DAY)
    return weeks.leak(f) | {"hours": 72}


@scenario()
def two_born_slow(f):
    """Two hosts join with a wrong firmware setting, six hours apart."""
    for i in range(2):
        f.add_host(f"hv{16 + i}", "gen4", ONSET + i * 6 * HOUR)
        f.scale(f.select(f"hv{16 + i}"), "latency", 2.5)
    return {"host": "hv16", "hours": 6}


@scenario(120)
def nested_guest(f):
    """A guest starts a hypervisor of its own."""
    f.add_exits(f.select(f.victim, "db"), "VMREAD", 150000, 1500)
    f.add_exits(f.select(f.victim, "db"), "VMRESUME", 15000, 9000)
    return {"host": f.victim, "vm": "db-" + f.victim[2:], "severity": "warning", "minutes": 10}


@scenario(120)
def timer_storm(f):
    """A guest sets its timer thirty times as often, for the same work."""
    f.scale(f.select(f.victim, "web"), "rate", 30, reason="MSR_WRITE")
    return {"host": f.victim, "vm": "web-" + f.victim[2:], "ev_name": "MSR_WRITE", "minutes": 10}


@scenario(120)
def farm_twice_as_slow(f):
    """A host of short-lived VMs gets twice as slow."""
    costs.make_build_farm(f)
    f.scale(f.select(f.victim), "latency", 2)
    return {"host": f.victim, "minutes": 15}


if __name__ == "__main__":
    command.main(__doc__, SCENARIOS)
