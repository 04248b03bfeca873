"""Lists, negations and labels select what a plain filter does, in both stores and by every way of asking."""
import fnmatch
import json
import random
import subprocess

import pytest

from harness import AGG
from samples import WINDOW, cell, summary
from web import Site, alerting_site

UUID = "6f1c0e2a-9b7d-4c3e-8a55-0d2f4b6c8e1a"
# Enough hosts that SQLite seeks a few of them, and walks past many.
HOSTS = ["a", "b", "a,b", "!a", "x[1]", "--it's", *(f"hv{number:02}" for number in range(30))]
GROUPS = ["prod", "lab", "prod,lab"]
VMS = {"web": UUID, "db": "100", "web,db": "101", "!db": "", "w*": "102"}
REASONS = ["CPUID", "MSR_WRITE", "EPT_VIOLATION", "HLT"]
# Rollups across hosts keep the kernel, and not the tier.
LABELS = {"tier": ["web", "db", "x=1,y=2"], "kernel": ["6.1", "6.12"]}
NAMES = {"host": HOSTS, "host-group": GROUPS, "vm": [*VMS, UUID.upper(), "100"], "ev-name": REASONS, **LABELS}
GLOBS = {"host": ["hv0*", "hv[0,2]1", "?"], "host-group": ["p*"], "vm": ["w*", "10?"], "ev-name": ["*_*"],
         "tier": ["*", "?b"], "kernel": ["*", "6.1?"]}


def make_fleet(rng):
    lines = []
    for host in HOSTS:
        group = rng.choice(GROUPS)
        labels = {key: rng.choice(values) for key, values in LABELS.items() if rng.random() < 0.7}
        lines += [summary(host, [cell(reason, vm, {1000: rng.randrange(1, 10 ** 6)}, vm_id=VMS[vm])
                                 for vm in rng.sample(sorted(VMS), 2) for reason in rng.sample(REASONS, 2)],
                          at_s, group, **labels) for at_s in (0, 3610)]
    return lines


def literal(name):
    return "".join("\\" + each if each in "*?[\\,!=" else each for each in name)


def draw(rng, key):
    """Returns options, and the patterns in them as (negated, is a glob, text)."""
    patterns = sorted((rng.random() < 0.4, is_glob, rng.choice((GLOBS if is_glob else NAMES)[key]))
                      for is_glob in (rng.random() < 0.3 for _ in range(rng.randrange(1, 4))))
    words = ["!" * negated + (text if is_glob else literal(text)) for negated, is_glob, text in patterns]
    if key in LABELS and all(negated for negated, _, _ in patterns):
        return [f"--label={key}!={','.join(word[1:] for word in words)}"], patterns
    option = f"--label={key}=" if key in LABELS else f"--{key}="
    # A list with no backslash also matches the name that is spelled like it.
    if rng.random() < 0.5 or ",".join(words) in NAMES[key]:
        return [option + word for word in words], patterns
    return [option + ",".join(words)], patterns


def passes(patterns, *names):
    def matches(is_glob, text):
        return any(fnmatch.fnmatchcase(name, text) if is_glob else text in (name, name == UUID and UUID.upper())
                   for name in names if name)
    wanted = [matches(*rest) for negated, *rest in patterns if not negated]
    return (any(wanted) or not wanted) and not any(matches(*rest) for negated, *rest in patterns if negated)


def plain_filter(lines, chosen, by):
    idle_is_shown = by == "ev_name" or any(not negated for negated, _, _ in chosen.get("ev-name", []))
    sums = {}
    for line in lines:
        for each in line["cells"]:
            names = {"host": [line["host"]], "host-group": [line["host_group"]], "vm": [each["vm"], each["vm_id"]],
                     "ev-name": [each["ev_name"]], **{key: [line["labels"].get(key)] for key in LABELS}}
            if all(passes(patterns, *names[key]) for key, patterns in chosen.items()):
                if idle_is_shown or each["ev_name"] != "HLT":
                    sums[(line | each)[by]] = sums.get((line | each)[by], 0) + each["sample"]
    return sums


def samples_by(report, by):
    return {row[by]: row["sample"] for row in report["rows"] if row["sample"]}


@pytest.mark.parametrize("seed", [2, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(3, 9))])
def test_random_selections_agree_with_a_plain_filter(store, seed):
    rng = random.Random(seed)
    lines = make_fleet(rng)
    store.load(lines)
    site = Site(store)
    server = ["--server", site.url, "--token-file", store.dir / "token"]
    answered = 0
    for _ in range(20 if "--clickhouse" in store.store_options else 300):
        drawn = {key: draw(rng, key) for key in rng.sample(sorted(NAMES), rng.randrange(1, 4))}
        options = [word for words, _ in drawn.values() for word in words]
        by = rng.choice(["ev_name", "host", "host_group"])
        expected = plain_filter(lines, {key: patterns for key, (_, patterns) in drawn.items()}, by)
        report = store.json("report", *WINDOW, *options, "--group-by", by, *rng.choice([[], server]))
        assert samples_by(report, by) == expected, options
        answered += bool(expected)
    assert answered >= 10


def test_hosts_and_export_take_the_same_lists(agg):
    agg.load([summary(host, [cell("CPUID", "v", {5: 1})], **labels)
              for host, labels in (("a", {"tier": "web"}), ("b", {"tier": "db"}), ("c", {}))])

    def hosts(*options):
        return "".join(host["host"] for host in agg.json("hosts", *options)["hosts"])
    assert [hosts("--label", text) for text in ("tier=*", "tier=", "tier!=db")] == ["ab", "c", "ac"]
    assert hosts("--host", "a,c") == hosts("--host", "!b") == "ac"
    assert [json.loads(line)["host"] for line in agg.run("export", "--host", "*,!a,!c").stdout.splitlines()] == ["b"]
    assert "could leave out" in agg.run("export", "--host", "!a,c", status=2).stderr


def test_a_diff_compares_some_hosts_with_all_others(agg):
    agg.load([summary(f"hv{host}", [cell("CPUID", "v", {2000 if host < 2 else 1000: 10 ** 5})], at_s)
              for host in range(5) for at_s in range(0, 600, 10)])
    by_negation = agg.json("diff", *WINDOW, "--host", "!hv0,!hv1", "--vs", "--host", "hv0,hv1")
    assert by_negation["rows"] == agg.json("diff", *WINDOW, "--host", "hv[234]", "--vs", "--host", "hv[01]")["rows"]
    assert by_negation["rows"][0]["change"] == pytest.approx(100)
    assert "both sides select the same" in agg.run("diff", *WINDOW, "--host", "hv0,hv1", "--vs", "--host", "hv1",
                                                   "--host", "hv0", status=2).stderr


def test_an_alerts_command_selects_its_vm_whatever_the_name(agg):
    name = "--!db,web's*"
    _, alert = alerting_site(agg, vm=name, rule="host = hv*, !hv2\nev-name = !CPUID")
    assert alert["vm"] == name
    command = alert["command"].replace("kvmstat-agg", str(AGG), 1)
    command += " --format json"
    shown = json.loads(subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout)
    assert shown["vms"] == 1 and {finding["vm"] for finding in shown["findings"]} == {name}
    for option, count in (("--host=hv0,hv1", 1), ("--host=!hv1", 0), ("--vm=!web", 1), ("--vm=!*db*", 0)):
        assert len(agg.json("alerts", option)["alerts"]) == count
