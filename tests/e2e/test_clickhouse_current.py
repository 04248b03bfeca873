"""Runs the other ClickHouse tests on a current release: chdb, its makers' embedded build, from npm."""
import os
import sys

import pytest

from harness import BUILD, ROOT, need_programs, run

PACKAGE = "chdb@3.4.0"


@pytest.mark.long
@pytest.mark.timeout(3000)
def test_all_of_it_works_on_a_current_clickhouse():
    need_programs("node", "npm")
    run("npm", "install", "--prefix", BUILD / "chdb", "--ignore-scripts", PACKAGE, timeout=1200)
    modules = [path for path in sorted(ROOT.glob("tests/e2e/test_clickhouse_*.py")) if not path.samefile(__file__)]
    run(sys.executable, "-m", "pytest", "-c", ROOT / "tests/pytest.ini", "-q", "-n", 2, "--dist", "loadfile", *modules,
        "-k", "not killing or 1", timeout=1800,
        env=os.environ | {"KVMSTAT_CHDB": str(BUILD / "chdb/node_modules/chdb"), "KVMSTAT_BUILD": str(BUILD)})
