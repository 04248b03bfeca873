"""The page says how old its data is, and keeps the reader's data and place when it cannot be renewed."""
import re
import signal
import time

import pytest

from delivery import SECOND, STORED, Client, request
from harness import free_port, wait_until
from web import Site, cell, summary

pytestmark = pytest.mark.plain


def load(agg, host, seconds_ago, count=1000):
    """Of a minute's quantum, so that the data is overdue only after three."""
    start = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds_ago))
    agg.load([{**summary(host, 0, [cell("vm", "MSR_WRITE", count, 900)]), "start": start}])


def state(page):
    return page.text("#status").split(",")[0]


def test_an_empty_store_says_so_and_its_page_starts_where_the_data_does(tab, agg):
    tab.use(Site(agg))
    tab.open({"view": "hosts"})
    assert tab.texts("#empty h2") == ["No data yet"] and tab.texts("#status") == ["no data"]
    tab.click(".tabs a", "Explore")
    load(agg, "early", 70)
    tab.refresh()
    assert tab.column("host") == ["early"] and re.fullmatch(r"live, data \d+ (s|min) old", tab.text("#status"))
    assert tab.run("const { min, max } = Chart.getChart(document.querySelector('canvas')).scales.x;"
                   "return max - min") < 600e3


def test_typing_an_open_menu_and_selected_text_stop_no_refresh_and_outlast_it(tab, agg):
    load(agg, "first", 70)
    tab.use(Site(agg))
    tab.open()
    tab.find("#filter").send_keys("half a na")
    load(agg, "second", 70)
    tab.refresh()
    assert len(tab.column("host")) == 2 and tab.run("return document.activeElement.value") == "half a na"
    tab.find("#columns summary").click()
    tab.run("getSelection().selectAllChildren(document.querySelector('td[data-column=host]'))")
    load(agg, "third", 70, count=5000)
    tab.refresh()
    assert tab.column("host")[0] == "third" and tab.run("return String(getSelection())") == "first"
    assert tab.texts("#columns[open]") and tab.find("#filter").get_attribute("value") == "half a na"


def test_agents_that_have_all_stopped_make_the_page_stale(tab, agg):
    load(agg, "hv", 690)
    tab.use(Site(agg))
    tab.open()
    assert re.fullmatch(r"stale, data 1\d min old", tab.text("#status")) and "no data after" in tab.text("#stale")
    tab.open({"since": "1h", "until": "5m"})
    assert state(tab) == "past" and tab.text("#stale") == ""


def test_a_server_that_hangs_makes_the_page_stale(tab, agg):
    load(agg, "hv", 60)
    site = Site(agg)
    tab.use(site)
    tab.open()
    site.server.child.send_signal(signal.SIGSTOP)
    try:
        tab.skip(40)
        assert state(tab) == "stale" and "has not answered" in tab.text("#stale") and tab.column("host") == ["hv"]
    finally:
        site.server.child.send_signal(signal.SIGCONT)
    wait_until(lambda: state(tab) == "live", "the page to recover")


def test_a_restart_of_the_server_keeps_the_data_and_the_place(tab, agg):
    load(agg, "hv", 60)
    port = ("--http", free_port())
    site = Site(agg, *port)
    tab.use(site)
    with tab.on_a_phone():
        tab.open()
        tab.run("scrollTo(0, 300)")
        shown = tab.texts("#view")
        site.server.stop()
        tab.refresh()
        assert state(tab) == "stale" and "does not answer" in tab.text("#stale")
        assert tab.texts("#view") == shown and tab.run("return scrollY") >= 300
        Site(agg, *port)
        tab.refresh()
        assert state(tab) == "live" and tab.text("#stale") == "" and tab.run("return scrollY") == 300


def test_a_copied_link_ends_where_the_senders_data_did(tab, agg):
    """The quantum that is under way starts before the present, and arrives after the link was copied."""
    load(agg, "hv", 100)
    tab.use(Site(agg))
    tab.open({"since": "15m"})
    link, shown = tab.link(), tab.texts("#report table")
    load(agg, "hv", 30)
    tab.refresh()
    assert tab.column("sample") == ["2,000"] and tab.link() != link
    tab.visit(link)
    assert tab.texts("#report table") == shown


def test_a_live_window_leaves_out_a_quantum_that_only_some_agents_have_delivered(tab, agg):
    def deliver(host, sequence):
        start_ns = (minute - 3 + sequence) * 60 * SECOND
        message = request(host, sequence=sequence, start_ns=start_ns, length_ns=60 * SECOND, measured_ns=60 * SECOND)
        assert client.ask(message).verdict == STORED

    tab.use(Site(agg))
    with Client(agg.local_endpoint) as client:
        minute = int(time.time()) // 60
        for host, sequence in (("early", 1), ("late", 1), ("early", 2)):
            deliver(host, sequence)
        tab.open({"since": "15m"})
        link, shown = tab.link(), tab.texts("#report table")
        assert tab.column("sample") == ["3", "3"]
        deliver("late", 2)
    tab.refresh()
    assert tab.column("sample") == ["6", "6"]
    tab.visit(link)
    assert tab.texts("#report table") == shown


def test_lossy_and_skewed_agents_come_first_and_skew_is_sorted_by_its_size(tab, agg):
    tab.use(Site(agg))
    with Client(agg.local_endpoint) as client:
        for host, skew_s, lost in (("a-fine", 0, 0), ("b-ahead", 90, 0), ("c-behind", -300, 0), ("d-lossy", 0, 5000)):
            message = request(host, lost_events=lost, length_ns=60 * SECOND, measured_ns=60 * SECOND,
                              start_ns=(int(time.time()) // 60 - 1) * 60 * SECOND)
            message.status.skew_ns = skew_s * SECOND
            assert client.ask(message).verdict == STORED
    tab.open({"view": "hosts"})
    assert tab.column("state") == ["lossy", "skewed", "skewed", "ok"] and len(tab.texts("tr.bad")) == 3
    assert tab.texts("#hosts .warn") == ["1 lossy, 2 skewed"]
    tab.click("#sort-state")
    assert tab.column("state") == ["ok", "skewed", "skewed", "lossy"]
    tab.click("#sort-skew_ns")
    assert tab.column("host")[:2] == ["c-behind", "b-ahead"]
