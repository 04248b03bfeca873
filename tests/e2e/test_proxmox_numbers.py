"""A Proxmox VM has its UUID as its id, and --vm still takes its number: in both stores, and in every command."""
import pytest

from samples import WINDOW, cell, minutes, summary

UUIDS = {"web": "11111111-0000-4000-8000-000000000001", "db": "11111111-0000-4000-8000-000000000002"}
NUMBERS = {"web": "100", "db": "101"}
MINUTE_NS = 60 * 10 ** 9


def minute_of(vm, minute):
    """Each VM has a host of its own, and is three times as slow from minute 30 on."""
    named = {"vm": vm, "vm_id": UUIDS[vm]}
    cells = [cell("MSR_WRITE", vm, {3000 if minute >= 30 else 1000: 10 ** 6}, vm_id=UUIDS[vm]),
             cell("MSR_WRITE", "other", {1000: 10 ** 6})]
    vms = [named | {"labels": {"vmid": NUMBERS[vm]}, "present_ns": MINUTE_NS}, {"vm": "other", "present_ns": MINUTE_NS}]
    return summary(f"pve-{vm}", cells, 60 * minute, group=vm) | {"length_ns": MINUTE_NS, "vms": vms}


@pytest.fixture(scope="module")
def fleet(module_store):
    module_store.load(minute_of(vm, minute) for vm in UUIDS for minute in range(40))
    return module_store


@pytest.mark.parametrize("window, count", [(minutes(3, 5), 2), (minutes(0, 60), 40), (WINDOW, 40)])
@pytest.mark.parametrize("vms, names", [("100", ["web"]), ("100,101", ["db", "web"]), ("10?,!100", ["db"])])
def test_a_report_selects_by_number_at_every_level(fleet, vms, names, window, count):
    report = fleet.json("report", *window, "--vm", vms, "--group-by", "vm_id", "--sort", "vm", "--limit", 2)
    assert [(row["vm"], row["sample"]) for row in report["rows"]] == [(name, count * 10 ** 6) for name in names]
    assert report["coverage"]["hosts_known"] == len(names) and report["notes"] == []


def test_a_number_can_be_left_out(fleet):
    rows = fleet.json("report", *WINDOW, "--vm", "!100", "--group-by", "vm")["rows"]
    assert {row["vm"] for row in rows} == {"db", "other"}


def test_a_diff_selects_by_number(fleet):
    assert fleet.json("diff", "--vm", 100, *minutes(0, 30), "--vs", *minutes(30, 40))["overall"]["ratio"] == 3


@pytest.mark.parametrize("vms, names", [("100", ["web"]), ("101,web", ["db", "web"]), ("102", []), ("!100", ["db"])])
def test_alerts_are_selected_by_number(fleet, vms, names):
    assert sorted(alert["vm"] for alert in fleet.json("alerts", "--backtest", "--vm", vms)["alerts"]) == names
