"""Eight hours of a small cloud with parts, wake-ups and tenants, in which each group has a trouble of its own."""
import time

from troubles import HEALTHY, MINUTE, accessing, exits, held_by, minute

MINUTES = 480
END_S = int(time.time()) // 60 * 60 - 120
WINDOW = {"since": f"@{END_S - 3600}", "until": f"@{END_S}"}
# What a reader must get to see for each group: the host, the VM, the cause, and a part of the remedy.
TROUBLES = {"old": ("old-1", "db-old-1", "backup-agent", "cpuset"),
            "new": ("new-2", "web-new-2", "emulated clock", "clocksource")}


def idling(percent):
    """Halts that take `percent` of the time, and their wake-ups of 20 us."""
    halts, wakeups = exits("HLT", percent, 100, "asleep_time"), exits("HLT", 0.2, 100, "waiting_time")
    wakeups["cells"][0] |= {"event": "wakeup", "isa": "", "code": 0, "ev_name": "WAKEUP"}
    return [halts, wakeups]


def vms_of(host, ago):
    vms = {f"web-{host}": HEALTHY + idling(20), f"db-{host}": HEALTHY + idling(10),
           # Its few exits find cold caches, and so have the highest mean of its host.
           f"spare-{host}": [exits("MSR_WRITE", 0.05, 5), exits("HLT", 99, 1, "asleep_time")]}
    if host == "old-1" and ago <= 300:
        vms["db-old-1"] = vms["db-old-1"] + held_by("process", "backup-agent", 30)
    if host == "new-2" and ago <= 5:
        vms["web-new-2"] = vms["web-new-2"] + accessing("0x608", "clock", 8)
    if host == ("new-0" if ago > 20 else "new-1"):
        vms["instance-0000a3f1"] = HEALTHY + idling(30)
    return vms


def summaries():
    for ago in range(MINUTES, 0, -1):
        for host in (f"{group}-{n}" for group in TROUBLES for n in range(3)):
            kernel = "6.12.9" if host == "new-1" and ago <= 40 else "6.9.12"
            line = minute(-ago, vms_of(host, ago), host, END_S, kernel=kernel, cpu="gen4") | {"host_group": host[:3]}
            for vm in line["vms"]:
                vm["labels"] = {"project": "shop" if vm["vm"][:2] in ("db", "in") else "blog"}
                vm["labels"] |= {"name": "checkout"} if vm["vm"].startswith("instance") else {}
            if host == "old-1" and ago <= 7:
                line["slow_exits"] = [{
                    "vm": "db-old-1", "vm_id": "id-db-old-1", "vcpu": 0, "isa": "vmx", "code": 1, "time": ago * 10 ** 7,
                    "ev_name": "EXTERNAL_INTERRUPT", "end_offset_ns": MINUTE // 2, "kernel_time": 0,
                    "waiting_time": ago * 10 ** 7, "holder": "backup-agent"}]
            yield line


def without_alerts(folder):
    """Options of `serve`."""
    (folder / "agg.conf").write_text("[alert default]\nlatency = off\n")
    return "--config", folder / "agg.conf"


def follow_to_the_cause(page, group):
    """Checks that the cause is on top at once, and stays there while the top row of the heat map is clicked."""
    host, vm, cause, remedy = TROUBLES[group]
    page.open({**WINDOW, "host-group": group})
    for lane in (host, vm):
        assert page.texts("#lead .what a")[0] == f"{vm} on {host}" and page.texts("#heat .names a")[0] == lane
        page.click("#heat .names a")
    assert vm in page.text("#lead .headline") and page.texts(".alert, .failure") == []
    assert cause in page.texts("#lead .what")[0] and remedy in page.texts("#lead .remedy")[0]
