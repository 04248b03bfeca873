"""Lists, negations and VMs of one name in the web page."""
import pytest

from browser import CRUMBS, LANES
from samples import cell, summary
from split_fleet import line, stated
from troubles import HEALTHY, held_by, minute
from web import ESCAPES, ESCAPES_SHOWN, MARKUP, Site

pytestmark = pytest.mark.plain
WINDOW = {"since": "2026-01-01T00:00:00Z", "until": "2026-01-01T00:10:00Z"}


def page_of(tab, agg, cells_of):
    """`cells_of` maps each host to its cells in a minute."""
    agg.load(summary(host, cells(m), 60 * m) | {"length_ns": 60 * 10 ** 9}
             for m in range(10) for host, cells in cells_of.items())
    tab.use(Site(agg))
    return tab


def exits(vm, count, ns=1000, **more):
    return cell("MSR_WRITE", vm, {ns: count}, **more)


def test_a_list_or_a_negation_is_not_one_host_and_a_name_that_reads_as_one_is(tab, agg):
    page = page_of(tab, agg, {"a": lambda m: [exits("in-a", 1)], "b": lambda m: [exits("in-b", 1)],
                              "c": lambda m: [exits("!x,y", 7), exits("y", 1), exits("z", 1)]})
    for hosts in ("a,b", "!c"):
        page.open({**WINDOW, "host": hosts})
        assert sorted(page.texts(LANES)) == sorted(page.column("host")) == ["a", "b"]
    page.open({**WINDOW, "host": "c"})
    page.click(LANES, "!x,y")
    assert page.column("sample") == ["70"] and page.texts(CRUMBS)[-1] == "!x,y"


def test_vms_that_share_a_name_or_an_id_have_lanes_and_links_of_their_own(tab, agg):
    page = page_of(tab, agg, {"a": lambda m: [
        exits("web", 1, 5000 if m > 4 else 1000, vm_id="100"), exits("web", 20, vm_id="101"),
        exits("db", 300, vm_id="100"), exits("qemu", 4000, pid=7), exits("qemu", 4000, pid=8)]})
    page.open({**WINDOW, "host": "a"})
    assert sorted(page.texts(LANES)) == ["db", "qemu · 7", "qemu · 8", "web · 100", "web · 101"]
    page.click(LANES, "web · 100")
    assert page.column("sample") == ["10"]
    page.open({**WINDOW, "vm": "qemu"})
    assert sorted(page.column("pid")) == ["7", "8"] and "--vm" not in page.text(".headline")
    page.click(LANES, "qemu · 8")
    assert page.column("sample") == ["40,000"]
    page.open({**WINDOW, "vm": "web"})
    page.click(".headline a")
    assert page.parameters()["vm"] in ("web@100", "web@101")
    for grouping in ("vm", "vm_id"):
        page.open({**WINDOW, "group-by": grouping, "sort": "sample:asc", "limit": 1})
        page.click("#report tbody a")
        assert page.parameters()["vm"] == "web@100"


def test_a_restarted_vm_with_no_id_keeps_its_lane(tab, agg):
    page = page_of(tab, agg, {"a": lambda m: [exits("qemu", 5, pid=7 if m < 5 else 8)]})
    page.open({**WINDOW, "host": "a"})
    assert page.texts(LANES) == ["qemu"]


def test_long_names_stay_apart_and_leave_the_figures_in_sight(tab, agg):
    names = [f"production-europe-west-customer-{customer}_a-database-of-orders-and-invoices-replica-{n}"
             for customer in ("alpha", "omega") for n in (0, 1)]
    page = page_of(tab, agg, {"a": lambda m: [exits(name, 5000) for name in names]})
    with page.on_a_phone():
        page.open({**WINDOW, "host": "a"})
        assert len(set(page.texts(LANES))) == len(set(page.column("vm"))) == 4
        assert page.is_in_sight("td[data-column=time]") and page.find("#heat canvas").size["width"] > 150
        assert page.run("return document.documentElement.scrollWidth") <= 390
        assert sorted(lane.get_attribute("title") for lane in page.driver.find_elements("css selector", LANES)) == names
        page.click(".tabs a", "Diff")
        assert page.is_in_sight("td[data-column=change]")


def test_a_tenants_words_are_plain_text_and_select_only_that_tenant(tab, agg):
    project = f"!{MARKUP}, a=b*"

    def summaries():
        for m in range(10):
            each = minute(m, {"theirs": HEALTHY + held_by("process", MARKUP, 30), "other": HEALTHY})
            each["vms"][0]["labels"], each["vms"][1]["labels"] = {"name": ESCAPES, "project": project}, {"project": "b"}
            yield each

    agg.load(summaries())
    tab.use(Site(agg))
    tab.open({**WINDOW, "group-by": "vm_label:project"})
    assert tab.column("vm_label:project") == [project, "b"] and MARKUP in tab.text("#findings .what b")
    tab.click("#report tbody a")
    assert tab.column("vm") == ["theirs"] and tab.texts(CRUMBS)[-1] == f"project={project}"
    tab.click("#findings .what a", f"{ESCAPES_SHOWN} (theirs) on hv05")
    assert tab.texts("#about a") == [ESCAPES_SHOWN, project] and MARKUP in tab.text("#findings .headline")
    tab.click("#about a", ESCAPES_SHOWN)
    assert tab.column("vm") == ["theirs"] and tab.texts("main img, #crumbs img, .failure") == []


def test_a_vm_with_only_idle_exits_shows_them(tab, agg):
    page = page_of(tab, agg, {"a": lambda m: [exits("web", 5), cell("HLT", "asleep", {10 ** 9: 59})]})
    page.open({**WINDOW, "vm": "asleep"})
    assert page.column("ev_name") == ["HLT"] and "only idle exits" in page.text("#coverage")
    page.click("#report tbody a")
    assert page.chart("mean_t") == {"mean": 10 * [10 ** 9]}


def test_a_vm_that_is_stopped_and_so_has_no_exits_is_explained(tab, agg):
    agg.load(line("a", [exits("web", 5)], 10 * n, vms={"paused": stated(0, 0, 10)}) for n in range(6))
    tab.use(Site(agg))
    tab.open({**WINDOW, "vm": "paused"})
    assert "stopped" in tab.text("#findings .what")


# Of Sydney and Berlin, one has another offset in January than it has now.
@pytest.mark.parametrize("zone, since, until", [
    ("Europe/Berlin", "2026-01-01 01:02", "01:05"), ("Australia/Sydney", "Thu 2026-01-01 11:02am", "11:05"),
    ("Asia/Kolkata", "@1767225720", "2026-01-01 00:05 UTC")])
def test_times_are_read_as_on_the_command_line_in_the_zone_of_the_browser(tab, agg, zone, since, until):
    page = page_of(tab, agg, {"a": lambda m: [exits("web", 2 ** m)]})
    with tab.in_zone(zone):
        page.open({"since": since, "until": until})
        assert page.column("sample") == [str(4 + 8 + 16)]
