"""Forged minutes of a VM with one vCPU, healthy or losing time to a given cause, in the form that `import` reads."""

from samples import EPOCH_S, at

MINUTE = 60 * 10 ** 9
CODES = {"EXTERNAL_INTERRUPT": 1, "INTERRUPT_WINDOW": 7, "CPUID": 10, "HLT": 12, "VMRESUME": 24, "IO_INSTRUCTION": 30,
         "MSR_READ": 31, "MSR_WRITE": 32, "PAUSE_INSTRUCTION": 40, "EPT_VIOLATION": 48, "EPT_MISCONFIG": 49,
         "BUS_LOCK": 74, "STOPPED": 0}
PARTS = "kernel_time", "vmm_time", "waiting_time", "throttled_time", "asleep_time"


def exits(reason, percent, rate=5000, part="kernel_time", exit_class=None):
    """Exits that take `percent` of a minute, all of it in one part; or with no parts for None."""
    count = rate * 60
    each = int(MINUTE * percent / 100) // count
    cell = {"isa": "vmx", "code": CODES[reason], "ev_name": reason, "sample": count, "time": count * each,
            "min_t": each, "max_t": each, "m2": 0, "histogram": [[each, count]]}
    parts = {name: count * each * (name == part) for name in PARTS} if part else {}
    return {"cells": [cell | parts | ({"class": exit_class} if exit_class else {})]}


def wait(kind, name, percent):
    return {"waits": [{"kind": kind, "name": name, "time": int(MINUTE * percent / 100)}]}


def counters(**shares):
    """Each is a mean over the minute."""
    return {"measures": {"counted_ns": MINUTE} | {name: int(share * MINUTE) for name, share in shares.items()}}


def held_by(kind, name, percent):
    return [exits("EXTERNAL_INTERRUPT", percent, 100, "waiting_time"), wait(kind, name, percent)]


def asleep_in(place, percent):
    return [exits("EPT_VIOLATION", percent, 100, "asleep_time", "memory"), wait("sleep", place, percent)]


def accessing(device, exit_class, percent):
    return [exits("IO_INSTRUCTION", percent, 60000, "vmm_time", exit_class), wait("device", device, percent)]


HEALTHY = [exits("MSR_WRITE", 2, 10000, exit_class="timer"), exits("EPT_MISCONFIG", 1, 2000, exit_class="io"),
           exits("EPT_VIOLATION", 0.7, 300, exit_class="memory"), *held_by("process", "kworker", 0.3)]


def minute(number, vms, host="hv05", epoch_s=EPOCH_S, **labels):
    """`vms` maps names to lists of what the functions above return."""
    line = {"host": host, "host_group": "prod", "labels": labels, "length_ns": MINUTE, "vms": [], "cells": [],
            "waits": [], "start": at(60 * number, epoch_s)}
    for name, pieces in vms.items():
        keys = {"vm": name, "vm_id": f"id-{name}"}
        line["vms"].append(keys | {"vcpu_ns": MINUTE})
        for piece in pieces:
            line["vms"][-1] |= piece.get("measures", {})
            for kind in "cells", "waits":
                line[kind] += [item | keys for item in piece.get(kind, [])]
    return line
