"""The web page, in headless Chromium."""
import time
import urllib.parse

import pytest
from selenium.webdriver import ActionChains

from harness import wait_until
from web import (ESCAPES, ESCAPES_SHOWN, MARKUP, WINDOW, Page, Site, cell, chromium, fleet_site,
                 keep_backtest, summary)

pytestmark = pytest.mark.plain
LANES = "#heat .names a"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with fleet_site(tmp_path_factory.mktemp("page")) as shared:
        yield shared


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def page(driver, site):
    """Fails the test on any error in a script, and on anything that the security policy had to block."""
    yield Page(driver, site)
    driver.get("about:blank")
    assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []


def test_three_clicks_lead_to_the_host_the_vm_and_the_reason(page):
    page.open(WINDOW)
    for culprit in ("hv3", "db-3", "EPT_MISCONFIG"):
        assert page.texts(LANES)[0] == culprit and len(page.texts("#heat .hot")) == 1
        page.click(LANES)
    assert page.parameters() == {**WINDOW, "host": "hv3", "vm": "db-3", "ev-name": "EPT_MISCONFIG"}
    assert page.column("sample") == ["6,000,000"]
    page.after(page.driver.back)
    assert page.column("ev_name") == ["MSR_WRITE", "EPT_MISCONFIG", "HLT"]
    page.click("#crumbs a", "Fleet")
    assert page.parameters() == WINDOW


def test_an_alert_is_marked_and_its_links_lead_to_the_culprit(page, site):
    alert, = site.api("alerts")["alerts"]
    culprit = ["Fleet", "prod", "hv3", "db-3", "EPT_MISCONFIG"]
    page.open(WINDOW)
    ActionChains(page.driver).move_to_element_with_offset(page.find("#mean_t canvas"), 130, 0).perform()
    assert page.texts("#tip div")[-1] == f"Alert: {alert['summary']}"
    page.click(".alert.firing a", alert["summary"])
    assert page.texts("#crumbs a:not(.drop)") == culprit

    page.open(urllib.parse.parse_qsl(alert["query"]))
    assert page.texts("#crumbs a:not(.drop)") == culprit and page.column("ev_name") == ["EPT_MISCONFIG"]
    page.click(".tabs a", "Alerts")
    assert page.texts(".alert p, .alert code") == [alert["description"], alert["command"]]
    page.click(".tabs a", "Diff")
    assert page.column("change") == ["+400.0%"]
    page.open({**WINDOW, "view": "alerts", "host": "hv2", "event": "vmexit", "label": "kernel=*"})
    assert page.texts("#empty h2") == ["No alerts"]


def test_the_charts_hold_the_figures_of_the_report(page, site):
    page.open({**WINDOW, "host": "hv3"})
    rows = site.api("report", {**WINDOW, "host": "hv3", "group-by": "quantum", "time-quantum": "1m"})["rows"]
    script = "return Chart.getChart(document.querySelector(arguments[0])).data.datasets.at(-1).data.map((p) => p.y)"
    for field in ("mean_t", "p99_t"):
        assert page.driver.execute_script(script, f"#{field} canvas")[:-1] == [row[field] for row in rows]
    roots = page.driver.execute_script(script, "#histogram canvas")
    assert sum(root ** 2 for root in roots) == pytest.approx(100)


def test_sorting_drilling_and_columns_outlast_a_reload(page):
    page.open(WINDOW)
    page.click("#sort-sample")
    assert page.column("host") == [f"hv{h}" for h in range(5, -1, -1)]
    page.click("#sort-sample")
    page.reload()
    assert page.column("host") == [f"hv{h}" for h in range(6)]

    page.click("#report tbody tr:nth-child(4) td:last-child")
    page.find("#columns summary").click()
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
    assert page.column("sample") == ["12,000,000", "6,000,000", "3,000,000"]
    page.open({**WINDOW, "event": name})
    assert shown in page.texts(".failure")[0]
    assert page.texts("main img, #crumbs img") == []


def test_a_name_is_plain_text_in_an_alert_and_in_the_list_of_hosts(page, agg):
    def cells(minute):
        return [cell(MARKUP + ESCAPES, "MSR_WRITE", 900_000, 5000 if minute >= 40 else 1000),
                cell("other", "MSR_WRITE", 900_000, 1000)]

    agg.load(summary("hv0", minute, cells(minute), rack=MARKUP) for minute in range(60))
    keep_backtest(agg, **WINDOW)
    page = Page(page.driver, Site(agg))
    page.open({**WINDOW, "view": "hosts"})
    assert page.column("labels") == [f"rack={MARKUP}"]
    page.click(".tabs a", "Alerts")
    assert MARKUP + ESCAPES_SHOWN in page.texts(".alert a")[0]
    page.click(".alert a")
    assert page.column("sample") == ["54,000,000"] and page.texts("main img") == []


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


def test_a_window_that_is_mostly_empty_can_be_fitted_to_the_data(page):
    page.open({"since": "2025-12-31T00:00:00Z", "until": "2026-01-02T00:00:00Z"})
    page.click("#coverage a")
    assert page.parameters() == WINDOW


def test_a_live_page_starts_where_the_data_does_and_refreshes_itself(page, agg):
    def load(host, seconds_ago):
        start = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - seconds_ago))
        agg.load([{**summary(host, 0, [cell("vm", "MSR_WRITE", 1000, 900)]), "start": start, "length_ns": 10 ** 9}])

    site = Site(agg)
    page = Page(page.driver, site)
    page.open()
    assert page.texts("#empty h2") == ["No data yet"]
    load("early", 30)
    load("late", 20)
    page.driver.execute_script("document.dispatchEvent(new Event('visibilitychange'))")
    wait_until(lambda: sorted(page.column("host")) == ["early", "late"], "a refresh")
    assert page.driver.execute_script("const { min, max } = Chart.getChart(document.querySelector('canvas')).scales.x;"
                                      "return max - min") < 600e3
    site.server.stop()
    page.driver.execute_script("document.dispatchEvent(new Event('visibilitychange'))")
    wait_until(lambda: "does not answer" in "".join(page.texts(".failure")), "the page to miss its server")


def test_a_wrong_url_is_explained_and_leaves_a_way_out(page):
    page.open({"since": "soon"})
    assert "'soon' is no time" in page.texts(".failure")[0]
    page.click("#bar a", "15m")
    assert page.texts(".failure") == []


def test_dragging_across_a_chart_zooms(page):
    page.open(WINDOW)
    drag = ActionChains(page.driver).click_and_hold(page.find("#mean_t canvas")).move_by_offset(80, 0).release()
    page.after(drag.perform)
    assert "2026-01-01T00:20" < page.parameters()["since"] < page.parameters()["until"] < "2026-01-01T00:50"


def test_a_diff_by_time_and_by_host(page):
    page.open({**WINDOW, "view": "diff", "vm": "db-3", "at": "2026-01-01T00:40:00Z"})
    assert page.texts("tr.bad td:first-child") == ["EPT_MISCONFIG"]
    assert page.column("change") == ["+400.0%", "0.0%"] and page.texts("#verdict .bad") == ["+198.5%"]
    page.open({**WINDOW, "view": "diff", "compare": "host", "a": "hv4", "b": "hv1"})
    assert page.texts("#verdict .good") == ["-23.1%"]


def test_the_hosts_are_listed_and_lead_to_their_vms(page):
    page.open({**WINDOW, "view": "hosts"})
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

    agg.load(summary(f"hv{h}", minute, [cell("vm", "MSR_WRITE", 1000, latency(h, minute))])
             for minute in range(12) for h in range(150))
    page = Page(page.driver, Site(agg))
    page.open({**WINDOW, "until": "2026-01-01T00:12:00Z"})
    assert page.texts(LANES)[:2] == ["hv70", "hv41"] and len(page.texts("#heat .hot")) == 2
    assert "136 more hosts" in page.texts("#heat .names") and len(page.column("host")) == 50
    page.click("#more")
    assert len(page.column("host")) == 150
