"""From "prod is slow" to the cause, and what the page shows on the way."""
import pytest
from selenium.webdriver import ActionChains

import cloud
from browser import CRUMBS, LANES
from cloud import WINDOW
from harness import wait_until
from web import fleet_site

pytestmark = pytest.mark.plain


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cloud")
    with fleet_site(folder, cloud.summaries(), *cloud.without_alerts(folder)) as shared:
        yield shared


@pytest.mark.parametrize("group", cloud.TROUBLES, ids=["five hours old", "five minutes old"])
def test_the_vm_the_cause_and_the_remedy_show_without_an_alert(page, group):
    cloud.follow_to_the_cause(page, group)


def test_a_trouble_of_five_hours_ago_shows_in_a_window_that_reaches_it(page):
    """Of the six hours, only the last 20 minutes are bad."""
    end_s = cloud.END_S - 60 * 280
    page.open({"since": f"@{end_s - 6 * 3600}", "until": f"@{end_s}"})
    assert page.texts("#lead .what a")[0] == "db-old-1 on old-1" and "backup-agent" in page.text("#lead .what")
    episode, = page.texts("#causes .headline a")
    assert episode.startswith("db-old-1 of shop on old-1 lost 38%") and "--" not in page.text("#causes .headline")
    page.click("#causes .headline a")
    assert page.parameters()["vm"] == "db-old-1@id-db-old-1" and "cpuset" in page.text("#lead .remedy")


def test_the_findings_are_those_of_explain(page, site):
    page.open({**WINDOW, "findings": "more"})
    said = site.api("explain", WINDOW)
    assert page.texts("#causes .remedy") == [finding["remedy"] for finding in said["findings"]] != []
    assert page.texts("#causes code") == [finding["command"] for finding in said["findings"]]
    assert page.text("#causes .headline").startswith(said["headline"][0])
    page.click("#causes .what a")
    assert page.parameters()["vm"] == "db-old-1@id-db-old-1"


def test_findings_that_are_slow_hold_up_nothing_else(page):
    page.open(WINDOW)
    page.run("const real = fetch, held = new Promise((resolve) => (window.release = resolve));"
             "window.fetch = async (url, options) => (url.includes('/explain?') && await held, real(url, options))")
    page.find(LANES).click()
    wait_until(lambda: page.texts(LANES)[0] == "db-old-1", "the heat map")
    assert page.column("vm") and page.chart("overhead") and page.texts("#lead-body") == ["Looking for causes…"]
    page.after(lambda: page.run("release()"))
    assert "backup-agent" in page.text("#lead .what")


def test_overhead_parts_and_wakeups_are_the_first_charts(page, site):
    page.open(WINDOW)
    assert page.texts("#first-charts h2") == ["Overhead", "Exit time in each second", "Wake-up delay"]
    rows = site.api("report", {**WINDOW, "group-by": "quantum", "time-quantum": "1m", "fields": "percent_overhead"})
    assert page.chart("overhead") == {"overhead": [row["percent_overhead"] for row in rows["rows"]]}
    assert page.chart("wakeup")["mean"] == 60 * [20_000]
    page.open({**WINDOW, "vm": "db-old-1"})
    last_ms = {part: values[-1] / 1e6 for part, values in page.chart("parts").items()}
    assert last_ms == pytest.approx({"kernel": 37, "VMM": 0, "waiting": 303, "throttled": 0, "asleep": 0}, abs=0.1)


def test_a_slow_host_lists_its_slow_vm_first_and_its_slowest_exits(page):
    page.open({**WINDOW, "host": "old-1"})
    assert page.column("vm") == ["db-old-1", "web-old-1", "spare-old-1"]
    assert page.column("time", "#slow") == ["70 ms", "60 ms", "50 ms", "40 ms", "30 ms"]
    assert set(page.column("holder", "#slow")) == {"backup-agent"}
    page.click("#slow header a", "Show more")
    assert len(page.column("time", "#slow")) == 7
    page.click("#report .switcher a", "Waited for")
    assert page.column("wait")[0] == "backup-agent" and page.texts("#columns") == []


def test_tenants_are_grouped_and_lead_to_their_vms_by_the_names_that_they_gave(page):
    page.open(WINDOW)
    page.click("#report .switcher a", "VM project")
    assert page.column("vm_label:project") == ["shop", "blog"]
    page.click("#report tbody a")
    assert page.texts(CRUMBS) == ["Fleet", "project=shop"] and len(page.texts(LANES)) == 7
    page.click(LANES, "checkout (instance-0000a3f1)")
    assert page.texts("#about a") == ["checkout", "shop"] and "on new-0, then new-1" in page.text("#about")


def test_a_move_and_a_new_kernel_are_marked(page):
    page.open({**WINDOW, "host": "new-1"})
    kernel = "new-1: kernel changed from 6.9.12 to 6.12.9"
    move = "checkout (instance-0000a3f1): moved from new-0 to new-1"
    assert [text.split(", ", 1)[1] for text in page.texts("#changes span")] == [kernel, move]
    canvas = page.find("#overhead canvas")
    for minutes_ago, text in ((40, kernel), (20, move)):
        x = page.run("return Chart.getChart(arguments[0]).scales.x.getPixelForValue(arguments[1])",
                     canvas, 1000 * (cloud.END_S - 60 * minutes_ago))
        ActionChains(page.driver).move_to_element_with_offset(canvas, int(x - canvas.size["width"] / 2), 0).perform()
        assert page.texts("#tip div")[-1] == text
