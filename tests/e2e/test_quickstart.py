"""The README's first command, as a user without root runs it."""
import base64
import os
import re
import urllib.request

import pytest

from harness import BUILD, DIRECT, ROOT, run

pytestmark = pytest.mark.plain
QUICKSTART = ROOT / "deploy" / "quickstart"


def environment(folder):
    return {**os.environ, "KVMSTAT_BUILD": str(BUILD), "TMPDIR": str(folder)}


def test_it_prints_the_examples_that_the_readme_shows_and_leaves_nothing(tmp_path):
    text = run(QUICKSTART, env=environment(tmp_path)).stdout
    shown = re.findall(r"(?s)```console\n(.*?)```", (ROOT / "README.md").read_text())
    assert len(shown) == 2 and all(example in text for example in shown) and "recordings" in text
    assert max(map(len, text.replace(str(tmp_path), "/tmp").splitlines())) <= 100
    assert not list(tmp_path.iterdir())


def test_serve_stays_up_and_says_how_to_reach_the_page(tmp_path, spawn):
    quickstart = spawn(QUICKSTART, "--serve", env=environment(tmp_path))
    quickstart.wait_for_log("Ctrl-C")
    address, password = re.search(r"page is at (\S+)\n.*password (\S+)", quickstart.log()).groups()
    login = {"Authorization": "Basic " + base64.b64encode(f"me:{password}".encode()).decode()}
    with DIRECT.open(urllib.request.Request(address.rstrip("/") + "/api/v1/hosts", headers=login)) as reply:
        assert b"hv-arm" in reply.read()
