"""The web page, in headless Chromium."""
import csv
import http.server
import re
import threading
import time
import urllib.parse

import pytest
from selenium.webdriver import ActionChains

from alerting import Webhook
from harness import wait_until
from web import ESCAPES, ESCAPES_SHOWN, MARKUP, WINDOW, Page, Site, alerting_site, cell, chromium, fleet_site, summary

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


class Proxy(http.server.BaseHTTPRequestHandler):
    """Serves its server's `site` under /kvmstat/."""

    def do_GET(self):
        inside = self.path.startswith("/kvmstat/")
        answer = self.server.site.get(self.path.removeprefix("/kvmstat") if inside else "/nothing")
        self.send_response(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_an_alert_is_marked_and_its_links_lead_to_the_culprit_through_a_proxy(page, agg, proxy):
    public_url = f"http://127.0.0.1:{proxy.server_port}/kvmstat"
    culprit = ["Fleet", "prod", "hv1", "db-1", "EPT_MISCONFIG"]
    with Webhook() as hook:
        proxy.site, alert = alerting_site(agg, "--http-url", public_url, "--webhook", hook.url)
        link = hook.wait_for("firing")["url"]
    assert link.startswith(f"{public_url}/?")
    page.visit(f"{public_url}/")
    ActionChains(page.driver).move_to_element_with_offset(page.find("#mean_t canvas"), 170, 0).perform()
    assert page.texts("#tip div")[-1] == f"Alert: {alert['summary']}"
    page.click(".alert.firing a", alert["summary"])
    assert page.texts("#crumbs a:not(.drop)") == culprit

    page.visit(link)
    assert page.texts("#crumbs a:not(.drop)") == culprit and page.column("ev_name") == ["EPT_MISCONFIG"]
    page.click(".tabs a", "Alerts")
    assert page.texts(".alert p, .alert code") == [alert["description"], alert["command"]]
    page.click(".tabs a", "Diff")
    assert page.column("change") == ["+400.0%"]
    page.visit(f"{public_url}/?view=alerts&host=hv2&event=vmexit&label=rack=*")
    assert page.texts("#empty h2") == ["No alerts"]


def test_an_alert_that_is_wider_than_a_vm_leads_to_what_its_rule_selects(page, agg):
    rule = "vm = db-*\nvm = x\nev-name = EPT_*\nlatency = off\nlimit = mean_t > 5us\n[alert default]\nlatency = off"
    site, _ = alerting_site(agg, rule=rule)
    page = Page(page.driver, site)
    page.open({"view": "alerts", "no-idle": "yes"})
    page.click(".alert a")
    assert page.texts("#crumbs a:not(.drop)") == ["Fleet", "prod", "hv1", "db-*, x", "EPT_*"]
    assert page.column("vm") == ["db-1"] and "no-idle" not in page.parameters()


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
    assert page.texts("#report table, #crumbs") == table and len(page.column("ev_name")) == 3
    assert page.parameters()["since"].endswith("Z") and page.parameters()["until"].endswith("Z")

    page.driver.execute_script("delete Navigator.prototype.clipboard")
    page.find("#copy").click()
    assert page.find("#link").get_attribute("value") == link


def test_a_custom_window_is_in_the_zone_of_the_browser(page):
    page.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    try:
        page.open({**WINDOW, "vm": "db-3"})
        page.find("#bar summary", "Custom").click()
        start = page.find("#bar details input")
        assert start.get_attribute("value") == "2026-01-01T05:30"
        page.driver.execute_script("arguments[0].value = '2026-01-01T06:10'", start)
        page.click("#bar details button")
        assert page.parameters() == {**WINDOW, "vm": "db-3", "since": "2026-01-01T00:40:00Z"}
        assert page.column("sample")[0] == "4,060,000"
        assert page.texts("#coverage span")[0].startswith("2026-01-01 06:10 to 06:30")
    finally:
        page.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})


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
    site, _ = alerting_site(agg, vm=MARKUP + ESCAPES)
    page = Page(page.driver, site)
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


@pytest.mark.parametrize("parameters, complaint", [
    ({"since": "soon"}, "'soon' is not a time"), ({"until": "99999d"}, "ends before it starts"),
    ({**WINDOW, "view": "diff", "compare": "class"}, "cannot be compared")])
def test_a_wrong_url_is_explained_and_leaves_a_way_out(page, parameters, complaint):
    page.open(parameters)
    assert complaint in page.texts(".failure")[0]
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


@pytest.mark.parametrize("key, selection, b", [
    ("label:kernel", {"label": "kernel=6.1.0-25"}, "6.1.0-25"), ("label:kernel", {"label": "rack!=r1"}, "6.1.0-26"),
    ("host", {"host": "hv2"}, "hv2"), ("host", {"host": "hv*"}, "hv5")])
def test_a_diff_by_key_starts_from_the_selected_value(page, key, selection, b):
    page.open({**WINDOW, "view": "diff", "compare": key, **selection})
    assert page.texts(".sides") == [f"A is all the others. B is {b}."] and page.texts("#verdict b")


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

    agg.load(summary(f"hv{h}", minute, [cell("vm", "MSR_WRITE", 1000, latency(h, minute))])
             for minute in range(12) for h in range(150))
    page = Page(page.driver, Site(agg))
    page.open({**WINDOW, "until": "2026-01-01T00:12:00Z"})
    assert page.texts(LANES)[:2] == ["hv70", "hv41"] and len(page.texts("#heat .hot")) == 2
    assert "136 more hosts" in page.texts("#heat .names") and len(page.column("host")) == 50
    page.click("#more")
    assert len(page.column("host")) == 150
