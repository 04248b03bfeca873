"""`explain` finds a short trouble in a long window, whatever is selected, or else says how coarsely it looked."""
import shlex

import pytest

from harness import FOR_EVER
from samples import at, between
from troubles import HEALTHY, MINUTE, exits, held_by, minute
from web import Site

DAY = between(0, 86400)
HOG = held_by("process", "hog", 40)
SELECTIONS = [(), ("--host", "hv1"), ("--host-group", "prod"), ("--label", "rack=a"), ("--vm-label", "project=acme"),
              ("--vm", "a,b"), ("--vm", "!b"), ("--on", "hv1=a")]


def line(number, host, vms):
    made = minute(number, vms, host, rack="a")
    for vm in made["vms"]:
        vm["labels"] = {"project": "acme"}
    return made


def day():
    """For three minutes from 14:00, a hog takes 40% from one VM. That is 2% of its hour, and 0.08% of its day."""
    for number in range(1440):
        yield line(number, "hv1", {"a": HEALTHY[:1] + (HOG if 840 <= number < 843 else []), "b": HEALTHY[:1]})


@pytest.fixture(scope="module")
def store(module_store):
    module_store.load(day())
    return module_store


def episodes(answer):
    return [(each["host"], each["vm"], each["since"], each["until"], round(each["percent_overhead"]), each["culprit"])
            for each in answer["episodes"]]


@pytest.mark.parametrize("selection", SELECTIONS, ids=" ".join)
@pytest.mark.parametrize("window", [DAY, between(30, 86000), between(840 * 60, 1140 * 60)], ids=["day", "odd", "start"])
def test_three_bad_minutes_are_found_with_their_cause(store, selection, window):
    answer = store.json("explain", *window, *selection)
    assert episodes(answer) == [("hv1", "a", at(840 * 60), at(843 * 60), 42, "hog")]
    assert answer["findings"] == [] and "stands out" not in answer["conclusion"]


def test_an_episode_is_told_in_every_format_and_its_option_leads_to_the_remedy(store):
    assert "held by the host process hog: --vm" in store.run("explain", *DAY).stdout
    assert "held by the host process hog" in store.run("explain", *DAY, "--format", "csv").stderr
    alone = store.json("explain", *DAY, *shlex.split(store.json("explain", *DAY)["episodes"][0]["option"]))
    assert [finding["culprit"] for finding in alone["findings"]] == ["hog"]


@pytest.mark.parametrize("options", [between(0, 840 * 60), between(843 * 60, 86400), (*DAY, "--on", "hv1=b")])
def test_nothing_stands_out_only_where_each_minute_was_sound(store, options):
    assert store.json("explain", *options)["conclusion"] == "Nothing stands out."


def test_a_server_finds_the_same(agg):
    agg.load(day())
    local = agg.json("explain", *DAY)
    remote = Site(agg, *FOR_EVER).api("explain", {"since": at(0), "until": at(86400)})
    assert remote["episodes"] == local["episodes"] != []


def test_one_vm_s_bad_minutes_are_found_in_a_window_that_is_told_by_the_hour(agg):
    agg.load([*day(), *(line(days * 1440, "hv1", {"a": HEALTHY[:1]}) for days in range(1, 12))])
    answer = agg.json("explain", *between(0, 12 * 86400), "--vm", "a")
    assert (answer["trouble"]["since"], answer["findings"][0]["culprit"]) == (at(840 * 60), "hog")


def test_trouble_before_an_agent_was_upgraded_is_found(agg):
    old = [exits("CPUID", 2, part=None)], [exits("CPUID", 20, part=None)]
    agg.load(line(number, "hv1", {"a": old[20 <= number < 25] if number < 60 else HEALTHY}) for number in range(120))
    assert agg.json("explain", *between(0, 7200), "--vm", "a")["trouble"]["since"] == at(1200)
    assert [each["since"] for each in agg.json("explain", *between(0, 7200))["episodes"]] == [at(1200)]


def test_a_fleet_too_large_for_minutes_is_searched_where_it_lost_most_and_is_not_called_fine(agg):
    """Each host has two minutes in each hour, so that its rollups are long though the input is short."""
    def lines():
        for number in (hour * 60 + at_minute for hour in range(24) for at_minute in (0, 59)):
            for host in range(50):
                trouble = HOG if (number, host) == (840, 7) else []
                yield line(number, f"hv{host}", {f"vm{host}": HEALTHY[:1] + trouble})
        yield line(841, "hv7", {"vm7": HEALTHY[:1] + HOG})

    agg.load(lines())
    assert episodes(agg.json("explain", *DAY)) == [("hv7", "vm7", at(840 * 60), at(842 * 60), 42, "hog")]
    conclusion = agg.json("explain", *DAY, "--host", "!hv7")["conclusion"]
    assert "in sums over as much as 1h, but shorter trouble can hide" in conclusion


def test_where_only_long_summaries_exist_it_says_so(agg):
    hours = [line(60 * hour, "hv1", {"a": HEALTHY}) | {"length_ns": 60 * MINUTE} for hour in range(8)]
    agg.load(hours)
    for selection in (), ("--vm", "a"):
        assert "shorter trouble can hide" in agg.json("explain", *between(0, 8 * 3600), *selection)["conclusion"]


def test_episodes_beyond_the_limit_are_counted(agg):
    agg.load(line(number, "hv1", {f"vm{n}": HEALTHY[:1] + (HOG if number in (30, 31) else []) for n in range(9)})
             for number in range(120))
    answer = agg.json("explain", *between(0, 7200), "--limit", 6)
    assert (len(answer["episodes"]), answer["hidden_episodes"]) == (6, 3)
    assert answer["headline"][1].startswith("9 VMs did worse than usual")
