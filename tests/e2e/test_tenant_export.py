"""`export --vm` and `--vm-label` hand over one tenant's data, whole, and nothing that names another."""
import json
import shlex

import pytest

from harness import Aggregator, wait_until
from samples import WINDOW, between
from store_file import flip_block
from troubles import HEALTHY, MINUTE, asleep_in, exits, held_by, minute, wait

ACME = {"project": "acme", "project_id": "p1"}
# Whatever belongs to the other tenant has this word in it.
RIVAL = {"project": "secret-inc", "project_id": "secret-2"}
SOLD_AT = 40
DAYS_BY_VM = 3


def slow_exit(vm, holder):
    return {"isa": "vmx", "code": 1, "ev_name": "EXTERNAL_INTERRUPT", "vm": vm, "vm_id": f"id-{vm}", "holder": holder,
            "end_offset_ns": MINUTE // 2, "time": 5 * 10 ** 6, "stack": ""}


def lines():
    """Both tenants call a VM web. At minute 40 acme gets i-2 from the other, and the host loses a label."""
    victim = [*HEALTHY, *held_by("vm", "secret-vm", 20), *held_by("vm", "i-2", 1), *held_by("process", "secretd", 5),
              exits("CPUID", 5, 10, "throttled_time"), wait("quota", "/secret.slice/i-1.scope", 5),
              *asleep_in("memory_limit /secret.slice", 5)]
    for number in range(70):
        line = minute(number, {"i-1": victim, "i-2": HEALTHY, "secret-vm": [*HEALTHY, *held_by("vm", "i-1", 9)]},
                      kernel="6.1", **{"reserved_for": "secret-inc"} if number < 20 else {})
        owners = ACME, ACME if number >= SOLD_AT else RIVAL, RIVAL
        for vm, owner, name in zip(line["vms"], owners, ("web", "db", "web")):
            vm["labels"] = owner | {"name": name}
        yield line | {"slow_exits": [slow_exit("i-1", "secret-vm"), slow_exit("secret-vm", "i-1")]}
        yield minute(number, {"secret-far": HEALTHY}, "secret-host")


@pytest.fixture(scope="module")
def store(module_store):
    module_store.load(lines())
    return module_store


def hand_over(store, folder, *selection, fields="+parts,percent_overhead,rate"):
    """Returns the tenant's own store, whose numbers must be the operator's."""
    text = store.run("export", *selection).stdout
    assert "secret" not in text
    theirs = Aggregator(folder / "theirs", None)
    theirs.run("import", "-", input=text)
    for keys, more in ("vm,vm_label:project,ev_name", fields), ("vm,wait_kind", "+time"):
        options = *WINDOW, "--group-by", keys, "--fields", more
        rows = theirs.json("report", *options)["rows"]
        assert rows and rows == store.json("report", *options, *selection)["rows"]
    return theirs


@pytest.mark.parametrize("selection", [("--vm-label", "project=acme"), ("--vm", "i-1"),
                                       ("--vm", "web", "--vm-label", "project_id=p1")])
def test_an_export_has_all_of_one_tenant_and_no_name_of_another(store, tmp_path, selection):
    theirs = hand_over(store, tmp_path, *selection)
    findings = theirs.json("explain", "--vm", "web", *WINDOW)["findings"]
    assert {(finding["cause"], finding["culprit"]) for finding in findings} == {
        ("neighbour_vm", None), ("host_process", None), ("cpu_quota", None), ("memory_limit", None)}
    slow = theirs.json("report", *WINDOW, "--slower-than", "1ms")["rows"]
    assert [(row["vm"], row["holder"]) for row in slow] == [("i-1", "(withheld)")] * 70


def test_a_vm_is_named_to_a_tenant_only_while_it_is_theirs(store):
    assert "i-2" not in store.run("export", "--vm-label", "project=acme", *between(0, 60 * SOLD_AT)).stdout
    line = json.loads(store.run("export", "--vm-label", "project=acme", *between(3600, 3660)).stdout.splitlines()[0])
    assert {each["name"] for each in line["waits"] if each["kind"] == "vm"} == {"", "i-2"}


@pytest.mark.parametrize("vm", ["web", "i-2"])
def test_a_shared_name_and_a_change_of_owner_are_refused_until_an_owner_is_chosen(store, vm):
    done = store.run("export", "--vm", vm, status=2)
    assert not done.stdout and "had 2 owners" in done.stderr and "--vm-label project_id=p1 (acme)" in done.stderr
    assert "secret-inc" in store.run("export", "--vm", vm, "--vm-label", "project_id=*").stdout


def test_an_hour_within_which_a_vm_changed_hands_is_cut_between_its_owners(agg, tmp_path):
    agg.load(lines())
    server = agg.serve("--keep-detail", "1ms", "--keep-minutes", "1ms")
    wait_until(lambda: {line.get("rollup") for line in map(json.loads, agg.run("export").stdout.splitlines())
                        if "slow_exits" not in line} == {"hour"}, "quanta and minutes to expire")
    server.stop()
    theirs = hand_over(agg, tmp_path, "--vm-label", "project=acme")
    (row,) = theirs.json("report", *WINDOW, "--vm", "db", "--group-by", "vm", "--fields", "present_ns")["rows"]
    assert row["present_ns"] == (70 - SOLD_AT) * MINUTE


def test_a_given_name_does_not_bring_a_stranger_s_vm_into_an_export(agg):
    line = minute(0, {"i-1": HEALTHY, "i-2": HEALTHY})
    line["vms"][1]["labels"] = RIVAL | {"name": "i-1"}
    agg.load([line])
    assert "2 VMs had that name" in agg.run("export", "--vm", "i-1", status=2).stderr
    assert "secret" not in agg.run("export", "--vm", "id-i-1").stdout != ""


@pytest.mark.parametrize("project", ["late", pytest.param("steady", marks=pytest.mark.long)])
def test_a_tenant_s_share_of_an_hour_that_is_exported_in_pieces_imports(agg, tmp_path, project):
    def line(number):
        made = minute(number, {f"secret-{number}-{n}": HEALTHY[:1] for n in range(300)} | {"own": HEALTHY})
        made["vms"][-1]["labels"] = {"project": "steady"}
        if number == 58:
            made["vms"][-1]["labels"] = {"project": "late"}
        return made

    agg.load(map(line, range(60)))
    server = agg.serve("--keep-detail", "1ms", "--keep-minutes", "1ms")
    wait_until(lambda: {json.loads(line).get("rollup") for line in agg.run("export", "--vm-label", "project=*")
                        .stdout.splitlines()} == {"hour"}, "quanta and minutes to expire")
    server.stop()
    assert len(agg.run("export").stdout.splitlines()) > 1
    # Rates are over the time that has data, and the late tenant's file has only the last piece.
    hand_over(agg, tmp_path, "--vm-label", f"project={project}", fields="+parts,percent_overhead,present_ns")


def test_slow_exits_are_selected_by_label_and_given_name(store):
    rows = store.json("report", *WINDOW, "--slower-than", "1ms", "--vm", "web", "--vm-label", "project!=acme")["rows"]
    assert [row["vm"] for row in rows] == ["secret-vm"] * 70


def load_vms(agg, *minutes):
    """Each minute maps the names of VMs to their labels."""
    made = [minute(number, dict.fromkeys(vms, HEALTHY)) for number, vms in enumerate(minutes)]
    for line, vms in zip(made, minutes):
        for vm in line["vms"]:
            vm["labels"] = vms[vm["vm"]]
    agg.load(made)


def exported_vms(agg, *selection):
    return {vm["vm"] for line in agg.run("export", *selection).stdout.splitlines() for vm in json.loads(line)["vms"]}


@pytest.mark.parametrize("selection", [("--vm", "i-*"), ("--vm", "i-1,web"), ("--vm-label", "flavor=xl")])
def test_a_vm_without_an_owner_goes_with_a_tenant_s_only_if_each_is_named(agg, selection):
    load_vms(agg, {"i-1": {"flavor": "xl"}, "i-2": {"pool": "gold", "flavor": "xl", "name": "web"}})
    done = agg.run("export", *selection, status=2)
    assert not done.stdout and "i-1 has none" in done.stderr and "Add --vm-label pool=gold" in done.stderr
    assert exported_vms(agg, *selection, "--vm-label", "pool=gold") == {"i-2"}
    assert exported_vms(agg, "--vm", "id-i-1,i-2") == {"i-1", "i-2"}


def test_labels_that_come_late_are_no_second_owner(agg):
    load_vms(agg, {"i-1": {}, "i-2": ACME}, {"i-1": {"project": "acme"}}, {"i-1": ACME})
    assert exported_vms(agg, "--vm", "i-*") == exported_vms(agg, "--vm-label", "project=acme") == {"i-1", "i-2"}


def test_vms_that_lack_one_key_are_still_checked_and_the_refusal_s_remedy_exports_them_all(agg):
    load_vms(agg, {"i-1": {"pool": "gold"}, "i-2": {"namespace": "shop"}})
    said = agg.run("export", "--vm-label", "project=", status=2).stderr
    remedy = shlex.split(said.partition("Add ")[2].partition(" to export them all")[0])
    assert exported_vms(agg, "--vm-label", "project=", *remedy) == {"i-1", "i-2"}


def test_a_damaged_rollup_does_not_hide_a_vm_s_earlier_owner(agg):
    days = [minute(day * 1440, {"i-1": HEALTHY}) for day in range(2)]
    for line, owner in zip(days, (RIVAL, ACME)):
        line["vms"][0]["labels"] = owner
    agg.load(days)
    flip_block(agg, DAYS_BY_VM, days[0]["host"])
    done = agg.run("export", "--vm", "i-1", status=2)
    assert not done.stdout and "had 2 owners" in done.stderr
    done = agg.run("export", "--vm-label", "project=secret-inc")
    assert len(done.stdout.splitlines()) == 1 and not done.stderr


def test_slow_exits_that_are_all_that_is_left_of_another_owner_end_the_export(agg):
    load_vms(agg, {"i-1": ACME})
    vm = {"vm": "i-1", "vm_id": "id-i-1", "labels": RIVAL}
    agg.load([minute(1, {}) | {"detail": "slow_exits", "vms": [vm], "slow_exits": [slow_exit("i-1", "")]}])
    done = agg.run("export", "--vm", "i-1", status=2)
    assert "secret" not in done.stdout and "had 2 owners" in done.stderr


@pytest.mark.parametrize("measured, slow, lacking", [(ACME, {}, "i-secret"), ({}, RIVAL, "i-1")])
def test_slow_exits_that_are_all_that_is_left_of_a_vm_do_not_mix_owned_with_unowned(agg, measured, slow, lacking):
    load_vms(agg, {"i-1": measured})
    vm = {"vm": "i-secret", "vm_id": "id-i-secret", "labels": slow}
    agg.load([minute(1, {}) | {"detail": "slow_exits", "vms": [vm], "slow_exits": [slow_exit("i-secret", "")]}])
    done = agg.run("export", "--vm", "i-*", status=2)
    assert not ("i-1" in done.stdout and "secret" in done.stdout) and f"{lacking} has none" in done.stderr
    assert exported_vms(agg, "--vm", "i-1,i-secret") == {"i-1", "i-secret"}


def without_id(line, pid):
    for item in (*line["vms"], *line["cells"], *line["waits"], *line.get("slow_exits", ())):
        item |= {"vm_id": "", "pid": pid}
    return line


@pytest.mark.parametrize("host, is_refused", [("hv05", False), ("hv06", True)])
def test_slow_exits_of_a_namesake_with_no_id_are_the_same_vm_s_only_on_its_host(agg, host, is_refused):
    measured = [without_id(minute(0, {"i-1": HEALTHY}, "hv05"), 7), minute(0, {"i-2": HEALTHY}, "hv06")]
    for line in measured:
        line["vms"][0]["labels"] = ACME
    slow = {"detail": "slow_exits", "vms": [{"vm": "i-1"}], "slow_exits": [slow_exit("i-1", "")]}
    agg.load([*measured, without_id(minute(1, {}, host) | slow, 8)])
    done = agg.run("export", "--vm", "i-*", status=2 if is_refused else 0)
    assert ("i-1 has none" in done.stderr) == ("slow_exits" not in done.stdout) == is_refused


def test_the_sums_of_a_group_are_not_handed_over(agg):
    agg.load(minute(number, {"secret-vm": HEALTHY}) for number in range(3))
    server = agg.serve(*(word for level in ("detail", "minutes", "hours") for word in (f"--keep-{level}", "1ms")),
                       "--keep-groups", "20000d")
    wait_until(lambda: "secret-vm" not in agg.run("export").stdout, "the data by VM to expire")
    server.stop()
    agg.load([minute(10 * 1440, {"own": HEALTHY})])
    assert exported_vms(agg, "--vm", "!other") == {"own"}
