"""Small summaries with known answers, in the form that `import` reads, and times counted from their epoch."""
import time

EPOCH_S = 1_767_225_600
WINDOW = ("--since", "2026-01-01T00:00:00Z", "--until", "2026-01-02T00:00:00Z")
CODES = {"EXTERNAL_INTERRUPT": 1, "CPUID": 10, "HLT": 12, "IO_INSTRUCTION": 30, "MSR_WRITE": 32,
         "EPT_VIOLATION": 48, "EPT_MISCONFIG": 49}


def at(seconds, epoch_s=EPOCH_S):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(epoch_s + seconds))


def between(since_s, until_s):
    return "--since", at(since_s), "--until", at(until_s)


def minutes(since, until):
    return between(60 * since, 60 * until)


def cell(reason, vm, durations, **more):
    """`durations` maps nanoseconds to the number of exits that took so long."""
    count = sum(durations.values())
    total = sum(ns * n for ns, n in durations.items())
    return {"event": "vmexit", "isa": "vmx", "code": CODES[reason], "ev_name": reason, "vm": vm,
            "sample": count, "time": total, "min_t": min(durations), "max_t": max(durations),
            "m2": sum(n * (ns * count - total) ** 2 for ns, n in durations.items()) / count ** 2,
            "histogram": sorted(durations.items()), **more}


def summary(host, cells, at_s=0, group="prod", epoch_s=EPOCH_S, **labels):
    return {"host": host, "host_group": group, "labels": labels, "length_ns": 10 ** 10, "lost_events": 0,
            "start": at(at_s, epoch_s), "cells": cells}
