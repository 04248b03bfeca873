"""Options, configuration files, help and completion."""
import subprocess

import pytest

from harness import AGENT, AGG, Aggregator, run
from samples import WINDOW, cell, summary

CLEAN = "host-group = prod\nfields = ev_name, sample\nformat = csv\n"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    agg = Aggregator(tmp_path_factory.mktemp("options") / "data", None)
    agg.load([summary("a", [cell("CPUID", "v", {5: 1})]), summary("b", [cell("CPUID", "v", {5: 2})], group="lab")])
    return agg


def report_with(fleet, tmp_path, text, *argv, **more):
    path = tmp_path / "agg.conf"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return fleet.run("report", *WINDOW, "--config", path, *argv, **more)


@pytest.mark.parametrize("text", [
    CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("\n", "\r"), "\ufeff" + CLEAN, CLEAN.rstrip(),
    CLEAN.replace("\n", "  # why\n\n  \t"), CLEAN.replace("host-group", "Host_Group"),
    CLEAN.replace("prod", '"prod" ; quoted'), CLEAN.replace(" = ", ":\u00a0"), CLEAN.replace("format", "--format"),
    "# " + "long " * 200 + "\n" + CLEAN, b"; caf\xe9\n" + CLEAN.encode(),
    "listen = tcp://127.0.0.1:1\n[top]\nhost = b\n[alert x]\n[Report]\n" + CLEAN,
    CLEAN.replace("prod", "none,\u00a0prod").replace(", ", ",\u00a0"), CLEAN.replace("prod", "none,\tprod"),
    CLEAN + "no-idle  # as in: --no-idle\n",
], ids=range(16))
def test_a_file_as_people_save_it_means_the_same(fleet, tmp_path, text):
    assert report_with(fleet, tmp_path, text).stdout == "ev_name,sample\nCPUID,1\n"


def test_the_command_line_replaces_the_files_values(fleet, tmp_path):
    assert report_with(fleet, tmp_path, CLEAN, "--host-group=lab").stdout == "ev_name,sample\nCPUID,2\n"


def test_a_commands_section_replaces_the_values_at_the_top(fleet, tmp_path):
    text = CLEAN + "[report]\nhost-group = lab\nfields = sample\n"
    assert report_with(fleet, tmp_path, text).stdout == "sample\n2\n"


@pytest.mark.parametrize("text, says", [
    ("\nhostgroup = x", "agg.conf:2: unknown key 'hostgroup'; the nearest is 'host-group'"),
    ("limit = many", "agg.conf:1: --limit: 'many' is not a whole number"),
    ("[reprot]\n", "agg.conf:1: unknown section 'reprot'"),
    (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ("host = " + "x" * 9000, "agg.conf:1: the line is over the limit"),
    ("limit 5", "agg.conf:1: put = between 'limit' and its value"),
    ("[report]\nmax-disk = 1G", "agg.conf:2: report has no option 'max-disk'; it is for serve"),
    ("colour = red", "unknown key 'colour'; the keys are"),
    ('host = "a", "b"', "agg.conf:1: write a list as a, b"), ("host = ['a']", "write a list as a, b"),
], ids=range(10))
def test_a_bad_file_is_refused_with_its_line(fleet, tmp_path, text, says):
    assert says in report_with(fleet, tmp_path, text, status=2).stderr


@pytest.mark.parametrize("argv, says", [
    (["reprot"], "choose from serve, report"), (["report", "--hots", "a"], "the nearest is 'host'"),
    (["report", "--limit"], "needs a value"), (["report", "extra"], "does not expect 'extra'"), ([], "Usage:"),
    (["report", "--since", "1767276300.5"], "has no unit"), (["report", "--since", "15 ago"], "has no unit"),
    (["report", "--top", "5"], "the nearest is 'limit'"), (["report", "--json"], "the nearest is 'format json'"),
    (["report", "--uuid", "x"], "the nearest is 'vm'"), (["report", "-o", "json"], "the nearest is 'format'"),
    (["report", "--verbose"], "unknown option 'verbose'; `report --help` lists"),
    (["report", "--max-disk", "1G"], "report does not take it, unlike serve"),
    (["diff", "--versus"], "the nearest is 'vs'"), (["report", "-host", "a"], "two dashes: --host"),
    (["live"], "the nearest is 'top'"), (["frobnicate"], "'frobnicate'; choose from"),
    (["report", "--event", "pio"], "the nearest is 'ioport'"),
    (["diff", "--fail-above", "0.2"], "could mean 0.2% or 20%"),
])
def test_wrong_usage_exits_with_2(argv, says):
    assert says in run(AGG, *argv, status=2).stderr


def test_csv_says_that_it_leaves_histograms_out(fleet):
    assert "use --format json" in fleet.run("report", *WINDOW, "--histogram", "--format", "csv").stderr


def test_output_that_cannot_be_written_is_a_failure(fleet):
    with open("/dev/full", "w") as full:
        done = subprocess.run([AGG, "report", *fleet.store_options], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 1 and "cannot write" in done.stderr


@pytest.mark.parametrize("program", [AGENT, AGG], ids=["agent", "agg"])
def test_every_command_has_help_that_fits_and_a_place_in_the_man_page(program):
    manual = run(program, "help", "--man").stdout.replace("\\-", "-")
    commands = run(program, "help", "--complete", "").stdout.split()
    assert "report" in commands and "--format" in run(program, "help", "--complete", "report", "--").stdout.split()
    for command in commands:
        text = run(program, command, "--help").stdout
        assert text.startswith(f"Usage: {program.name} {command}") and f"{program.name} {command} [" in manual
        assert all(len(line) <= 80 for line in text.splitlines() if "  kvmstat-" not in line), text
        for option in run(program, "help", "--complete", command, "--").stdout.split():
            assert option in text and option in manual


def test_the_man_page_describes_a_shared_option_once():
    assert run(AGG, "help", "--man").stdout.count("data\\-dir DIR") == 1


def test_completion_knows_columns_and_keys():
    assert run(AGG, "help", "--complete", "report", "--group-by", "host,vm").stdout == \
        "host,vm\nhost,vm_id\nhost,vm_label:KEY\n"
    assert run(AGG, "help", "--complete", "report", "-F", "+p99").stdout == "+p99_t\n+p999_t\n"
