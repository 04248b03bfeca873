"""Trouble on an emulated KVM host reaches a real Alertmanager as one alert, with its cause."""
import pytest

import lab
from harness import BUILD, need_programs
from staging import BOOT_LINUX, SERVICES, TOOLS

pytestmark = [pytest.mark.lab, pytest.mark.long]

# The rule is the built-in one, but for its step. `trouble` is called once the guest has 25 steps of a past,
# and lasts for 15 steps after the alert.
WATCH = r"""
echo '{"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}' >alertmanager.yml
prometheus-alertmanager --config.file alertmanager.yml --storage.path alertmanager \
    --web.listen-address 127.0.0.1:9093 --cluster.listen-address= >alertmanager.log 2>&1 &
firing() { busybox wget -qO- http://127.0.0.1:9093/api/v2/alerts; }
await firing
printf '[alert default]\nstep = 3s\n' >agg.conf
serve_options='--config agg.conf --alertmanager http://127.0.0.1:9093'
""" + SERVICES + r"""
sleep 75
firing >before.json
trouble
await grep -q 'is firing' agg.log
sleep 45
firing >after.json
kvmstat-agg alerts --data-dir data --format json >alerts.json
kvmstat-agg export --data-dir data >export.jsonl
"""

HOG = r"""
cp /bin/dash /tmp/bin/hog
start computing storm -k compute
trouble() { spin hog 1; }
"""

CLOCK = BOOT_LINUX + r"""
guest 'while :; do read -r time </proc/uptime; done &'
trouble() { guest "echo acpi_pm >$clocksource"; }
"""


@pytest.mark.parametrize("scene, vm, cause, culprit", [
    pytest.param(HOG, "computing", "host_process", "hog", id="hog"),
    pytest.param(CLOCK, "linux", "emulated_clock", "ACPI PM timer (ioport 0x608:PIN)", id="acpi_pm")])
def test_it_raises_one_alert_with_its_cause(tmp_path, scene, vm, cause, culprit):
    need_programs("prometheus-alertmanager")
    host = lab.boot(tmp_path, TOOLS + scene + WATCH, programs=[BUILD / "tests" / "victim"], is_timed=True)
    assert host.json("before.json") == []
    [alert] = host.json("alerts.json")["alerts"]
    [entry] = host.json("after.json")
    assert alert["kind"] in ("latency", "overhead") and alert["end"] is None
    assert (entry["labels"]["incident"], entry["labels"]["host"]) == (alert["id"], alert["host"])
    assert entry["labels"].get("vm", vm) == vm
    assert (entry["annotations"]["cause"], entry["annotations"]["culprit"]) == (cause, culprit)
