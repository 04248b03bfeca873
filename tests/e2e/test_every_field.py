"""A summary with every field set goes from an agent's spool through `serve` to `export` and `--server`."""
import json
import os

import pytest

from delivery import STORED, Agent, Client
from harness import AGG, BUILD, DATA, FOR_EVER, run, run_json
from web import Site

EVERY_FIELD = BUILD / "tests" / "every_field"
WINDOW = ["--since", "2026-01-01T00:00:00Z", "--until", "2026-01-01T00:01:00Z"]
SPOOL_FILE = "0000000001-1767225600000000000.summary"


def contents(text):
    """All that some lines of one summary say, whatever their order and however they are split."""
    facts = []
    for line in map(json.loads, text.splitlines()):
        for name in "cells", "waits", "slow_exits":
            for item in line.pop(name, []):
                labels = line["vms"][item.pop("vm_index")]["labels"] if "vm_index" in item else {}
                facts.append([name, labels, item | {"m2": f"{item.get('m2', 0):.8g}"}])
        if line.get("detail") != "slow_exits":
            facts += [*line.pop("vms"), line | {"format": None}]
    return sorted(json.dumps(fact, sort_keys=True) for fact in facts)


def send_spool(store, spawn, folder, record):
    agent = Agent(spawn, folder, "hv1", "--aggregator", store.endpoint, "--key-file", store.enroll("prod"))
    agent.spool.mkdir(parents=True)
    (agent.spool / SPOOL_FILE).write_bytes(record)
    agent.start().drain()


def test_every_field_reaches_the_export_and_every_measure_a_remote_report(store, spawn, tmp_path):
    line = run(EVERY_FIELD, "jsonl").stdout
    site = Site(store, *FOR_EVER)
    send_spool(store, spawn, tmp_path / "state", run(EVERY_FIELD, "spool", text=False).stdout)
    assert contents(store.run("export", *WINDOW).stdout) == contents(line)

    sent = json.loads(line)
    items = sent["vms"] + [cell for cell in sent["cells"] if cell["event"] == "vmexit"]
    measures = run(EVERY_FIELD, "measures").stdout.split()
    token = {"KVMSTAT_TOKEN": site.token}
    for group_by in "host_group", "host":
        options = ["report", *WINDOW, "--group-by", group_by, "--ev-name", "*", "--fields", ",".join(measures)]
        (row,) = run_json(AGG, *options, "--server", site.url, env=os.environ | token)["rows"]
        assert {name: row[name] for name in measures} == {
            name: sum(item.get(name, 0) for item in items) for name in measures}


def test_the_samples_of_exports_have_every_measure_and_kind_of_wait():
    """The other samples are compared with these. For a released format, add a sample and rewrite none."""
    def names(lines):
        lines = [json.loads(line) for line in lines]
        return ({name for line in lines for item in line.get("vms", []) + line["cells"] for name in item} |
                {wait["kind"] for line in lines for wait in line.get("waits", [])})

    samples = [line for file in (DATA / "formats").glob("export-*.jsonl") for line in file.read_text().splitlines()]
    assert names([run(EVERY_FIELD, "jsonl").stdout]) - names(samples) == set()


@pytest.mark.parametrize("form", ["wire-2.bin", "spool-2.summary", "export-2.jsonl"])
def test_the_samples_of_format_2_open_whole(agg, spawn, tmp_path, form):
    sample = DATA / "formats" / form
    agg.serve(*FOR_EVER)
    if form.startswith("wire"):
        with Client(agg.local_endpoint) as client:
            assert client.ask(sample.read_bytes()).verdict == STORED
    elif form.startswith("spool"):
        send_spool(agg, spawn, tmp_path / "state", sample.read_bytes())
    else:
        agg.run("import", sample)
    assert contents(agg.run("export", *WINDOW).stdout) == contents((DATA / "formats" / "export-2.jsonl").read_text())
