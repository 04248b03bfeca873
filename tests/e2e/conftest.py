"""Fixtures that every end-to-end test may use."""
import itertools

import pytest

from browser import Page, chromium
from clickhouse import Cluster
from harness import ROOT, Aggregator, Process, need_programs, run

# Its tests are collected from other modules, so pytest would not explain their failed assertions.
pytest.register_assert_rewrite("store_suite")


@pytest.fixture
def spawn(tmp_path):
    """Starts programs in the background. Afterwards it ends them, and fails if a sanitizer spoke."""
    started = []

    def start(*argv, **more):
        started.append(Process(argv, tmp_path / f"process-{len(started)}.log", **more))
        return started[-1]

    yield start
    try:
        for process in reversed(started):
            process.stop()
    finally:
        for process in started:
            process.child.kill()
    for process in started:
        process.assert_no_sanitizer_spoke()


@pytest.fixture
def agg(tmp_path, spawn):
    return Aggregator(tmp_path / "data", spawn)


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as running:
        yield running


@pytest.fixture
def new_store(cluster, tmp_path, spawn):
    """Makes aggregators, each on an empty ClickHouse store of two shards."""
    numbers = itertools.count()
    return lambda: Aggregator(tmp_path / f"clickhouse-{next(numbers)}", spawn, *cluster.options())


@pytest.fixture(params=["sqlite", "clickhouse"])
def store(request):
    """An aggregator on an empty store of each kind. The one on SQLite is `agg`."""
    return request.getfixturevalue("agg") if request.param == "sqlite" else request.getfixturevalue("new_store")()


@pytest.fixture(scope="module", params=["sqlite", "clickhouse"])
def module_store(request, tmp_path_factory):
    """The same for a module to fill once, and for its tests to read. It cannot serve."""
    options = request.getfixturevalue("cluster").options() if request.param == "clickhouse" else ()
    return Aggregator(tmp_path_factory.mktemp("store") / "data", None, *options)


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """A folder with the Debian packages, the tarballs and the RPMs."""
    need_programs("dpkg-buildpackage", "dh", "rpmbuild")
    folder = tmp_path_factory.mktemp("packages")
    run(ROOT / "deploy/build-portable", folder, timeout=550)
    return folder


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def tab(driver):
    """A page with no server yet. Any error in a script fails the test, as does whatever the security policy blocks."""
    yield Page(driver)
    driver.get("about:blank")
    assert [entry for entry in driver.get_log("browser") if entry["source"] != "network"] == []


@pytest.fixture
def page(tab, site):
    """That page on the server of the module's own fixture `site`."""
    tab.use(site)
    return tab
