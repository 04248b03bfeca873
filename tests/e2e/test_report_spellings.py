"""However the options of a report are spelled and combined, every way of asking gives one answer."""
import os
import random
import re

import pytest

from harness import AGENT, AGG, DATA, run
from samples import WINDOW, cell, summary
from web import fleet_site

KEYS = ["ev_name", "class", "host_group", "host", "vm", "vm_id", "vcpu", "quantum", "label:kernel", "label:rack"]
WAIT_KEYS = ["wait_kind", "wait"]
SELECTIONS = [("host", "hv1*"), ("host-group", "prod"), ("vm", "web*"), ("vm", "10[01]"), ("vcpu", "1"),
              ("label", "kernel=6.1"), ("ev-name", "HLT"), ("vm", "nobody"), ("host", "!hv3"), ("event", "msr")]


def fleet():
    """Enough hosts for a small limit to put off the histograms, with VMs that move and that share ids."""
    rng = random.Random(1)
    for at_s in range(0, 120, 10):
        for h in range(16):
            vms = [(f"web{(h + at_s // 60) % 16}", "100"), ("twin", "101"), ("plain", "")]
            cells = [cell(reason, name, {rng.randrange(1, 10 ** 6): rng.randrange(1, 50) for _ in range(3)},
                          vcpu=vcpu, **({"vm_id": vm_id} if vm_id else {}))
                     for name, vm_id in vms for vcpu in range(2) for reason in ("HLT", "MSR_WRITE", "CPUID")]
            yield summary(f"hv{h}", cells, at_s, "prod" if h % 3 else "lab", kernel=f"6.{h % 2}", rack=f"r{h % 4}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with fleet_site(tmp_path_factory.mktemp("spellings"), fleet()) as shared:
        yield shared


@pytest.fixture(scope="module")
def columns(site):
    return {column["name"]: column for column in site.api("columns")["report"]}


def respell(rng, columns, name):
    if name.startswith("label:"):
        return rng.choice([name, name.removeprefix("label:"), name.replace("label", "Label")])
    header = columns[name]["header"]
    forms = [name, name.replace("_", "-"), name.removesuffix("_t"), header, header.replace(" ", "_")]
    forms += [f"{header} (ns)"] * (columns[name]["unit"] == "duration")
    return rng.choice([str, str.upper, str.lower])(rng.choice(forms))


def random_options(rng, columns):
    """Pairs of an option and a list of (sign, column, direction), or a plain value. Some make no report."""
    names = [*columns, "label:kernel"]
    options = rng.sample(SELECTIONS, rng.choice([0, 0, 1, 2]))
    keys = rng.sample(KEYS, rng.randrange(4))
    usable = keys + [name for name in names if name not in KEYS and columns[name]["unit"] not in ("text", "id")]
    options += [("group-by", [("", key, "") for key in keys])]
    options += [("sort", [("", rng.choice(rng.choice([usable] * 9 + [names])), rng.choice(["", ":asc", ":desc"]))
                          for _ in range(rng.randrange(3))])]
    options += [("fields", [(rng.choice(["", "+"]), rng.choice(usable), "") for _ in range(rng.randrange(4))])]
    options += [("limit", str(rng.randrange(1, 5)))] * rng.choice([0, 1, 1])
    options += [("time-quantum", rng.choice(["15s", "1m", "1d"]))] * rng.choice([0, 0, 1])
    options += [("histogram", "yes")] * rng.choice([0, 0, 1])
    return [option for option in options if option[1]]


def spelled(options, spell, rng=None):
    """With `rng`, lists are cut into several options, and have blanks after their commas."""
    for name, value in options:
        if isinstance(value, str):
            yield name, value
            continue
        items = [sign + spell(column) + direction for sign, column, direction in value]
        cut = rng.randrange(len(items)) if rng else 0
        yield from ((name, (rng.choice([",", ", "]) if rng else ",").join(part))
                    for part in (items[:cut], items[cut:]) if part)


def words(pairs):
    return [f"--{name}" if name == "histogram" else f"--{name}={value}" for name, value in pairs]


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 8))])
def test_equal_spellings_give_equal_answers(site, columns, seed):
    rng, answered = random.Random(seed), 0
    window = [("since", WINDOW[1]), ("until", WINDOW[3])]
    for _ in range(60):
        options = window + random_options(rng, columns) + [("format", rng.choice(["json", "csv", "table"]))]

        def other_spelling():
            return list(spelled(options, lambda name: respell(rng, columns, name), rng))

        plain = site.agg.run("report", *words(spelled(options, str)), status=None)
        assert plain.returncode in (0, 2), plain.stderr
        for more in (), ("--server", site.url):
            argv = words(other_spelling())
            assert site.agg.run("report", *argv, *more, status=plain.returncode).stdout == plain.stdout, argv
        pairs = other_spelling()
        answer = site.get("/api/v1/report", pairs)
        assert answer.status == (400 if plain.returncode else 200), (pairs, answer.body)
        assert plain.returncode or answer.body.decode() == plain.stdout, pairs
        answered += not plain.returncode
        limit = dict(pairs).get("limit")
        if limit and not plain.returncode:
            pairs = [pair for pair in pairs if pair[0] != "format"]
            unlimited = site.api("report", [pair for pair in pairs if pair[0] != "limit"])
            assert site.api("report", pairs)["rows"] == unlimited["rows"][:int(limit)], pairs
    assert answered > 40


def test_every_header_that_a_table_prints_can_be_typed(site, columns):
    of_waits = ",".join(columns[name]["header"] for name in WAIT_KEYS)
    by_wait = site.agg.run("report", *WINDOW, "--group-by", of_waits, "--fields", of_waits, "--format", "csv")
    assert by_wait.stdout.splitlines()[0].split(",") == WAIT_KEYS
    columns = [name for name in columns if name not in WAIT_KEYS]
    keys = "--group-by", "ev_name,host_group,vm,vcpu,quantum"
    for more in (), ("--ns",):
        text = site.agg.run("report", *WINDOW, *keys, "--limit", "1", "--fields", ",".join(columns), *more).stdout
        headers = re.split(r"\s{2,}", text.splitlines()[0].strip())
        report = site.agg.json("report", *WINDOW, *keys, "--limit", "1", "--fields", ",".join(headers),
                               "--sort", ",".join(headers))
        assert list(report["rows"][0]) == list(columns)


def test_blanks_still_part_the_items_of_a_list(site):
    row = site.agg.json("report", *WINDOW, "--group-by", "host vm", "-F", "host vm mean_t time Max Time")["rows"][0]
    assert list(row) == ["host", "vm", "mean_t", "time", "max_t"]


@pytest.mark.parametrize("argv, says", [
    (["--group-by", "kernal"], "unknown key to group by 'kernal'; the nearest is 'kernel'"),
    (["--group-by", "rakc"], "the nearest is 'rack'"), (["--group-by", "hots"], "the nearest is 'host'"),
    (["--sort", "avg"], "unknown column 'avg'; the nearest is 'mean_t'"),
    (["--sort", "kernel"], "add kernel to --group-by")])
def test_a_slip_gets_the_nearest_word(site, argv, says):
    for more in (), ("--server", site.url):
        assert says in site.agg.run("report", *argv, *more, status=2).stderr


def test_a_label_that_no_host_has_is_noted(site):
    assert "No host has the label rakc; the nearest is rack." in site.agg.json(
        "report", *WINDOW, "--group-by", "label:rakc")["notes"]


def test_a_slip_is_refused_before_anything_is_read(tmp_path):
    assert "unknown column" in run(AGG, "report", "--data-dir", tmp_path / "none", "-k", "speed", status=2).stderr
    assert "'kernel'" in run(AGENT, "report", os.devnull, "--group-by", "kernal", status=2).stderr
    assert "P99" in run(AGENT, "report", DATA / "recordings" / "intel-6.1.dat", "-k", "samples", "-F", "p99").stdout
