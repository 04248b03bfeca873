"""Wrong clocks and wrong dates. tests/unit/test_trusted_time.c has what takes days."""
import time

import pytest

from delivery import BACKLOG, LIVE, SECOND, STORED, Client, request
from wall_clock import Clock

DAY_S = 86400
YEAR_S = 365 * DAY_S


def send(agg, *summaries):
    """Each is (start in seconds, sequence, kind, run)."""
    with Client(agg.local_endpoint) as client:
        for start_s, sequence, kind, run_id in summaries:
            message = request("hv1", sequence=sequence, kind=kind, run_id=run_id, start_ns=start_s * SECOND)
            assert client.ask(message).verdict == STORED


@pytest.mark.plain
def test_a_clock_that_is_a_year_ahead_deletes_nothing_and_the_log_says_what_expires(agg, tmp_path):
    clock, now_s = Clock(tmp_path / "clock"), int(time.time())
    server = agg.serve(env=clock.environment)
    send(agg, *((now_s - days * DAY_S, 1, BACKLOG, days) for days in (1, 10, 30)))
    agg.load([])  # which rolls up at once
    server.wait_for_log("past --keep-minutes 7d")
    clock.set(YEAR_S)
    for start_again in False, True:
        server = agg.serve(env=clock.environment) if start_again else server
        server.wait_for_log("if the clock is wrong, set it")
        time.sleep(1.2)
        assert server.stop() == 0
        assert agg.json("report", "--since", "40d", "--group-by", "vm")["total"]["sample"] == 9


@pytest.mark.parametrize("wrong_s", [YEAR_S, -YEAR_S])
@pytest.mark.parametrize("place", [0, 2, 4])
def test_one_summary_with_a_wrong_date_spoils_no_coverage(agg, wrong_s, place):
    start_s = int(time.time()) - 100
    agg.serve()
    send(agg, *((start_s + at + wrong_s * (at == place), at + 1, LIVE, 7) for at in range(5)))

    def missing(*window):
        return agg.json("report", *window)["coverage"]["missing_quanta"]
    host, = agg.json("hosts")["hosts"]
    assert host["missing_quanta"] <= 1
    assert missing("--since", "300d", "--until", f"@{start_s + 5}") <= 1
    assert 80 < missing("--since", f"@{start_s}", "--until", f"@{start_s + DAY_S}") < 200
    agg.run("hosts", "--forget", "hv1")
    assert missing("--since", f"@{start_s + 5}") == 0
