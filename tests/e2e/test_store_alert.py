"""A store that cannot be written raises an alert, and the metrics tell of it and of undelivered alerts."""
import re

from alerting import Webhook
from delivery import LATER, STORED, Client, Disk, request
from harness import Aggregator, wait_until
from web import Site


def metric(site, name):
    return float(re.search(f"^{re.escape(name)} (.*)$", site.get("/metrics").body.decode(), re.M)[1])


def test_a_full_disk_pages_without_the_store_and_is_listed_once_there_is_room(tmp_path, spawn):
    with Webhook() as hook, Disk(tmp_path / "disk", "64m") as disk:
        hook.status = 503
        agg = Aggregator(disk.path / "data", spawn)
        site = Site(agg, "--webhook", hook.url, "--max-disk", "40M")
        wait_until(lambda: b"kvmstat_store_cap_bytes" in site.get("/metrics").body, "the store to be measured")
        assert 0 < metric(site, "kvmstat_store_used_bytes") < metric(site, "kvmstat_store_cap_bytes") == 40 << 20
        assert metric(site, "kvmstat_store_write_ok") == 1
        with Client(agg.local_endpoint) as client:
            disk.fill()
            sequence = next(n for n in range(1, 20000) if client.ask(request(sequence=n)).verdict == LATER)
            assert metric(site, "kvmstat_store_write_ok") == 0
            wait_until(lambda: metric(site, 'kvmstat_notifications_failed_total{receiver="webhook"}'), "a refused page")
            assert metric(site, 'kvmstat_notifications_queued{receiver="webhook"}') == 1
            hook.status = 200
            wait_until(lambda: hook.events, "the page")
            disk.free()
            assert client.ask(request(sequence=sequence)).verdict == STORED
        wait_until(lambda: len(hook.events) == 2, "the alert to end")
        assert [(event["status"], event["alert"]["kind"]) for event in hook.events] == [
            ("firing", "store"), ("resolved", "store")]
        assert "full" in hook.events[0]["alert"]["description"]
        wait_until(lambda: [alert["outcome"] for alert in agg.json("alerts")["alerts"]] == ["recovered"], "its record")
        wait_until(lambda: metric(site, 'kvmstat_notifications_queued{receiver="webhook"}') == 0, "an empty queue")
        assert site.server.stop() == 0
