"""Fixtures that every end-to-end test may use."""
import pytest

from browser import Page, chromium
from harness import ROOT, Aggregator, Process, need_programs, run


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
        assert "Sanitizer" not in process.log() and "runtime error:" not in process.log(), process.log()


@pytest.fixture
def agg(tmp_path, spawn):
    return Aggregator(tmp_path / "data", spawn)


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
