#!/usr/bin/python3 -B
"""Trouble in which no known exit gets slower: two hours of 12 hosts, as JSON Lines for `kvmstat-agg import`.

usage: costs.py SCENARIO [SEED] > fleet.jsonl

Whatever a scenario changes, it changes at minute 80.
"""
import command
import model

ONSET = 80


def new_fleet(seed):
    return model.Fleet(seed, 12, 60, 120, ONSET)


def make_build_farm(f):
    """No VM lives for more than ten minutes."""
    f.vms.clear()
    for host in f.hosts:
        for slot in range(10):
            minute = 0
            while minute < len(f.t):
                end = minute + f.rng.integers(2, 11)
                f.add_vm(host, f"job-{host[2:]}-{slot}-{minute}", f.rng.choice(["web", "db", "idle"]), minute, end)
                minute = end


# Nothing got worse in these: they return None, and no alert may fire.

def steady(f):
    """Ordinary noise."""


def morning(f):
    """Guests do five times the work, and take five times the exits."""
    f.change_load(f.vms, 0.2, 0, ONSET)


def evening(f):
    """Guests do a tenth of the work."""
    f.change_load(f.vms, 0.1)


def heavy_vm_arrives(f):
    """A VM that has always had many slow exits migrates in."""
    f.add_vm(f.victim, "win-1", "windows", ONSET)


def reboot(f):
    """A guest reboots: two minutes of page faults."""
    f.scale(f.select(f.victim, "web"), "rate", 500, until=ONSET + 2, reason="EPT_VIOLATION")


def build_farm(f):
    """Short-lived VMs of all kinds come and go."""
    make_build_farm(f)


# These are regressions: they return what an alert must name, and the minutes that it may take.

def timer_fallback(f):
    """A guest falls back to an emulated timer."""
    f.add_exits(f.select(f.victim, "web"), "IO_INSTRUCTION", 80000, 5500)
    return {"host": f.victim, "vm": "web-" + f.victim[2:], "ev_name": "IO_INSTRUCTION", "minutes": 10}


def split_lock(f):
    """A guest takes split locks, and the host puts it to sleep for 10 ms each time."""
    f.add_exits(f.select(f.victim, "web"), "EXCEPTION_NMI", 40, 10e6)
    return {"host": f.victim, "vm": "web-" + f.victim[2:], "ev_name": "EXCEPTION_NMI", "minutes": 10}


def huge_pages_lost(f):
    """A host breaks up its huge pages: 600 times the page faults."""
    f.scale(f.select(f.victim), "rate", 600, reason="EPT_VIOLATION")
    return {"host": f.victim, "minutes": 10}


def apicv_lost(f):
    """A new kernel inhibits APIC virtualization everywhere."""
    for host in f.hosts:
        f.upgrade(host)
    f.add_exits(f.select(name="web") + f.select(name="db"), "APIC_ACCESS", 45000, 6000)
    return {"host": None, "text": model.NEW, "minutes": 10}


def crowded(f):
    """vCPUs of one host wait for a CPU whenever they wake from a halt."""
    for vm in f.select(f.victim):
        vm.waiting[ONSET:] += 0.15
    return {"host": f.victim, "minutes": 10}


def build_farm_slows(f):
    """A host of short-lived VMs gets three times as slow."""
    make_build_farm(f)
    f.scale(f.select(f.victim), "latency", 3)
    return {"host": f.victim, "minutes": 15}


SCENARIOS = {s.__name__: s for s in (steady, morning, evening, heavy_vm_arrives, reboot, build_farm,
                                     timer_fallback, split_lock, huge_pages_lost, apicv_lost, crowded,
                                     build_farm_slows)}

if __name__ == "__main__":
    command.main(__doc__, SCENARIOS, new_fleet)
