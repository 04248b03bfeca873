"""Turns a fleet of fleet.py or model.py into the input of tests/tools/alert_replay.c, and judges its alerts."""
import collections
import datetime
import json
import uuid

import numpy as np

import model
from fleet import EPOCH_S

OF_HOST, OF_VM = -2, -1


class Rows:
    """Draws the same exits as the fleet's own `write`."""

    def __init__(self, quantum_s):
        self.quantum_s, self.parts, self.names = quantum_s, [], collections.defaultdict(dict)

    def number(self, kind, *name):
        return self.names[kind].setdefault(name, len(self.names[kind]))

    def add(self, present, host, vm, reason, *values):
        columns = (np.arange(len(present)) * self.quantum_s, host, vm, reason, *values, *[0] * (4 - len(values)))
        self.parts.append(np.stack(np.broadcast_arrays(*columns), 1, dtype=np.float32)[present])

    def add_host(self, name, cpu, kernels, reporting):
        host = self.number("hosts", name, "prod", cpu)
        self.add(reporting, host, -1, OF_HOST, self.quantum_s, [self.number("kernels", str(k)) for k in kernels])
        return host

    def add_cells(self, reporting, host, vm, reason, values, counts):
        n, total = counts.sum(1), (values * counts).sum(1)
        m2 = (counts * (values - (total / np.maximum(n, 1))[:, None]) ** 2).sum(1)
        self.add(reporting & (n > 0), host, vm, self.number("reasons", reason, model.CODES[reason]),
                 n, total, (values * (counts > 0)).max(1), m2)
        return reporting & (n > 0)

    def to_bytes(self):
        rows = np.concatenate(self.parts)
        names = json.dumps({kind: list(known) for kind, known in self.names.items()})
        return names.encode() + rows[np.lexsort((rows[:, 3] >= 0, rows[:, 2], rows[:, 1], rows[:, 0]))].tobytes()


def to_bytes(f):
    rows = Rows(f.quantum_s)
    if isinstance(f, model.Fleet):
        hosts = {name: rows.add_host(name, h.cpu, h.kernel, h.reporting) for name, h in f.hosts.items()}
        for vm in f.vms:
            numbers = np.zeros(len(f.t))
            numbers[vm.present] = [rows.number("vms", *vm.identity(q)) for q in f.t[vm.present]]
            reporting, keys = f.hosts[vm.host].reporting, (hosts[vm.host], numbers)
            vcpu_ns = vm.vcpus * f.quantum_s * 1e9
            rows.add(reporting & vm.present, *keys, OF_VM, vcpu_ns, vcpu_ns * vm.waiting)
            for reason, drawn in f.draw(vm).items():
                rows.add_cells(reporting, *keys, reason, *drawn)
        return rows.to_bytes()
    hosts = {name: rows.add_host(name, f.cpu[name], f.kernel[name], ~f.silent[name]) for name in f.speed}
    present = collections.defaultdict(bool)
    for s in f.series:
        keys = hosts[s.host], rows.number("vms", s.vm, str(uuid.uuid5(uuid.NAMESPACE_OID, s.vm)))
        present[keys] |= rows.add_cells(~f.silent[s.host], *keys, s.reason, *f.draw(s))
    for keys, quanta in present.items():
        rows.add(quanta, *keys, OF_VM)
    return rows.to_bytes()


def hours_after(alert, onset_s):
    return (datetime.datetime.fromisoformat(alert["start"]).timestamp() - EPOCH_S - onset_s) / 3600


def fault(alerts, expected, onset_s):
    """What is wrong with the alerts of a scenario that returned `expected`; or None."""
    wanted, alerts = dict(expected or {"quiet_from": -np.inf}), sorted(alerts, key=lambda alert: alert["start"])
    hours = [hours_after(alert, onset_s) for alert in alerts]
    story = "".join(f"\n  {at:+.2f}h {a['kind']} {a['severity']} {a.get('outcome', 'firing')}: {a['summary']}"
                    for at, a in zip(hours, alerts))
    if "quiet_from" in wanted:
        return "it must be quiet:" + story if hours and hours[-1] >= wanted["quiet_from"] else None
    learning = sum(at < wanted.get("learns_until", -np.inf) for at in hours)
    wanted.pop("learns_until", None)
    alerts, hours = alerts[learning:], hours[learning:]
    limit, text = wanted.pop("hours", 0) + wanted.pop("minutes", 0) / 60, wanted.pop("text", "")
    if not 1 <= len(alerts) <= 3 or hours[0] < 0 or alerts[-1].get("end"):
        return "it must raise one to three alerts, after its onset, the last of which lasts:" + story
    says = wanted.pop("says", "")
    if not any(at <= limit and text in alert["description"] and says in alert["summary"]
               and all(alert.get(key) == value for key, value in wanted.items()) for at, alert in zip(hours, alerts)):
        return f"no alert has {expected}:" + story
    return None
