"""The manual is true: its `sh` blocks run, its walk-through prints what it shows, and its commands and links exist."""
import os
import re
import shlex
import time

import pytest

import night
from harness import BUILD, ROOT, json_lines, need_root, run
from samples import cell, summary
from wall_clock import Clock

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# The default folders and ports are the test's own, in namespaces.
PRELUDE = """
mount -t tmpfs none /var/lib
[ ! -d /etc/kvmstat ] || mount -t tmpfs none /etc/kvmstat
ip link set lo up
kvmstat-agg import fleet.jsonl
kvmstat-agg serve --http 9463 2>serve.log &
trap "kill $!" EXIT
timeout 60 sh -c 'until grep -q ready serve.log; do sleep 0.1; done'
"""


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    text = "".join(blocks(page, "(?:text|console)")).replace("\\\n", "")
    return re.findall(r"(?m)^(?:\$ |sudo | *)(kvmstat-ag\w+ \w[^>|#\n]*)", text)


def links(page):
    return re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())


def test_the_other_tests_find_something_to_check():
    assert any(blocks(page, "sh") for page in PAGES[1:]) and any(map(commands, PAGES)) and any(map(links, PAGES))


def two_hours_up_to_now():
    """Six hosts that get a new kernel halfway."""
    epoch_s = int(time.time()) // 60 * 60 - 7200
    for at_s in range(0, 7200, 60):
        for host in range(6):
            cells = [cell("MSR_WRITE", "web-1", {900: 5000}), cell("EPT_MISCONFIG", "db-1", {2100: 900})]
            kernel = "6.1.0-25" if at_s < 3600 else "6.1.0-26"
            yield {**summary(f"hv0{host}", cells, at_s, epoch_s=epoch_s, kernel=kernel), "length_ns": 60 * 10 ** 9}


@pytest.mark.parametrize("page", [page for page in PAGES[1:] if blocks(page, "sh")], ids=lambda page: page.name)
def test_the_shell_blocks_of_a_page_run(page, tmp_path):
    need_root()
    (tmp_path / "fleet.jsonl").write_text(json_lines(two_hours_up_to_now()))
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    done = run("unshare", "--mount", "--net", "bash", "-euc", PRELUDE + "".join(blocks(page, "sh")), cwd=tmp_path,
               env={**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}"})
    assert "No samples" not in done.stdout


def words(text):
    return " ".join(text.replace("\\\n", "").split())


@pytest.mark.plain
def test_the_way_from_a_page_to_the_cause_prints_what_it_shows(agg, tmp_path):
    clock = Clock(tmp_path / "clock")
    environment = night.live(agg, clock, 0, night.PAGED)

    def check(step):
        command, _, shown = step.partition("\n")
        printed = agg.run(*shlex.split(command), env=environment).stdout.replace(f"--data-dir {agg.dir}", "")
        assert re.fullmatch(".*".join(re.escape(words(part)) for part in shown.split("...")), words(printed)), printed

    *diagnosis, confirmation = "".join(blocks(ROOT / "docs" / "paged.md", "console")).split("$ kvmstat-agg ")[1:]
    server = agg.serve(env=environment)
    server.wait_for_log("is firing")
    server.stop()
    for step in diagnosis:
        check(step)
    night.live(agg, clock, night.PAGED, night.CONFIRMED)
    check(confirmation)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_that_need_a_real_fleet_at_least_parse(page):
    for line in commands(page):
        program, command, *argv = shlex.split(line.split(" -- ")[0])
        if "..." not in argv:
            assert run(BUILD / program, command, *argv, "--help").stdout.startswith("Usage:")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
