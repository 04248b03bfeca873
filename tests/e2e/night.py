"""The night that docs/paged.md tells of: from 02:00 to 02:20, a backup takes the CPU of one VM of a small fleet."""
import random
import time

from harness import json_lines
from samples import EPOCH_S
from troubles import MINUTE, exits, held_by, minute

ONSET, PAGED, MENDED, CONFIRMED = 120, 123, 140, 155  # minutes after midnight


def guest(noise, hog_percent):
    def about(percent):
        return percent * noise.uniform(0.95, 1.05)

    holder, waiting = ("backup-agent", about(hog_percent)) if hog_percent else ("kworker", about(0.3))
    return [exits("MSR_WRITE", about(2), 10000, exit_class="timer"),
            exits("EPT_MISCONFIG", about(1), 2000, exit_class="io"), *held_by("process", holder, waiting),
            {"measures": {"watched_ns": MINUTE, "runq_ns": int(MINUTE * waiting / 100),
                          "host_cpu_ns": MINUTE * 3 // 100}}]


def minutes(first, end):
    for number in range(first, end):
        noise = random.Random(number)
        for host in range(4, 8):
            hog_percent = 30 if host == 5 and ONSET <= number < MENDED else 0
            vms = {f"web-{host + 2}": guest(noise, hog_percent), f"db-{host}": guest(noise, 0)}
            yield minute(number, vms, f"hv{host:02}", EPOCH_S, kernel="6.1.0-25")


def live(agg, clock, first, end):
    """Stores those minutes, and returns an environment in which the last has just become due for alerts."""
    clock.set(EPOCH_S + 60 * end - time.time())
    environment = clock.environment | {"TZ": "UTC"}
    agg.run("import", "-", input=json_lines(minutes(first, end)), env=environment)
    clock.set(EPOCH_S + 60 * end + 20 - time.time())
    return environment
