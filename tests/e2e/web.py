"""What the tests of the API, the metrics and the page share: a small fleet, a server on it, and a browser."""
import contextlib
import dataclasses
import http.client
import json
import os
import re
import shutil
import sqlite3
import time
import urllib.parse

from harness import Aggregator, Process, need_programs, wait_until

EPOCH_S = 1_767_225_600
WINDOW = {"since": "2026-01-01T00:00:00Z", "until": "2026-01-01T01:00:00Z"}
CODES = {"HLT": 12, "MSR_WRITE": 32, "EPT_MISCONFIG": 49}
MARKUP = "<img src=x onerror=alert(1)>"
ESCAPES = "\x1b[31m\"it's\"\\ *red* &a=1#%41\n\u202e"
ESCAPES_SHOWN = "\\x1b[31m\"it's\"\\ *red* &a=1#%41\\x0a\\u202e"


def cell(vm, reason, count, ns):
    """Half of the exits take 20% less than `ns`, and half 20% more."""
    low, high, half = ns * 4 // 5, ns * 6 // 5, count // 2
    return {"event": "vmexit", "isa": "vmx", "code": CODES[reason], "ev_name": reason, "vm": vm,
            "sample": 2 * half, "time": half * (low + high), "min_t": low, "max_t": high,
            "m2": half * (high - low) ** 2 / 2, "histogram": [[low, half], [high, half]]}


def summary(host, minute, cells, group="prod", **labels):
    return {"host": host, "host_group": group, "labels": labels, "length_ns": 60 * 10 ** 9, "lost_events": 0,
            "start": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(EPOCH_S + 60 * minute)), "cells": cells}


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
    """`serve --http` on a port of its own."""

    def __init__(self, agg, *options, tls=None):
        self.agg, self.tls = agg, tls
        self.server = agg.serve("--http", "0", *options)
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


def keep_backtest(agg, since, until):
    """Stores the alerts of a backtest, as if they had fired live. `serve` must not be running."""
    alerts = agg.run("alerts", "--backtest", "--since", since, "--until", until, "--format", "json", text=False)
    with contextlib.closing(sqlite3.connect(agg.dir / "store.db")) as database, database:
        database.execute("INSERT INTO records VALUES ('alerts.1', 'firing/test/', ?)", [alerts.stdout])


@contextlib.contextmanager
def fleet_site(folder):
    """A server on fleet() that several tests share."""
    agg = Aggregator(folder / "data", lambda *argv: Process(argv, folder / "serve.log"))
    agg.load(fleet())
    keep_backtest(agg, **WINDOW)
    try:
        yield Site(agg)
    finally:
        status = agg.server.stop()
    assert status == 0 and "runtime error" not in agg.server.log(), agg.server.log()


@contextlib.contextmanager
def chromium(profile):
    from selenium import webdriver
    from selenium.webdriver.chrome.service import Service

    need_programs("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
                 "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
                 "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1400,1000",
                 f"--user-data-dir={profile}", *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    try:
        yield driver
    finally:
        driver.quit()


class Page:
    """The web page in a browser. Each action returns once the page is drawn again."""

    def __init__(self, driver, site):
        self.driver = driver
        self.url = site.url.replace("://", f"://anyone:{site.token}@")

    def drawings(self):
        return self.driver.execute_script("return performance.getEntriesByName('drawn').length")

    def open(self, parameters=()):
        self.driver.get(f"{self.url}?{urllib.parse.urlencode(parameters)}")
        wait_until(self.drawings, "the page")

    def reload(self):
        self.driver.refresh()
        wait_until(self.drawings, "the page")

    def after(self, action):
        before = self.drawings()
        action()
        wait_until(lambda: self.drawings() > before, "the page to be drawn again")

    def find(self, selector, text=None):
        found = self.driver.find_elements("css selector", selector)
        return next(each for each in found if text in (None, each.get_attribute("textContent")))

    def click(self, selector, text=None):
        self.after(self.find(selector, text).click)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
        return self.driver.execute_script(script, selector)

    def column(self, name):
        return self.texts(f'td[data-column="{name}"]')

    def parameters(self):
        return dict(urllib.parse.parse_qsl(self.driver.execute_script("return location.search.slice(1)")))
