"""Hosts of a minute's quanta whose VMs' time adds up, for tests that judge whether something got worse."""
import collections
import uuid

from samples import cell, summary

MINUTE_NS = 60 * 10 ** 9
# `exits` maps a reason to exits a second and the nanoseconds of each. `work` is in CPUs, of 4.
Guest = collections.namedtuple("Guest", "name exits work waiting labels parts", defaults=(1, 0.002, {}, None))
USUAL = {"MSR_WRITE": (20000, 1000), "EPT_MISCONFIG": (5000, 4000), "EPT_VIOLATION": (100, 3000)}


def scaled(exits, reason=None, rate=1, latency=1):
    return {name: (r * rate, ns * latency) if reason in (None, name) else (r, ns) for name, (r, ns) in exits.items()}


def quantum(host, minute, guests, length=1, **labels):
    """`length` is in minutes. A guest's `parts` maps some parts to their shares of each exit."""
    cells, vms, length_ns = [], [], length * MINUTE_NS
    for guest in guests:
        who = {"vm_id": str(uuid.UUID(uuid.uuid5(uuid.NAMESPACE_OID, guest.name).hex, version=4))}
        own = [cell(reason, guest.name, {int(ns): max(1, int(rate * 60 * length))}, **who)
               for reason, (rate, ns) in guest.exits.items()]
        halted_ns = max(1000, int((4 - guest.work) * length_ns) - sum(one["time"] for one in own))
        own.append(cell("HLT", guest.name, {halted_ns // 1000: 1000}, **who))
        for one in own if guest.parts else ():
            one |= {f"{part}_time": int(one["time"] * guest.parts.get(part, 0))
                    for part in ("kernel", "vmm", "waiting", "throttled", "asleep")}
        cells += own
        vms.append({"vm": guest.name, **who, "labels": guest.labels, "present_ns": length_ns, "vcpu_ns": 4 * length_ns,
                    "watched_ns": 4 * length_ns, "runq_ns": int(4 * length_ns * guest.waiting)})
    return summary(host, cells, 60 * minute, **labels) | {"length_ns": length_ns, "vms": vms}
