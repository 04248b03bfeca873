"""The page on real agents, on ClickHouse, by a link through Alertmanager, and in Firefox."""
import tarfile

import pytest

import cloud
import lab
from alerting import Alertmanager
from browser import CRUMBS, LANES, Page
from firefox import firefox
from harness import wait_until
from web import Site, alerting_site

pytestmark = [pytest.mark.plain, pytest.mark.long]

# The agent and the aggregator have CPU 0. The guests have CPU 1, where a process then joins them.
HOGGED = r"""
taskset -pc 0 $$ >/dev/null
kvmstat-agg serve --data-dir data >agg.log 2>&1 &
aggregator=$!
await grep -q ready agg.log
mkdir state
kvmstat-agent run --aggregator "ipc://$PWD/data/agents.sock" --host hv1 --host-group prod --state-dir state \
    --time-quantum 1s >agent.log 2>&1 &
agent=$!
await grep -q ready agent.log
cp /bin/dash /tmp/hog
cp "$shared/bin/storm" /tmp/storm
taskset -c 1 /tmp/storm -name guest=web-7,debug-threads=on -k compute >/dev/null &
vm=$!
sleep 4
taskset -c 1 /tmp/hog -c 'while :; do :; done' &
hog=$!
sleep 12
kill $agent; wait $agent
kill -9 $vm $hog
kill $aggregator; wait $aggregator
rm -f data/agents.sock
tar cf data.tar data
"""


@pytest.mark.lab
def test_on_a_real_agent(tab, agg, tmp_path):
    (tmp_path / "lab").mkdir()
    with tarfile.open(lab.boot(tmp_path / "lab", HOGGED).dir / "data.tar") as stored:
        stored.extractall(agg.dir.parent)
    tab.use(Site(agg))
    tab.open({"host-group": "prod"})
    assert tab.texts("#findings .what a")[0] == "web-7 on hv1" and "hog" in tab.texts("#findings .what b")[0]
    assert max(tab.chart("overhead")["overhead"]) > 30 and max(tab.chart("parts")["waiting"]) > 0.3e9
    tab.click("#findings .what a")
    assert "hog" in tab.column("holder", "#slow") and tab.texts(".failure") == []


def test_on_clickhouse(tab, new_store, tmp_path):
    store = new_store()
    store.load(cloud.summaries())
    tab.use(Site(store, *cloud.without_alerts(tmp_path)))
    for group in cloud.TROUBLES:
        cloud.follow_to_the_cause(tab, group)
    tab.open({**cloud.WINDOW, "host": "new-1"})
    assert len(tab.texts("#changes span")) == 2 and "VM project" in tab.texts("#report .switcher a")
    for view, selector in (("Diff", "#verdict"), ("Hosts", "#hosts"), ("Alerts", "#empty")):
        tab.click(".tabs a", view)
        assert tab.texts(selector) and tab.texts(".failure") == []


def test_by_a_link_that_came_through_alertmanager(tab, agg, spawn, tmp_path):
    manager = Alertmanager(spawn, tmp_path)
    site, alert = alerting_site(agg, "--alertmanager", manager.url)
    link = wait_until(manager.firing, "the alert in Alertmanager")[0]["generatorURL"]
    tab.use(site)
    tab.visit(link.replace(site.url, tab.url))
    assert tab.texts(CRUMBS) == ["Fleet", "prod", "hv1", "db-1", "EPT_MISCONFIG"]
    assert tab.texts(".alert .description") == [alert["description"]]
    assert tab.texts("#lead h2") == ["Why this alert fired"] and tab.texts("#lead .remedy")


def test_in_firefox(agg, spawn, tmp_path):
    agg.load(cloud.summaries())
    with firefox(spawn, tmp_path / "profile") as driver:
        page = Page(driver, Site(agg, *cloud.without_alerts(tmp_path)))
        for group in cloud.TROUBLES:
            cloud.follow_to_the_cause(page, group)
        assert page.run("return document.querySelector('#parts canvas').width") > 200
        page.run("scrollTo(0, 100); document.querySelector(arguments[0]).focus({ preventScroll: true })", LANES)
        page.refresh(301)
        assert page.run("return [scrollY, document.activeElement.textContent]") == [100, page.texts(LANES)[0]]
        for view, selector in (("Diff", "#verdict"), ("Hosts", "#hosts"), ("Alerts", "#empty")):
            page.click(".tabs a", view)
            assert page.texts(selector) and page.texts(".failure") == []
