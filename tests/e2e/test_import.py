"""Files as people really write them, and what `import` says about bad ones."""
import gzip
import json
import shlex

import pytest

from harness import AGG, run, run_json
from samples import WINDOW, cell, summary

LINES = [summary("hv1", [cell("MSR_WRITE", "wéb", {800: 1, 900: 1, 1000: 1})], at_s) for at_s in (0, 10, 20)]
CLEAN = "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in LINES)
COVER = {"start": LINES[1]["start"], "length_ns": 6 * 10 ** 10, "quantum_ns": 10 ** 10}


def with_cell(**changes):
    return LINES[1] | {"cells": [LINES[1]["cells"][0], LINES[1]["cells"][0] | changes]}


@pytest.mark.parametrize("text", [
    CLEAN.replace("\n", "\r\n"),
    "".join("\ufeff" + line for line in CLEAN.splitlines(True)),
    CLEAN.replace("\n", "\n \n\n").strip(),
    "\n".join(json.dumps(line, indent=2, sort_keys=True) for line in LINES),
    CLEAN.replace("10000000000", "1e10").replace('"sample": 3', '"sample": 3.0').replace("2700", '"2700"'),
    CLEAN.replace("[[800, 1], [900, 1], [1000, 1]]", "[[1000, 1], [70, 0], [801, 1], [900, 1]]"),
    CLEAN.replace('"vm":', '"vm_id": null, "colour": {"a": [1]}, "vm":'),
    CLEAN.replace("T00:", "T01:").replace("Z", "+01:00"),
], ids=["crlf", "bom", "blank-lines", "indented", "numbers", "disorder", "other-fields", "zone"])
def test_a_file_as_people_save_it_reads_as_a_clean_one(agg, text):
    agg.run("import", "-", input=text)
    rows = agg.json("report", *WINDOW, "--group-by", "vm", "-F", "vm,sample,time,stddev_t")["rows"]
    assert rows == [{"vm": "wéb", "sample": 9, "time": 8100, "stddev_t": pytest.approx(7500 ** 0.5, abs=1e-3)}]
    assert "left out 3" in agg.run("import", "-", input=CLEAN).stderr


def test_the_command_that_an_import_suggests_shows_its_data(agg):
    suggested = agg.run("import", "-", input=CLEAN).stderr.split("with: kvmstat-agg")[1]
    assert run_json(AGG, *shlex.split(suggested))["total"]["sample"] == 9


def test_the_suggested_command_works_in_another_folder(tmp_path):
    suggested = run(AGG, "import", "-", "--data-dir", "near", input=CLEAN, cwd=tmp_path).stderr.split("kvmstat-agg")[-1]
    assert run_json(AGG, *shlex.split(suggested), cwd="/")["total"]["sample"] == 9


def test_a_bucket_may_occur_twice(agg):
    agg.load([summary("hv1", [cell("CPUID", "web", {1000: 2, 1001: 3})])])
    assert json.loads(agg.run("export").stdout)["cells"][0]["histogram"] == [[1000, 5]]


def test_an_access_is_known_by_its_name(agg):
    agg.load([summary("hv1", [cell("CPUID", "web", {1000: 1}, event="ioport", code=0xcf8, ev_name=name)
                              for name in ("0xcf8:POUT", "0xcf8:PIN")])])
    assert len(agg.json("report", *WINDOW, "--event", "ioport")["rows"]) == 2


@pytest.mark.parametrize("bad, message", [
    (LINES[1] | {"host": None}, "host: is missing"),
    (LINES[1] | {"host": ""}, "host: must not be empty"),
    (LINES[1] | {"host": "a\0b"}, "host: must not hold a NUL"),
    (LINES[1] | {"start": "yesterday"}, "start: "),
    (LINES[1] | {"length_ns": 0}, "length_ns: "),
    (LINES[1] | {"labels": {"rack": 7}}, 'labels: the value of "rack" must be text'),
    (LINES[1] | {"cells": [7]}, "cells[0]: must be an object"),
    (LINES[1] | {"run": 5}, "sequence: is missing"),
    (LINES[1] | {"rollup": "hour"}, "covers: "),
    (LINES[1] | {"rollup": "minute", "covers": [COVER]}, "covers: a quantum starts outside the minute"),
    (LINES[1] | {"rollup": "hour", "covers": [COVER | {"length_ns": 0}]}, "covers: a host's rollup must"),
    (LINES[1] | {"rollup": "hour", "covers": [COVER | {"quantum_ns": 11}]}, "covers[0].length_ns: must be a multiple"),
    (LINES[1] | {"host": "", "detail": "group"}, "rollup: must be minute"),
    (LINES[1] | {"start": "2262-04-11T00:00:00Z"}, "start: "),
    (LINES[1] | {"format": 3}, "format: a newer release"),
    (with_cell(sample=-3), "cells[1].sample: must be a whole number"),
    (with_cell(sample=4, time=3600), "cells[1].histogram: its counts add up to 3"),
    (with_cell(min_t=2000), "cells[1].min_t: "),
    (with_cell(time=2 ** 130), "cells[1].time: "),
    (with_cell(isa="x86"), "cells[1].isa: "),
    (with_cell(histogram=[800, 1]), "cells[1].histogram: must be pairs"),
    (with_cell(m2=float("nan")), "not valid JSON near column"),
    (json.dumps(LINES[1])[:-9], "it ends in the middle"),
    ('{"cells": ' + "[" * 99, "it is nested far deeper"),
], ids=lambda value: value[:24] if isinstance(value, str) else "")
def test_a_bad_line_is_named_and_the_corrected_file_goes_in(agg, bad, message):
    first, _, last = CLEAN.splitlines()
    text = "\n".join([first, "", bad if isinstance(bad, str) else json.dumps(bad), last])
    assert f"line 3: {message}" in agg.run("import", "-", input=text, status=1).stderr
    assert "imported 2 summaries" in agg.run("import", "-", input=CLEAN).stderr


@pytest.mark.parametrize("data, remedy", [
    (CLEAN.encode("utf-16"), "iconv"), (CLEAN.encode("utf-16-le"), "iconv"), (gzip.compress(CLEAN.encode()), "zcat"),
    (json.dumps(LINES).encode(), "jq -c"), (CLEAN.encode("latin-1"), "vm: not UTF-8"),
], ids=["utf-16", "utf-16-bare", "gzip", "array", "latin-1"])
def test_another_kind_of_file_gets_the_cause(agg, tmp_path, data, remedy):
    (tmp_path / "file").write_bytes(data)
    assert remedy in agg.run("import", tmp_path / "file", status=1).stderr


def test_a_missing_file_makes_no_store(agg):
    assert "cannot read nowhere.jsonl" in agg.run("import", "nowhere.jsonl", status=1).stderr
    assert not agg.dir.exists()


def test_an_export_that_cannot_be_written_fails(agg):
    agg.load(LINES)
    failed = run("sh", "-c", '"$@" >/dev/full', "sh", AGG, "export", "--data-dir", agg.dir, status=1)
    assert "incomplete" in failed.stderr
