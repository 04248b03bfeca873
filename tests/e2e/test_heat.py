"""The heat map's ratios are like for like, against the time before, whatever the window."""
import pytest

from harness import FOR_EVER
from machines import USUAL, Guest, quantum, scaled
from samples import EPOCH_S, minutes
from web import Site


def window(since, until):
    return {"since": f"@{EPOCH_S + 60 * since}", "until": f"@{EPOCH_S + 60 * until}"}


def fleet(change, onset, until, hosts=4, length=1):
    """`change` gets the guests of hv1 from the onset on. Odd hosts are of a slower model."""
    for host in range(hosts):
        for minute in range(0, until, length):
            exits = scaled(USUAL, latency=(1 + host % 2) * (1 + (minute * 7 + host) % 5 / 100))
            guests = [Guest(f"web-{host}", exits), Guest(f"db-{host}", exits)]
            yield quantum(f"hv{host}", minute, change(*guests) if host == 1 and minute >= onset else guests, length,
                          cpu=f"gen{host % 2}")


def serve(agg, lines):
    agg.load(lines)
    return Site(agg, *FOR_EVER)


def slow_device(web, db):
    return [web, db._replace(exits=scaled(db.exits, "EPT_MISCONFIG", latency=5))]


def flood(web, db):
    return [web, db._replace(exits=db.exits | {"IO_INSTRUCTION": (30000, 5000)})]


def three_clicks(site, times):
    host = site.api("heat", times)["rows"][0]
    vm = site.api("heat", {**times, "host": host["host"], "group-by": "vm_id"})["rows"][0]
    reason = site.api("heat", {**times, "host": host["host"], "vm": vm["vm"], "group-by": "ev_name"})["rows"][0]
    return host, vm, reason


@pytest.mark.parametrize("onset, until", [(10, 20), (20, 90), (125, 130), (70, 400)])
def test_the_top_rows_lead_to_the_cause_however_old_it_is(agg, onset, until):
    site = serve(agg, fleet(slow_device, onset, until))
    for times in window(max(0, until - 60), until), window(until - 4, until):
        host, vm, reason = three_clicks(site, times)
        assert (host["host"], vm["vm"], reason["ev_name"]) == ("hv1", "db-1", "EPT_MISCONFIG")
        assert host["worse"] and vm["worse"]
        assert (reason["measure"], reason["peak"]) == ("latency", pytest.approx(5, abs=0.15))
        assert [row["worse"] for row in site.api("heat", times)["rows"]] == [True, False, False, False]


def test_a_step_has_one_ratio_in_every_window_and_it_is_that_of_diff(agg):
    site = serve(agg, fleet(slow_device, 150, 240))
    whole, zoomed = (site.api("heat", {**times, "time-quantum": "5m"}) for times in (window(0, 240), window(172, 198)))
    assert (zoomed["since"], zoomed["steps"], zoomed["quantum_ns"]) == ("2026-01-01T02:50:00Z", 6, 300 * 10 ** 9)
    assert {row["host"]: row["ratios"] for row in zoomed["rows"]} == {
        row["host"]: row["ratios"][34:40] for row in whole["rows"]}
    top = whole["rows"][0]
    assert (top["since"], top["until"]) == ("2026-01-01T02:30:00Z", "2026-01-01T04:00:00Z")
    ratio = agg.json("diff", "--host", "hv1", *minutes(0, 150), "--vs", *minutes(150, 240))["overall"]["ratio"]
    assert top["ratios"] == pytest.approx([1] * 30 + [ratio] * 18, abs=0.02)


def test_the_map_diff_and_an_alert_give_one_ratio(agg):
    site = serve(agg, fleet(lambda *both: [one._replace(exits=scaled(one.exits, latency=3)) for one in both], 70, 90))
    [alert] = agg.json("alerts", "--backtest", *minutes(0, 90))["alerts"]
    diff = agg.json("diff", "--host", "hv1", *minutes(0, 70), "--vs", *minutes(70, 90))
    top = site.api("heat", {**window(60, 90), "time-quantum": "5m"})["rows"][0]
    assert alert["host"] == top["host"] == "hv1"
    assert [alert["ratio"], diff["overall"]["ratio"], top["peak"]] == pytest.approx([3] * 3, rel=0.03)


HARMLESS = {
    "another mix of exits": lambda web, db: [web, db._replace(exits=scaled(db.exits, "MSR_WRITE", rate=0.01))],
    "a slow VM arrives": lambda web, db: [web, db, Guest("windows", {"EPT_MISCONFIG": (8000, 30000)})],
    "guests go quiet": lambda *both: [one._replace(exits=scaled(one.exits, rate=0.1, latency=1.6), work=0.1)
                                      for one in both],
    "guests get busy": lambda *both: [one._replace(exits=scaled(one.exits, rate=3), work=3, waiting=0.006)
                                      for one in both],
    "all VMs are replaced": lambda *both: [one._replace(name=one.name + "-new") for one in both],
}


@pytest.mark.parametrize("name, hosts", [*((name, 4) for name in HARMLESS), ("a slow VM arrives", 30)])
def test_what_harms_nobody_is_not_worse(agg, name, hosts):
    site = serve(agg, fleet(HARMLESS[name], 80, 110, hosts, length=5))
    result = site.api("heat", {**window(50, 110), "time-quantum": "5m"})
    assert len(result["rows"]) == hosts and not result["notes"]
    assert all(not row["worse"] and row["ratios"] == pytest.approx([1] * 12, abs=0.05) for row in result["rows"])


@pytest.mark.parametrize("hosts", [4, 30])
def test_a_flood_leads_to_its_reason(agg, hosts):
    site = serve(agg, fleet(flood, 80, 200, hosts, length=5))
    host, vm, reason = three_clicks(site, window(140, 200))
    assert (host["host"], vm["vm"], reason["ev_name"]) == ("hv1", "db-1", "IO_INSTRUCTION")
    assert {row["measure"] for row in (host, vm, reason)} == {"overhead"}
    assert not site.api("heat", {**window(140, 200), "measure": "latency"})["rows"][0]["worse"]
    # The link of its alert selects the reason, which has no past.
    selected = three_clicks(site, {**window(140, 200), "ev-name": "IO_INSTRUCTION"})
    assert [(row["worse"], row["measure"]) for row in selected] == [(True, "overhead")] * 3
    assert selected[1]["vm"] == "db-1"


@pytest.mark.parametrize("waiting, is_worse", [(0.011, False), (0.1, True)])
def test_waiting_counts_above_its_floor(agg, waiting, is_worse):
    site = serve(agg, fleet(lambda *both: [one._replace(waiting=waiting) for one in both], 20, 40))
    [row] = site.api("heat", {**window(0, 40), "host": "hv1"})["rows"]
    assert (row["worse"], row["measure"] == "waiting") == (is_worse, is_worse)


def test_a_host_of_short_lived_vms_is_set_against_its_own_past(agg):
    site = serve(agg, (quantum("ci", minute, [Guest(f"job-{minute // 4}", scaled(USUAL, latency=factor))])
                       for minute, factor in enumerate([1] * 80 + [3] * 20)))
    assert site.api("heat", {**window(60, 100), "time-quantum": "10m"})["rows"][0]["ratios"] == [1, 1, 3, 3]


def test_a_flood_of_fast_exits_hides_no_slow_reason(agg):
    def masked(web, db):
        return [web, db._replace(exits=scaled(slow_device(web, db)[1].exits, "MSR_WRITE", rate=20))]

    site = serve(agg, fleet(masked, 20, 40))
    top = site.api("heat", {**window(0, 40), "measure": "latency"})["rows"][0]
    assert (top["host"], top["worse"]) == ("hv1", True)


def test_a_vm_that_has_moved_in_keeps_its_past(agg):
    def guests(host, minute):
        mover = Guest("mover", scaled(USUAL, latency=10 if minute < 130 else 30))
        return [Guest(f"own-{host}", USUAL)] + [mover] * (host == (minute >= 130))

    site = serve(agg, (quantum(f"hv{host}", minute, guests(host, minute), 5, cpu="x")
                       for host in range(2) for minute in range(0, 150, 5)))
    host, vm, reason = three_clicks(site, window(120, 150))
    assert (host["host"], vm["vm"], vm["peak"], reason["peak"]) == ("hv1", "mover", 3, 3)


def test_an_empty_store_and_wrong_parameters(agg):
    site = Site(agg)
    assert site.api("heat")["rows"] == []
    assert site.api("sides", {"compare": "host"}) == {"values": [], "a": None, "b": None}
    assert site.api("heat", {"since": "@0", "time-quantum": "1ms"})["steps"] <= 1001
    for path in "heat?group-by=vcpu", "heat?measure=p99", "sides?compare=class":
        assert site.get(f"/api/v1/{path}").status == 400


@pytest.mark.parametrize("old, new, moved_at", [("6.9.12", "6.12.9", 20), ("6.9.12", "6.12.9", 0), ("b7f", "a01", 5)])
def test_the_newer_value_of_a_label_is_b(agg, old, new, moved_at):
    """The hosts that have moved before the data begins leave only the order of versions."""
    site = serve(agg, (quantum(f"hv{host}", minute, [Guest(f"vm{host}", USUAL, labels={"image": value})], kernel=value)
                       for host in range(4) for minute in range(40)
                       for value in [new if host < 2 and minute >= moved_at else old]))
    expected = {"values": [old, new], "a": old, "b": new}
    assert site.api("sides", {**window(30, 40), "compare": "label:kernel"}) == expected
    assert site.api("sides", {**window(0, 40), "compare": "vm_label:image"}) == expected
    assert site.api("sides", {**window(30, 40), "compare": "label:kernel", "host": "hv0"})["values"] == [new]
