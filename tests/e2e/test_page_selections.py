"""Lists, negations and VMs of one name in the web page."""
import pytest

from samples import cell, summary
from web import Page, Site, chromium

pytestmark = pytest.mark.plain
WINDOW = {"since": "2026-01-01T00:00:00Z", "until": "2026-01-01T00:10:00Z"}
LANES = "#heat .names a"


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


def page_of(driver, agg, cells_of):
    """`cells_of` maps each host to its cells in a minute."""
    agg.load(summary(host, cells(m), 60 * m) | {"length_ns": 60 * 10 ** 9}
             for m in range(10) for host, cells in cells_of.items())
    return Page(driver, Site(agg))


def exits(vm, count, ns=1000, **more):
    return cell("MSR_WRITE", vm, {ns: count}, **more)


def test_a_list_or_a_negation_is_not_one_host_and_a_name_that_reads_as_one_is(driver, agg):
    page = page_of(driver, agg, {"a": lambda m: [exits("in-a", 1)], "b": lambda m: [exits("in-b", 1)],
                                 "c": lambda m: [exits("!x,y", 7), exits("y", 1), exits("z", 1)]})
    for hosts in ("a,b", "!c"):
        page.open({**WINDOW, "host": hosts})
        assert sorted(page.texts(LANES)) == sorted(page.column("host")) == ["a", "b"]
    page.open({**WINDOW, "host": "c"})
    page.click(LANES, "!x,y")
    assert page.column("sample") == ["70"] and page.texts("#crumbs a:not(.drop)")[-1] == "!x,y"


def test_vms_that_share_a_name_or_an_id_have_lanes_and_links_of_their_own(driver, agg):
    page = page_of(driver, agg, {"a": lambda m: [
        exits("web", 1, 5000 if m > 4 else 1000, vm_id="100"), exits("web", 20, vm_id="101"),
        exits("db", 300, vm_id="100"), exits("qemu", 4000, pid=7), exits("qemu", 4000, pid=8)]})
    page.open({**WINDOW, "host": "a"})
    assert sorted(page.texts(LANES)) == ["db", "qemu", "qemu", "web", "web"]
    page.click(LANES)
    assert page.column("sample") == ["10"]
    for grouping in ("vm", "vm_id"):
        page.open({**WINDOW, "group-by": grouping, "sort": "sample:asc", "limit": 1})
        page.click("#report tbody a")
        assert page.parameters()["vm"] == "web@100"


def test_a_restarted_vm_with_no_id_keeps_its_lane(driver, agg):
    page = page_of(driver, agg, {"a": lambda m: [exits("qemu", 5, pid=7 if m < 5 else 8)]})
    page.open({**WINDOW, "host": "a"})
    assert page.texts(LANES) == ["qemu"]


# Of Sydney and Berlin, one has another offset in January than it has now.
@pytest.mark.parametrize("zone, since, until", [
    ("Europe/Berlin", "2026-01-01 01:02", "01:05"), ("Australia/Sydney", "Thu 2026-01-01 11:02am", "11:05"),
    ("Asia/Kolkata", "@1767225720", "2026-01-01 00:05 UTC")])
def test_times_are_read_as_on_the_command_line_in_the_zone_of_the_browser(driver, agg, zone, since, until):
    page = page_of(driver, agg, {"a": lambda m: [exits("web", 2 ** m)]})
    driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})
    try:
        page.open({"since": since, "until": until})
        assert page.column("sample") == [str(4 + 8 + 16)]
    finally:
        driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": ""})
