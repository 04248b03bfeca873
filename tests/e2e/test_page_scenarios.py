"""The page on the noisy fleets of tests/scenarios, on which the alerts are tested too."""
import io

import pytest

import costs
import fleet
import model
from browser import LANES
from web import Site

pytestmark = pytest.mark.plain
WINDOW = {"since": "2026-01-01T01:00:00Z", "until": "2026-01-01T02:00:00Z"}


def staged(tab, agg, scenario, made=None):
    """Serves the scenario, by default on three hosts, and returns what it expects. Its trouble starts at 01:20."""
    made, lines = made or model.Fleet(5, 3, 60, 120, costs.ONSET), io.StringIO()
    expected = scenario(made)
    made.write(lines)
    agg.run("import", "-", input=lines.getvalue())
    tab.use(Site(agg))
    return expected


@pytest.mark.long
def test_a_slow_device_is_found_when_it_fills_most_or_all_of_the_window(tab, agg):
    expected = staged(tab, agg, fleet.device_slows, fleet.Fleet(1))
    for since in ("01:12", "01:30"):
        tab.open({**WINDOW, "since": f"2026-01-01T{since}:00Z"})
        assert tab.texts("#lead .what a")[0] == f"{expected['vm']} on {expected['host']}"
        for key in ("host", "vm", "ev_name"):
            assert tab.texts(LANES)[0] == expected[key] and len(tab.texts("#heat .hot")) == 1
            tab.click(LANES)
        assert 4.5 < float(tab.text("#heat .hot")[1:]) < 6.5


def test_a_rollout_that_brings_a_flood_of_exits_is_told_once_and_charted(tab, agg):
    staged(tab, agg, costs.apicv_lost)
    tab.open({**WINDOW, "until": "2026-01-01T02:10:00Z"})
    assert tab.text("#lead header").endswith("and 2 more hosts") and "APICv" in tab.texts("#lead .remedy")[0]
    change, = tab.texts("#changes span")
    assert change.endswith(f", 3 hosts: kernel changed from {model.OLD} to {model.NEW}")
    assert tab.run("return [...document.querySelectorAll('.axis span')].every(({ style }) =>"
                   "parseFloat(style.left) <= 100)")

    notes = tab.find("#lead summary")
    line = notes.size["height"]
    notes.click()
    tab.refresh(301)
    assert "without parts" in notes.text and notes.size["height"] > line and line < 25

    tab.click(LANES)
    tab.click(LANES)
    assert tab.texts(LANES)[0] == "APIC_ACCESS" and tab.texts("#heat .hot")[0] == "×100+ overhead"

    # The alert's link selects this. The new exits have one latency throughout.
    tab.open({**WINDOW, "ev-name": "APIC_ACCESS"})
    assert tab.texts("#first-charts h2")[:2] == ["Overhead of all exits", "Exit time in each second"]
    assert len(tab.texts("#heat .hot")) == 3
    overhead, time = tab.chart("overhead")["overhead"], tab.chart("parts")["not split"]
    assert min(overhead[20:]) > 3 * max(overhead[:20]) and len(time) == 40 and min(time) > 1e9


def test_a_vm_that_waits_for_a_cpu_is_worse_though_none_of_its_exits_is(tab, agg):
    expected = staged(tab, agg, costs.crowded)
    tab.open(WINDOW)
    assert tab.texts(LANES)[0] == expected["host"]
    tab.click(LANES)
    vm = tab.texts(LANES)[0]
    tab.click(LANES)
    assert tab.texts("#heat .hot") == [] and f"{vm}: waiting ×" in tab.text("#lead header")
    assert "waiting for a host CPU" in tab.texts("#lead .what")[0]
    waiting = tab.chart("overhead")["waiting for a CPU"]
    assert max(waiting[:20]) < 1 and min(waiting[20:]) > 15
