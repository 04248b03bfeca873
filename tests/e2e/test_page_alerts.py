"""Alerts on the page, and where their links lead."""
import urllib.parse

import pytest
from selenium.webdriver import ActionChains

from browser import CRUMBS
from delivery import STORED, Client, request
from harness import wait_until
from web import Site, alerting_site

pytestmark = pytest.mark.plain


def test_an_alert_is_marked_told_in_full_and_explained(tab, agg):
    site, alert = alerting_site(agg)
    tab.use(site)
    tab.open()
    ActionChains(tab.driver).move_to_element_with_offset(tab.find("#mean_t canvas"), 120, 0).perform()
    assert tab.texts("#tip div")[-1] == f"Alert: {alert['summary']}"
    tab.click(".alert.firing a", alert["summary"])
    assert tab.texts(CRUMBS) == ["Fleet", "prod", "hv1", "db-1", "EPT_MISCONFIG"]
    assert tab.texts("#lead h2") == ["Why this alert fired"] and "db-1 on hv1" in tab.text("#lead .headline")
    tab.click(".tabs a", "Diff")
    assert tab.column("change") == ["+400.0%"]

    with tab.in_zone("UTC"):
        tab.open({"view": "alerts"})
    assert tab.texts(".alert .description, .alert code") == [alert["description"], alert["command"]]
    onset = alert["onset"][:16].replace("T", " ")
    assert tab.texts(".alert .facts span") == ["kind latency", "rule slow", f"onset {onset}", f"id {alert['id']}"]
    assert tab.texts(".alert .state") == [f"firing · {alert['severity']}"] and tab.text(".alert .when").endswith("UTC")
    tab.open({"view": "alerts", "label": "rack=elsewhere"})
    assert tab.texts("#empty h2") == ["No alerts"]
    tab.open({"alert": "gone", "host": "hv1"})
    assert "No alert with the id gone" in tab.text("#alerts") and tab.column("vm")


def test_an_alert_that_is_wider_than_a_vm_is_explained_too_and_splits_a_diff_at_its_own_onset(tab, agg):
    rule = "vm = db-*\nvm = x\nev-name = EPT_*\nlatency = off\nlimit = mean_t > 5us\n[alert default]\nlatency = off"
    site, alert = alerting_site(agg, rule=rule)
    tab.use(site)
    tab.open({"view": "alerts", "no-idle": "yes"})
    tab.click(".alert a")
    assert tab.texts(CRUMBS) == ["Fleet", "prod", "hv1", "db-*, x", "EPT_*"]
    assert tab.column("vm") == ["db-1"] and "no-idle" not in tab.parameters()
    assert tab.texts(".alert .description") == [alert["description"]] and "db-1" in tab.text("#lead .headline")

    # An alert that began later would come first in the list.
    tab.run("const real = fetch, later = { ...arguments[0], id: 'other', onset: arguments[0].start };"
            "window.fetch = (url, options) => url.includes('/alerts?') && !url.includes('id=')"
            "? Promise.resolve(Response.json({ alerts: [later, arguments[0]] })) : real(url, options)", alert)
    tab.click(".tabs a", "Diff")
    assert dict(urllib.parse.parse_qsl(tab.link()))["at"] == alert["onset"] != alert["start"]
    tab.click("#crumbs a", "Fleet")
    assert "alert" not in tab.parameters()


def test_a_new_alert_appears_while_a_command_is_selected_and_a_silent_one_leads_to_the_hosts(tab, agg, tmp_path):
    def falls_silent(host):
        with Client(agg.local_endpoint) as client:
            assert client.ask(request(host)).verdict == STORED
        return wait_until(lambda: site.api("alerts", {"host": host})["alerts"], "the alert")[0]

    (tmp_path / "agg.conf").write_text("[alert default]\nlatency = off\nsilent = off\n" + "".join(
        f"[alert {host}]\nhost = {host}\nlatency = off\nsilent = 1s\nstep = 1s\ndelay = 1s\n"
        for host in ("hv1", "hv2")))
    site = Site(agg, "--config", tmp_path / "agg.conf")
    tab.use(site)
    first = falls_silent("hv1")
    tab.open({"view": "alerts"})
    tab.find(".alert code").click()
    second = falls_silent("hv2")
    tab.refresh()
    assert tab.texts(".alert a") == [second["summary"], first["summary"]]
    assert tab.run("return String(getSelection())") == first["command"]
    tab.visit(f"{tab.url}?{first['query']}")
    assert tab.column("host") == ["hv1"] and tab.texts("canvas") == []
    assert tab.text(".alert .description").startswith("Silent: hv1")
