"""Summaries with parts, wake-ups, stops, waits and slow exits, whose figures are easy to work out."""

from samples import EPOCH_S, cell, summary

MS, S = 10 ** 6, 10 ** 9
PARTS = ("kernel", "vmm", "waiting", "throttled", "asleep")


def split(of, **percents):
    """The cell with parts; what `percents` leave is the kernel's."""
    times = {f"{part}_time": of["time"] * percents.get(part, 0) // 100 for part in PARTS}
    return of | times | {"kernel_time": of["time"] - sum(times.values())}


def wakeup(vm, durations):
    return cell("HLT", vm, durations, event="wakeup", isa="", code=0, ev_name="WAKEUP")


def stop(vm, ns):
    stopped = cell("HLT", vm, {ns: 1}, ev_name="STOPPED")
    del stopped["code"]
    return stopped


def line(host, cells, at_s=0, vms=(), epoch_s=EPOCH_S, **more):
    """Each VM has one vCPU. `vms` maps names to further measures."""
    measures = {each["vm"]: {} for each in cells} | dict(vms)
    return summary(host, cells, at_s, epoch_s=epoch_s) | more | {
        "vms": [{"vm": name, "present_ns": 10 * S, "vcpu_ns": 10 * S} | own for name, own in measures.items()]}


def stated(working_s, overhead_s, stopped_s=0, parts=True):
    """What an agent says of a quantum."""
    return {"working_ns": working_s * S, "overhead_ns": overhead_s * S, "stopped_ns": stopped_s * S,
            "followed_ns": 10 * S, "tallied_ns": 10 * S} | ({"split_ns": 10 * S} if parts else {})


def plain_cells(vm):
    """1 s of exits and 6 s of halts: 4 s of work, and 25% of overhead."""
    return [cell("MSR_WRITE", vm, {MS: 1000}), cell("HLT", vm, {6 * MS: 1000})]


def split_cells(vm):
    """The same with 1 s of wake-ups: 5 s of work, and 40% of overhead."""
    exits, halts = plain_cells(vm)
    return [split(exits, vmm=10, waiting=60), split(halts, asleep=80), split(wakeup(vm, {MS: 1000}), waiting=90)]
