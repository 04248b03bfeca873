"""The web page, in headless Chromium."""
import csv
import re
import urllib.parse

import pytest
from selenium.webdriver import ActionChains, Keys

from browser import CRUMBS, LANES
from harness import wait_until
from web import ESCAPES, ESCAPES_SHOWN, MARKUP, WINDOW, Site, alerting_site, cell, fleet_site, summary

pytestmark = pytest.mark.plain


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with fleet_site(tmp_path_factory.mktemp("page")) as shared:
        yield shared


def test_three_clicks_lead_to_the_host_the_vm_and_the_reason(page):
    page.open(WINDOW)
    for culprit in ("hv3", "db-3", "EPT_MISCONFIG"):
        assert page.texts(LANES)[0] == culprit and len(page.texts("#heat .hot")) == 1
        page.click(LANES)
    assert page.parameters() == {**WINDOW, "host": "hv3", "vm": "db-3", "ev-name": "EPT_MISCONFIG"}
    assert page.column("sample") == ["6,000,000"]
    page.after(page.driver.back)
    assert page.column("ev_name") == ["EPT_MISCONFIG", "MSR_WRITE"]
    page.click("#crumbs a", "Fleet")
    assert page.parameters() == WINDOW


def test_zooming_in_on_an_incident_does_not_make_it_usual(page):
    page.open({**WINDOW, "since": "2026-01-01T00:45:00Z"})
    for culprit in ("hv3", "db-3", "EPT_MISCONFIG"):
        assert page.texts(LANES)[0] == culprit and len(page.texts("#heat .hot")) == 1
        page.click(LANES)
    assert page.texts("#heat .hot")[0] in ("×4.9", "×5.0", "×5.1")


def test_an_older_host_is_not_painted_as_slow_beside_a_newer_one(page):
    page.open({**WINDOW, "host": "hv1,hv5"})
    assert len(page.texts(LANES)) == 2 and page.texts("#heat .hot, #lead") == []


def test_a_host_whose_mix_of_exits_changed_is_not_slow(tab, agg):
    """Its plain mean is five times what it was."""
    agg.load(summary(f"h{h}", minute, [cell("v", "MSR_WRITE", 6000 if h == 0 and minute >= 10 else 600_000, 1000),
                                       cell("v", "EPT_MISCONFIG", 6000, 10_000)])
             for minute in range(20) for h in range(6))
    tab.use(Site(agg))
    tab.open(WINDOW)
    assert tab.texts("#heat .peaks span") == 6 * ["×1.0"] and tab.texts("#lead") == []


def test_idle_exits_take_no_share_until_they_are_asked_for(page):
    page.open({**WINDOW, "vm": "web-1"})
    assert "idle ones left out" in page.text("#coverage") and "HLT" not in page.column("ev_name")
    assert sum(float(share[:-1]) for share in page.column("percent_time")) == pytest.approx(100)
    page.click("#idle")
    assert page.column("ev_name")[0] == "HLT"


def test_the_filter_takes_a_class(page):
    page.open({**WINDOW, "vm": "web-1"})
    page.filter("class", "io")
    assert page.column("ev_name") == ["EPT_MISCONFIG"] and page.texts(CRUMBS) == ["Fleet", "web-1", "io"]


def test_a_view_does_not_show_a_filter_that_it_cannot_apply(page):
    page.open({**WINDOW, "view": "hosts", "label": "kernel=*25", "vm": "db-3", "class": "io"})
    assert page.texts(CRUMBS) == ["Fleet", "kernel=*25"] and page.column("host") == ["hv0", "hv2", "hv4"]
    assert page.texts("#ignored") == ["(not applied here: VM db-3; class io)"]
    assert page.texts(".where option") == ["group", "host label", "host"] and page.texts("#custom, #moves") == []
    page.click(".tabs a", "Alerts")
    assert page.texts(CRUMBS) == ["Fleet", "kernel=*25", "db-3"] and "class io" in page.text("#ignored")


def test_the_arrows_keep_the_length_of_the_window(page):
    page.open({"since": "2h"})
    assert page.find("#moves a", "›").get_attribute("href") is None
    page.click("#moves a", "‹")
    page.click("#moves a", "‹")
    assert "until" in page.parameters()
    for _ in range(2):
        page.click("#moves a", "›")
    since, until = (page.run("return Date.parse(arguments[0])", each.get_attribute("value"))
                    for each in page.driver.find_elements("css selector", "#custom input"))
    assert until - since == pytest.approx(7200e3, abs=60e3)
    page.open({"since": "3h", "until": "30m"})
    page.click("#moves a", "›")
    assert page.parameters() == {"since": "150m"}


def test_a_reversed_window_keeps_the_control_that_mends_it(page):
    page.open({"since": WINDOW["until"], "until": WINDOW["since"]})
    assert "ends before it starts" in page.text(".failure")
    page.find("#custom summary").click()
    page.find("#custom button").click()
    end = page.find("#custom input[aria-label=To]")
    assert end.get_attribute("validationMessage") == "The end must be after the start."
    page.run("arguments[0].value = '2026-01-03T00:00'", end)
    page.click("#custom button")
    assert page.texts(".failure") == []


def test_a_refresh_keeps_the_readers_place(page):
    place = ("return [scrollY, document.querySelector('#report .scroll').scrollLeft,"
             "document.activeElement.textContent]")
    with page.on_a_phone():
        page.open(WINDOW)
        page.find("#sort-host").send_keys(Keys.TAB * 9)
        page.run("document.querySelector('#report .scroll').scrollLeft = 120")
        before = page.run(place)
        assert before[0] > 0 and before[1] == 120 and before[2].startswith("hv")
        page.refresh(301)
        assert page.run(place) == before


def test_copy_link_fixes_the_window_and_shows_the_link_where_there_is_no_clipboard(page, site):
    origin = site.url.rstrip("/")
    page.driver.execute_cdp_cmd("Browser.grantPermissions", {
        "origin": origin, "permissions": ["clipboardReadWrite", "clipboardSanitizedWrite"]})
    page.open({"since": "9000d", "vm": re.sub(r"[][*\\]", r"\\\g<0>", ESCAPES), "sort": "p99_t:asc"})
    table = page.texts("#report table, #crumbs")
    page.find("#copy").click()
    wait_until(lambda: page.texts("#copy") == ["Copied"], "the link to be copied")
    link = page.driver.execute_async_script("navigator.clipboard.readText().then(arguments[0])")
    assert link.startswith(f"{site.url}?") and site.token not in link
    page.visit(link)
    assert page.texts("#report table, #crumbs") == table and len(page.column("ev_name")) == 2
    assert page.parameters()["since"].endswith("Z") and page.parameters()["until"].endswith("Z")

    page.driver.execute_script("delete Navigator.prototype.clipboard")
    page.find("#copy").click()
    assert page.find("input#copy").get_attribute("value") == link


def test_a_custom_window_is_in_the_zone_of_the_browser(page):
    with page.in_zone("Asia/Kolkata"):
        page.open({**WINDOW, "vm": "db-3"})
        page.find("#bar summary", "Custom").click()
        start = page.find("#bar details input")
        assert start.get_attribute("value") == "2026-01-01T05:30"
        page.driver.execute_script("arguments[0].value = '2026-01-01T06:10'", start)
        page.click("#bar details button")
        assert page.parameters() == {**WINDOW, "vm": "db-3", "since": "2026-01-01T00:40:00Z"}
        assert page.column("sample")[1] == "4,060,000"
        assert page.texts("#coverage span")[0].startswith("2026-01-01 06:10 to 06:30")


def test_csv_saves_the_whole_table_in_its_order(page, tmp_path):
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.open({**WINDOW, "label": "kernel=*25", "sort": "sample", "fields": "sample", "limit": 1})
    assert page.column("host") == ["hv4"]
    page.find("#report a", "CSV").click()
    saved = tmp_path / "kvmstat.csv"
    wait_until(lambda: saved.exists() and saved.stat().st_size, "the download")
    assert list(csv.reader(saved.read_text("utf-8-sig").splitlines())) == [
        ["host", "sample"], ["hv4", "36480000"], ["hv2", "36240000"], ["hv0", "36000000"]]


def test_the_charts_hold_the_figures_of_the_report(page, site):
    page.open({**WINDOW, "host": "hv3"})
    rows = site.api("report", {**WINDOW, "host": "hv3", "group-by": "quantum", "time-quantum": "1m"})["rows"]
    script = "return Chart.getChart(document.querySelector(arguments[0])).data.datasets.at(-1).data.map((p) => p.y)"
    for field in ("mean_t", "p99_t"):
        assert page.driver.execute_script(script, f"#{field} canvas")[:-1] == [row[field] for row in rows]
    roots = page.driver.execute_script(script, "#histogram canvas")
    assert sum(root ** 2 for root in roots) == pytest.approx(100)


def test_the_axis_of_the_distribution_ends_at_all_exits(page):
    page.open({**WINDOW, "vm": "db-3", "ev-name": "HLT"})
    labels = page.run("return Chart.getChart(document.querySelector('#histogram canvas')).scales.y.ticks"
                      ".map(({ label }) => label)")
    assert labels == [0, "16%", "64%"]


def test_sorting_drilling_and_columns_outlast_a_reload(page):
    page.open(WINDOW)
    page.click("#sort-sample")
    assert page.column("host") == [f"hv{h}" for h in range(5, -1, -1)]
    page.click("#sort-sample")
    page.reload()
    assert page.column("host") == [f"hv{h}" for h in range(6)]

    page.click("#report tbody tr:nth-child(4) td:last-child")
    page.find("#columns summary").click()
    assert "vcpu_ns" not in page.texts("#columns label")
    page.find("#columns label", "P50").click()
    page.click("#columns button")
    page.click("#sort-vm")
    page.click("#sort-vm")
    before = page.texts("#report table, #crumbs")
    page.reload()
    assert page.texts("#report table, #crumbs") == before
    assert page.column("vm") == ["web-3", "db-3"] and len(page.column("p50_t")) == 2
    page.click("#report .switcher a", "kernel")
    page.click("#report tbody a")
    assert page.parameters()["label"] == "kernel=6.1.0-26"


@pytest.mark.parametrize("name, shown", [(MARKUP, MARKUP), (ESCAPES, ESCAPES_SHOWN)], ids=["markup", "escapes"])
def test_a_name_is_plain_text_everywhere(page, name, shown):
    page.open({**WINDOW, "host": "hv0"})
    assert shown in page.column("vm") and shown in page.texts(LANES)
    canvas = page.find("#heat canvas")
    lane_y = (page.texts(LANES).index(shown) - 0.5) * canvas.size["height"] / 2
    ActionChains(page.driver).move_to_element_with_offset(canvas, 0, lane_y).perform()
    assert page.texts("#tip b") == [shown]
    page.after(ActionChains(page.driver).click().perform)
    page.reload()
    assert shown in page.texts("#crumbs a") and page.driver.title.startswith(shown)
    assert sorted(page.column("sample")) == ["12,000,000", "6,000,000"]
    page.open({**WINDOW, "event": name})
    assert shown in page.texts(".failure")[0]
    assert page.texts("main img, #crumbs img") == []


def test_a_name_is_plain_text_in_an_alert_and_in_the_list_of_hosts(page, agg):
    site, _ = alerting_site(agg, vm=MARKUP + ESCAPES)
    page.use(site)
    page.open({"view": "hosts", "since": "6h"})
    assert page.column("labels") == 3 * [f"rack={MARKUP}"]
    page.click(".tabs a", "Alerts")
    assert MARKUP + ESCAPES_SHOWN in page.texts(".alert a")[0]
    page.click(".alert a")
    assert page.column("sample") == ["24,000,000"] and page.texts("main img") == []


def test_the_policy_lets_nothing_in_from_elsewhere(page, site):
    policy = site.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    page.open(WINDOW)
    loaded = page.driver.execute_script("return performance.getEntriesByType('resource').map((r) => r.name)")
    assert {urllib.parse.urlsplit(url).port for url in loaded} == {site.port}


def test_old_data_is_pointed_to(page):
    page.open()
    assert "2026-01-01" in page.texts("#empty")[0]
    page.click("#empty a", "Go to the latest data")
    assert page.parameters() == WINDOW and len(page.column("host")) == 6
    page.find("#filter").send_keys("nothing*")
    page.after(lambda: page.find("#filter").send_keys("\n"))
    page.click("#empty a", "Clear the selection")
    assert page.parameters() == WINDOW
    page.open({**WINDOW, "no-idle": "yes", "event": "mmio"})
    page.click("#empty a", "Clear the selection")
    assert page.parameters() == WINDOW


def test_a_window_that_is_mostly_empty_can_be_fitted_to_the_data(page):
    page.open({"since": "2025-12-31T00:00:00Z", "until": "2026-01-02T00:00:00Z"})
    page.click("#coverage a")
    assert page.parameters() == WINDOW


@pytest.mark.parametrize("parameters, complaint", [
    ({"since": "soon"}, "'soon' is not a time"), ({"until": "99999d"}, "ends before it starts"),
    ({**WINDOW, "view": "diff", "compare": "class"}, "cannot be compared")])
def test_a_wrong_url_is_explained_and_leaves_a_way_out(page, parameters, complaint):
    page.open(parameters)
    assert complaint in page.text(".failure") and "--" not in page.text(".failure") and page.texts("#custom")
    page.click("#bar a", "15m")
    assert page.texts(".failure") == []


def test_dragging_across_a_chart_zooms(page):
    page.open(WINDOW)
    drag = ActionChains(page.driver).click_and_hold(page.find("#mean_t canvas")).move_by_offset(80, 0).release()
    page.after(drag.perform)
    assert "2026-01-01T00:20" < page.parameters()["since"] < page.parameters()["until"] < "2026-01-01T00:50"


def test_the_hosts_are_listed_and_lead_to_their_vms(page):
    page.open({**WINDOW, "view": "hosts", "limit": "all"})
    page.click("#sort-host")
    page.click("#sort-host")
    page.click("#hosts tbody a")
    assert sorted(page.column("vm")) == ["db-5", "web-5"]


def test_the_theme_follows_the_system_until_it_is_switched(page):
    def is_dark():
        colour = page.driver.execute_script("return getComputedStyle(document.body).backgroundColor")
        return int(colour[4:].split(",")[0]) < 128

    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        page.open(WINDOW)
        assert is_dark() == (scheme == "dark")
    page.click("#theme")
    page.reload()
    assert is_dark()
    page.click("#theme")
    assert not is_dark()


def test_in_a_large_mixed_fleet_the_slow_hosts_are_on_top(page, agg):
    """A third of the hosts are of a slower generation. One other turns slow, and one was slow all along."""
    def latency(h, minute):
        return 9000 if h == 70 else 1800 if h == 41 and minute >= 8 else 2500 if h % 3 == 0 else 1000

    agg.load(summary(f"hv{h}", minute, [cell("vm", "MSR_WRITE", 10 ** 6, latency(h, minute))])
             for minute in range(12) for h in range(150))
    page.use(Site(agg))
    page.open({**WINDOW, "until": "2026-01-01T00:12:00Z"})
    hot = page.texts(LANES)[:len(page.texts("#heat .hot"))]
    assert hot == ["hv41"] and page.column("host")[0] == "hv70"
    assert "136 more hosts" in page.texts("#heat .names") and len(page.column("host")) == 50
    page.click("#more")
    assert len(page.column("host")) == 150
