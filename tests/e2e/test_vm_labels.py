"""Reports by the labels of VMs equal a plain filter at every level, in both stores, and `vms` tells their lives."""
import collections
import itertools
import json
import os
import random

import pytest

from harness import AGG, FOR_EVER, Aggregator, run, run_json, wait_until
from samples import WINDOW, at, between, cell, summary
from tenants import (END_S, FIELDS, FIRST_S, GROUPINGS, QUANTUM_S, SELECTIONS, expected_rows, facts_of, found_rows, has,
                     lines_of, uuid)
from troubles import HEALTHY, minute
from web import Site

ALL = between(0, 2 * 86400)


@pytest.fixture(scope="module", ids=str, params=[
    ("sqlite", 1), ("clickhouse", 2), *(pytest.param((kind, seed), marks=pytest.mark.long)
                                        for kind in ("sqlite", "clickhouse") for seed in range(3, 7))])
def cloud(request, tmp_path_factory):
    kind, seed = request.param
    options = request.getfixturevalue("cluster").options() if kind == "clickhouse" else ()
    agg = Aggregator(tmp_path_factory.mktemp("cloud") / "data", None, *options)
    agg.seed, agg.facts = seed, facts_of(seed)
    agg.load(lines_of(agg.facts))
    return agg


def check_report(store, facts, window, selection, grouping):
    chosen = [fact for fact in facts if window[0] <= fact.at_s < window[1] and SELECTIONS[selection](fact)]
    report = store.json("report", *between(*window), *selection, "--group-by", grouping, "--fields", FIELDS)
    found, expected = found_rows(report, grouping), expected_rows(chosen, grouping)
    case = window, selection, grouping
    assert {key: row[:-1] for key, row in found.items()} == {key: row[:-1] for key, row in expected.items()}, case
    assert [found[key][-1] for key in found] == pytest.approx([expected[key][-1] for key in found], abs=0.006), case


def test_any_report_equals_a_plain_filter(cloud):
    rng = random.Random(cloud.seed)
    for number, selection in enumerate(list(SELECTIONS) * 3):
        grain_s = [86400, 3600, 60, 1][number % 4]
        since_s, until_s = sorted(rng.sample(range(FIRST_S, END_S), 2))
        window = since_s // grain_s * grain_s, (until_s // grain_s + 1) * grain_s + QUANTUM_S * (grain_s == 1)
        check_report(cloud, cloud.facts, window, selection, GROUPINGS[number % len(GROUPINGS)])


def test_the_first_rows_under_a_limit_are_those_without_one(cloud):
    for selection, grouping in itertools.product([(), ("--vm", "web")], ["vm_label:project", "vm_id,vm_label:flavor"]):
        options = *ALL, *selection, "--group-by", grouping, "--sort", "percent_overhead", "--fields", "+p50_t"
        assert cloud.json("report", *options, "--limit", 1)["rows"] == cloud.json("report", *options)["rows"][:1]


def test_a_row_has_the_rates_that_selecting_its_label_gives(cloud):
    options = *ALL, "--fields", "+rate,vms,vcpus,hosts"
    (row,) = [row for row in cloud.json("report", *options, "--group-by", "vm_label:flavor")["rows"]
              if row["vm_label:flavor"] == "xl"]
    (alone,) = cloud.json("report", *options, "--group-by", "host_group", "--vm-label", "flavor=xl")["rows"]
    for name in "rate", "vms", "vcpus", "hosts":
        assert row[name] == pytest.approx(alone[name]), name
    assert row["vms"] == pytest.approx(sum(map(has("flavor", "xl"), cloud.facts)) * QUANTUM_S / (END_S - FIRST_S), 1e-3)


@pytest.mark.parametrize("window", [(0, 2 * 86400), (86400, 86400 + 3600), (FIRST_S + 90, END_S - 150)], ids=str)
def test_a_host_counts_once_while_several_selected_vms_are_on_it(cloud, window):
    since_s, until_s = max(window[0], FIRST_S), min(window[1], END_S)
    facts = [fact for fact in cloud.facts if since_s <= fact.at_s < until_s]

    def check(row, chosen):
        quanta = len({(fact.at_s, fact.host) for fact in chosen})
        assert row["hosts"] == pytest.approx(quanta * QUANTUM_S / (until_s - since_s), abs=0.006), row
        assert row["sample"] == sum(each["sample"] for fact in chosen for each in fact.cells[1:])

    options = *between(*window), "--fields", "+hosts"
    for row in cloud.json("report", *options, "--group-by", "vm_label:flavor")["rows"]:
        check(row, [fact for fact in facts if fact.labels.get("flavor") == row["vm_label:flavor"]])
    for selection in ("--vm-label", "project=a*,glo*"), ("--vm", "web"):
        (row,) = cloud.json("report", *options, "--group-by", "host_group", *selection)["rows"]
        check(row, list(filter(SELECTIONS[selection], facts)))


def test_hosts_are_exact_while_minutes_are_left_and_then_called_an_upper_bound(agg, tmp_path):
    """Two VMs of one project share their host for the first quarter of an hour."""
    def line(number):
        made = minute(number, {name: HEALTHY for name in ("other", "a", "b")[:3 if number < 15 else 1]})
        for vm in made["vms"][1:]:
            vm["labels"] = {"project": "acme"}
        return made

    def hosts(store):
        report = store.json("report", *between(0, 3600), "--vm-label", "project=acme", "--group-by", "host_group",
                            "--fields", "hosts")
        return report["rows"][0]["hosts"], "upper bound" in " ".join(report["notes"])

    agg.load(map(line, range(60)))
    assert hosts(agg) == (0.25, False)
    for expired, level, expected in ("detail", "minute", (0.25, False)), ("minutes", "hour", (0.5, True)):
        server = agg.serve("--keep-detail", "1ms", f"--keep-{expired}", "1ms")
        wait_until(lambda: {json.loads(line).get("rollup") for line in agg.run("export").stdout.splitlines()}
                   == {level}, f"{expired} to expire")
        server.stop()
        copy = Aggregator(tmp_path / expired, None)
        copy.run("import", "-", input=agg.run("export").stdout)
        assert hosts(agg) == hosts(copy) == expected


def test_a_mistyped_key_or_value_is_told_with_the_nearest(cloud):
    def notes(*options):
        return " ".join(cloud.json("report", *ALL, *options)["notes"])

    assert "Nothing matched --vm-label flavor=xxl; the nearest is flavor=xl." in notes("--vm-label", "flavor=xxl")
    assert "no VM has the label projct; the nearest is project." in notes("--vm-label", "projct=acme")
    assert "No selected VM has the label flavour; the nearest is flavor." in notes("--group-by", "vm_label:flavour")
    assert "the nearest is web." in notes("--vm", "wbe")
    assert "--vm-label selects by those of VMs" in notes("--label", "project=acme")
    assert "write vm_label:project" in cloud.run("report", *ALL, "--group-by", "project", status=2).stderr


def test_rows_by_vm_show_any_label_and_labels_stay_text(cloud):
    shown = cloud.json("report", *ALL, "--group-by", "vm", "--fields", "+vm_label:name", "--sort", "name")
    assert shown == cloud.json("report", *ALL, "--group-by", "vm,vm_label:name", "--sort", "vm_label:name")
    for command in ["report", "--group-by", "vm_label:project"], ["vms"]:
        for form in "table", "csv":
            said = cloud.run(*command, *ALL, "--format", form).stdout
            assert "\x1b" not in said and "ünï \\x1b[31m" in said


def test_diff_selects_each_side_by_label(cloud):
    def mean(flavor):
        cells = [fact.cells[2] for fact in cloud.facts if has("flavor", flavor)(fact)]
        return sum(each["time"] for each in cells) / sum(each["sample"] for each in cells)

    answer = cloud.json("diff", *ALL, "--vm-label", "flavor=s", "--vs", "--vm-label", "flavor=xl")
    (row,) = [row for row in answer["rows"] if row["ev_name"] == "CPUID"]
    assert [row["mean_t_a"], row["mean_t_b"]] == pytest.approx([mean("s"), mean("xl")], abs=0.01)


def expected_vms(facts):
    vms = []
    for vm, life in itertools.groupby(facts, lambda fact: fact.vm):
        life = list(life)
        stays = [list(stay) for _, stay in itertools.groupby(life, lambda fact: fact.host)]
        vms.append({
            "vm": vm, "vm_id": life[0].vm_id, "pid": None, "labels": life[-1].labels,
            "stays": [{"host": stay[0].host, "host_group": "prod", "since": at(stay[0].at_s),
                       "until": at(stay[-1].at_s + QUANTUM_S)} for stay in stays],
            "changes": [{"time": at(new.at_s), "key": key, "from": old.labels.get(key), "to": new.labels.get(key)}
                        for old, new in zip(life, life[1:]) for key in sorted(old.labels | new.labels)
                        if old.labels.get(key) != new.labels.get(key)]})
    return vms


@pytest.mark.parametrize("window", [(0, 2 * 86400), (86400 - 330, 86400 + 3690)])
def test_vms_lists_each_stay_and_change_to_the_quantum(cloud, window):
    expected = expected_vms([fact for fact in cloud.facts if window[0] <= fact.at_s < window[1]])
    assert any(len(vm["stays"]) > 1 for vm in expected) and any(vm["changes"] for vm in expected)
    assert cloud.json("vms", *between(*window)) == {"vms": expected, "hidden_vms": 0, "notes": []}


def test_vms_shows_where_the_vms_of_a_host_came_from_and_went(cloud):
    moved = [vm for vm in expected_vms(cloud.facts) if len(vm["stays"]) > 1]
    host = moved[0]["stays"][1]["host"]
    assert cloud.json("vms", *ALL, "--host", host, "--moved")["vms"] == [
        vm for vm in moved if host in [stay["host"] for stay in vm["stays"]]]
    assert cloud.json("vms", *ALL, "--limit", 2)["hidden_vms"] == 7
    assert "the nearest is web" in cloud.run("vms", *ALL, "--vm", "wbe").stderr


def test_labels_counts_the_vms_that_had_each_value(cloud):
    had = collections.Counter(pair for _, *pairs in {(fact.vm, pair) for fact in cloud.facts
                                                     for pair in fact.labels.items()} for pair in pairs)
    rows = cloud.json("labels", *ALL)["labels"]
    assert {(row["key"], row["value"]): row["count"] for row in rows if row["of"] == "vm"} == had
    assert [row for of in ("host", "vm") for row in cloud.json("labels", *ALL, "--of", of)["labels"]] == rows
    rows = cloud.json("labels", *ALL, "--vm-label", "flavor=s", "--key", "flavor,rack")["labels"]
    assert [row["value"] for row in rows] == ["s"]


def test_labels_dates_the_changes_that_bring_a_vm_to_a_tenant_or_take_it_away(cloud):
    every = sorted((change["time"], vm["vm"], change["from"] or "", change["to"] or "")
                   for vm in expected_vms(cloud.facts) for change in vm["changes"] if change["key"] == "project")

    def listed(*selection):
        return sorted((row["time"], row["vm"], row["from"] or "", row["to"] or "")
                      for row in cloud.json("labels", "--changes", *ALL, "--key", "project", *selection)["changes"])

    assert listed() == every
    assert listed("--vm-label", "project=acme") == [change for change in every if "acme" in change] != []


@pytest.fixture
def loaded(agg):
    agg.facts = facts_of(1)
    agg.load(lines_of(agg.facts))
    return agg


def test_hours_stay_exact_once_finer_data_has_expired_and_so_does_their_export(loaded, tmp_path):
    server = loaded.serve("--keep-detail", "1ms", "--keep-minutes", "1ms")
    wait_until(lambda: {json.loads(line).get("rollup") for line in loaded.run("export").stdout.splitlines()}
               == {"hour"}, "quanta and minutes to expire")
    server.stop()
    copy = Aggregator(tmp_path / "copy", None)
    copy.run("import", "-", input=loaded.run("export").stdout)
    for number, selection in enumerate(SELECTIONS):
        for store, window in (loaded, (86400, 90000)), (copy, (0, 90000)):
            check_report(store, loaded.facts, window, selection, GROUPINGS[number % len(GROUPINGS)])
    listed = loaded.json("vms", *ALL)
    assert listed["notes"] == ["Some times are estimates, and may be off by up to an hour: no finer data is kept."]
    assert [{stay["host"] for stay in vm["stays"]} for vm in listed["vms"]] == [
        {stay["host"] for stay in vm["stays"]} for vm in expected_vms(loaded.facts)]


def test_the_api_and_a_remote_command_give_the_same_answers(loaded):
    site = Site(loaded, *FOR_EVER)
    selection = [*ALL, "--vm-label", "project!=acme"]
    for command, more in ("report", ["--group-by", "label:rack,vm_label:project"]), ("vms", ["--host", "hv1"]):
        words = selection + more
        expected = loaded.json(command, *words)
        assert site.api(command, [(name[2:], value) for name, value in zip(words[::2], words[1::2])]) == expected
        assert run_json(AGG, command, "--server", site.url, *words,
                        env=os.environ | {"KVMSTAT_TOKEN": site.token}) == expected
    assert run(AGG, "vms", "--server", site.url, *ALL, env=os.environ | {"KVMSTAT_TOKEN": site.token}
               ).stdout == loaded.run("vms", *ALL).stdout


def test_a_migration_that_overlaps_is_one_move_and_a_gap_is_none(agg):
    def line(host, at_s):
        return summary(host, [cell("CPUID", "a", {900: 5}, vm_id=uuid(1))], at_s)

    agg.load([line("old", at_s) for at_s in (*range(0, 100, 10), *range(4000, 4100, 10))]
             + [line("new", at_s) for at_s in range(4050, 4200, 10)])
    (vm,) = agg.json("vms", *WINDOW)["vms"]
    assert [(stay["host"], stay["since"], stay["until"]) for stay in vm["stays"]] == [
        ("old", at(0), at(4100)), ("new", at(4050), at(4200))]
    assert "stays may be lacking" in agg.json("vms", *WINDOW)["notes"][0]


def test_namesakes_with_no_id_are_selected_by_pid(store):
    store.load([summary("hv1", [cell("CPUID", "fc", {900: pid}, pid=pid) for pid in (7, 77)])])
    assert store.json("report", *WINDOW, "--vm", "fc@7")["total"]["sample"] == 7
    assert [vm["pid"] for vm in store.json("vms", *WINDOW)["vms"]] == [7, 77]
