#!/usr/bin/python3 -B
"""More canary rollouts, on the fleet of gate.py and for its command.

usage: rollouts.py SCENARIO [SEED] > fleet.jsonl
"""
import numpy as np

import command
import model
from gate import CANARIES, FAIL, ONSET, PASS, UNKNOWN, new_fleet, slow_down

OTHERS = [f"hv{h:02}" for h in range(6, 20)]


def refill(f, hosts):
    """The hosts lose their VMs at the onset, and get new ones."""
    for vm in [vm for host in hosts for vm in f.select(host)]:
        vm.present[ONSET:] = False
        f.add_vm(vm.host, vm.name + "-new", vm.name.split("-")[0], ONSET)


def migrate(f, vm, host):
    moved = f.add_vm(host, vm.name, vm.name.split("-")[0], ONSET)
    moved.work = vm.work.copy()
    moved.exits = {name: model.Exits(exits.rate.copy(), exits.latency * f.hosts[host].speed / f.hosts[vm.host].speed,
                                     exits.stall_odds) for name, exits in vm.exits.items()}
    vm.present[ONSET:] = False


# These are sound.

def faster(f):
    """The kernel takes a third off every exit."""
    slow_down(f, [0.67] * 6)
    return [PASS]


def a_little_slower(f):
    """Every canary is 5% slower."""
    slow_down(f, [1.05] * 6)
    return [PASS]


def quieter(f):
    """The canaries' guests happen to do half the work, so their caches cool."""
    f.change_load(f.canary_vms, 0.5)
    return [PASS]


def far_quieter(f):
    """They do a tenth of the work."""
    f.change_load(f.canary_vms, 0.1)
    return [PASS, UNKNOWN]


def reboot_gap(f):
    """Each canary is away for eight minutes while it reboots into the kernel."""
    for host in CANARIES:
        f.hosts[host].reporting[ONSET - 4:ONSET + 4] = False
    return [PASS]


def in_waves(f):
    """The canaries take the kernel one by one."""
    for number, host in enumerate(CANARIES):
        f.hosts[host].kernel[:ONSET + 8 * number] = model.OLD
    return [PASS]


def everywhere(f):
    """The kernel goes everywhere, and changes nothing."""
    for host in OTHERS:
        f.upgrade(host)
    return [PASS]


def one_canary(f):
    """There is one canary only."""
    for host in CANARIES[1:]:
        f.hosts[host].kernel[:] = model.OLD
    return [PASS]


def trouble_elsewhere(f):
    """Of the hosts that keep the old kernel, one dies, one loses events and one slows."""
    f.hosts["hv10"].reporting[ONSET + 10:] = False
    f.hosts["hv11"].lost_events[ONSET:] = 50_000_000
    f.scale(f.select("hv12"), "latency", 3)
    return [PASS]


def heavy_vm_arrives(f):
    """A VM that has always had many slow exits moves to a canary."""
    f.add_vm("hv02", "win-1", "windows", ONSET + 5)
    return [PASS]


def swapped(f):
    """Each canary is refilled with the VMs of another host."""
    for canary, other in zip(CANARIES, OTHERS):
        own, theirs = f.select(canary), f.select(other)
        for vm in own + theirs:
            migrate(f, vm, other if vm.host == canary else canary)
    return [PASS]


def waiting_doubles(f):
    """Waiting goes from 0.3% to 0.6%, which no guest feels."""
    for vm in f.canary_vms:
        vm.waiting[ONSET:] *= 2
    return [PASS]


def cheap_new_reason(f):
    """Guests take a few exits of a new kind."""
    f.add_exits(f.canary_vms, "APIC_ACCESS", 50, 6000)
    return [PASS]


def blip(f):
    """One canary misses a minute, and another loses a few events."""
    f.hosts["hv01"].reporting[ONSET + 20] = False
    f.hosts["hv02"].lost_events[ONSET + 30] = 1000
    return [PASS]


# These are not.

def a_third_slower(f):
    """Every canary is 35% slower."""
    slow_down(f, [1.35] * 6)
    return [FAIL]


def at_the_limit(f):
    """Every canary is 25% slower."""
    slow_down(f, [1.25] * 6)
    return [FAIL, UNKNOWN]


def one_of_six(f):
    """One canary is three times as slow."""
    slow_down(f, [1, 1, 3, 1, 1, 1])
    return [FAIL]


def busier_and_slower(f):
    """Warm caches hide half of a slowdown of 60%."""
    f.change_load(f.canary_vms, 1 / 3, 0, ONSET)
    slow_down(f, [1.6] * 6)
    return [FAIL]


def quieter_and_slower(f):
    """Guests do a third of the work, and exits take twice as long again."""
    f.change_load(f.canary_vms, 1 / 3)
    slow_down(f, [2] * 6)
    return [FAIL]


def creep(f):
    """The canaries get slower, up to three times by the end."""
    slow_down(f, [np.interp(f.t, [ONSET, len(f.t)], [1, 3])] * 6)
    return [FAIL]


def rare_cpu_model(f):
    """The kernel goes everywhere, and is 60% slower on the only host of one CPU model."""
    f.hosts["hv13"].cpu = "rare"
    for host in OTHERS:
        f.upgrade(host, 1.6 if host == "hv13" else 1)
    return [FAIL]


def masked(f):
    """One reason takes four times as long, among three times as many cheap exits that got faster."""
    f.scale(f.canary_vms, "latency", 4, reason="EPT_MISCONFIG")
    f.scale(f.canary_vms, "rate", 3, reason="MSR_WRITE")
    f.scale(f.canary_vms, "latency", 0.7, reason="MSR_WRITE")
    return [FAIL]


def flood_on_one_model(f):
    """Guests on one CPU model take ten times the doorbells."""
    f.scale([vm for vm in f.canary_vms if f.hosts[vm.host].cpu == "gen2"], "rate", 10, reason="EPT_MISCONFIG")
    return [FAIL]


def split_locks(f):
    """Guests take a few exits of a new kind that last 10 ms."""
    f.add_exits(f.canary_vms, "EXCEPTION_NMI", 10, 10e6)
    return [FAIL]


def some_waiting(f):
    """vCPUs wait for a CPU 3% of the time."""
    for vm in f.canary_vms:
        vm.waiting[ONSET:] += 0.03
    return [FAIL]


def refilled_and_slower(f):
    """The canaries get new VMs, and are twice as slow."""
    refill(f, CANARIES)
    slow_down(f, [2] * 6)
    return [FAIL]


def born_flooded(f):
    """The canaries have no past, and their guests take a kind of exit that no others do."""
    for host in CANARIES:
        f.hosts[host].reporting[:ONSET] = False
    f.add_exits(f.canary_vms, "APIC_ACCESS", 40000, 6000)
    return [FAIL]


def one_dead(f):
    """One canary stops reporting ten minutes before the end."""
    f.hosts["hv03"].reporting[-10:] = False
    return [UNKNOWN]


def crashes(f):
    """One canary keeps crashing and coming back."""
    f.hosts["hv03"].reporting[ONSET:] = f.t[ONSET:] % 15 >= 5
    return [UNKNOWN]


def one_lossy(f):
    """One canary loses a tenth of its events."""
    f.hosts["hv04"].lost_events[ONSET:] = 1_500_000
    return [UNKNOWN]


def empty(f):
    """The canaries were drained, and never refilled."""
    for vm in f.canary_vms:
        vm.present[ONSET:] = False
    return [UNKNOWN]


def half_empty(f):
    """Three canaries never had a VM."""
    f.vms = [vm for vm in f.vms if vm.host not in CANARIES[:3]]
    return [UNKNOWN]


def guests_die(f):
    """The canaries go on reporting, but their guests crash after a quarter of an hour."""
    for vm in f.canary_vms:
        vm.present[ONSET + 15:] = False
    return [UNKNOWN]


def dead_and_slower(f):
    """The canaries are twice as slow, and then die."""
    slow_down(f, [2] * 6)
    for host in CANARIES:
        f.hosts[host].reporting[ONSET + 20:] = False
    return [FAIL]


SCENARIOS = {s.__name__: s for s in (
    faster, a_little_slower, quieter, far_quieter, reboot_gap, in_waves, everywhere, one_canary, trouble_elsewhere,
    heavy_vm_arrives, swapped, waiting_doubles, cheap_new_reason, blip,
    a_third_slower, at_the_limit, one_of_six, busier_and_slower, quieter_and_slower, creep, rare_cpu_model, masked,
    flood_on_one_model, split_locks, some_waiting, refilled_and_slower, born_flooded, one_dead, crashes, one_lossy,
    empty, half_empty, guests_die, dead_and_slower)}

if __name__ == "__main__":
    command.main(__doc__, SCENARIOS, new_fleet)
