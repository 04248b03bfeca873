"""Fixtures that every end-to-end test may use."""
import pytest

from harness import Aggregator, Process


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
