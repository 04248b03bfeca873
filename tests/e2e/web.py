"""What the tests of the API, the metrics and the page share: a small fleet, and a server on it."""
import contextlib
import dataclasses
import http.client
import json
import re
import time
import urllib.parse

from harness import Aggregator, Process, need_programs, run, wait_until
from samples import CODES, EPOCH_S, at

WINDOW = {"since": "2026-01-01T00:00:00Z", "until": "2026-01-01T01:00:00Z"}
MARKUP = "<img src=x onerror=alert(1)>"
ESCAPES = "\x1b[31m\"it's\"\\ *red* &a=1#%41\n\u202e"
ESCAPES_SHOWN = "\\x1b[31m\"it's\"\\ *red* &a=1#%41\\x0a\\u202e"
# The programs do not count this as loopback, yet it leads nowhere else should one of their checks fail.
NOT_QUITE_LOOPBACK = "[::ffff:127.0.0.1]"


def cell(vm, reason, count, ns):
    """Half of the exits take 20% less than `ns`, and half 20% more."""
    low, high, half = ns * 4 // 5, ns * 6 // 5, count // 2
    return {"event": "vmexit", "isa": "vmx", "code": CODES[reason], "ev_name": reason, "vm": vm,
            "sample": 2 * half, "time": half * (low + high), "min_t": low, "max_t": high,
            "m2": half * (high - low) ** 2 / 2, "histogram": [[low, half], [high, half]]}


def summary(host, minute, cells, group="prod", **labels):
    return {"host": host, "host_group": group, "labels": labels, "length_ns": 60 * 10 ** 9, "lost_events": 0,
            "start": at(60 * minute), "cells": cells}


def fleet():
    """An hour of six hosts. From minute 40, EPT_MISCONFIG of db-3 on hv3 takes five times as long.

    hv5 is slower throughout, hv0 runs the VMs with awkward names, and even hosts have another kernel.
    """
    for minute in range(60):
        for h in range(6):
            cells = []
            for vm in (MARKUP, ESCAPES) if h == 0 else (f"web-{h}", f"db-{h}"):
                pace = (100 + (minute * 7 + h) % 5) * (13 if h >= 4 else 10)
                slowdown = 5 if vm == "db-3" and minute >= 40 else 1
                cells += [cell(vm, "MSR_WRITE", 200_000 + 1000 * h, pace), cell(vm, "HLT", 50_000, 90_000),
                          cell(vm, "EPT_MISCONFIG", 100_000, 2 * pace * slowdown)]
            yield summary(f"hv{h}", minute, cells, kernel=f"6.1.0-{25 + h % 2}")


@dataclasses.dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Site:
    """`serve --http` on a port of its own, and patient enough for a busy machine."""

    def __init__(self, agg, *options, tls=None, **more):
        self.agg, self.tls = agg, tls
        self.server = agg.serve("--http", "0", "--http-timeout", "5m", *options, **more)
        self.url = re.search(r"web page at (\S+)", self.server.log())[1]
        self.port = urllib.parse.urlsplit(self.url).port
        self.token = (agg.dir / "token").read_text().strip()

    def connect(self):
        if self.tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=self.tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def get(self, path, parameters=(), headers=None, method="GET", body=None):
        """Sends the token unless `headers` are given."""
        query = urllib.parse.urlencode(parameters)
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, f"{path}?{query}" if query else path, body, headers)
            response = connection.getresponse()
            return Answer(response.status, response.headers, response.read())

    def api(self, call, parameters=()):
        answer = self.get(f"/api/v1/{call}", parameters)
        assert answer.status == 200, answer.body
        return answer.json()


def alerting_site(agg, *options, vm="db-1", rule=""):
    """Returns a server, and its alert that EPT_MISCONFIG of `vm` on hv1 has lately taken five times as long.

    `serve` judges the last three steps when it starts. Long steps leave a busy machine minutes to get there.
    """
    def cells(name, is_slow):
        return [cell(name, "MSR_WRITE", 2_000_000, 1000), cell(name, "EPT_MISCONFIG", 1_000_000, 2000 + 8000 * is_slow)]

    # The newest step that `serve` judges, 15 s after it closes, must be the last one with data.
    wait_until(lambda: 20 <= time.time() % 600 < 590, "a time well inside a step")
    end = (int(time.time()) - EPOCH_S) // 600 * 10
    agg.load({**summary(host, end - ago, cells(name, name == vm and ago <= 20) + cells("web", False), rack=MARKUP),
              "length_ns": 600 * 10 ** 9}
             for ago in range(240, 0, -10) for host, name in (("hv0", "db-0"), ("hv1", vm), ("hv2", "db-2")))
    config = agg.dir.parent / "agg.conf"
    config.write_text(f"[alert slow]\nstep = 10m\nfor = 10m\n{rule}\n")
    site = Site(agg, "--config", config, *options)
    alert, = wait_until(lambda: site.api("alerts")["alerts"], "the alert")
    return site, alert


@contextlib.contextmanager
def fleet_site(folder, summaries=None, *options):
    """A server on `summaries`, or on fleet(), that several tests share."""
    agg = Aggregator(folder / "data", lambda *argv: Process(argv, folder / "serve.log"))
    agg.load(summaries or fleet())
    try:
        yield Site(agg, *options)
    finally:
        status = agg.server.stop()
    assert status == 0, agg.server.log()
    agg.server.assert_no_sanitizer_spoke()


def certify(folder, name):
    need_programs("openssl")
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj",
        f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key)
    return cert, key
