"""The files of VM labels: how the agent reads them, and how `kvmstat-agent labels` writes them."""
import contextlib
import json
import os
import pathlib
import re
import uuid
from xml.sax.saxutils import escape, quoteattr

import pytest

import lab
import live
from harness import AGENT, need, need_programs, run, run_json, wait_until
from live import start_as

kvm, name, start_agent = live.kvm, live.name, live.start_agent

UUID = "0b7e6c1a-52d4-4f0e-9a35-7c1d2e3f4a5b"
SECRET = "hunter2"


def nova(name="web-7", project="acme", version="1.1"):
    owner = (f'<nova:owner><nova:user uuid="u1">{SECRET}</nova:user>'
             f'<nova:project uuid="p-1">{escape(project)}</nova:project></nova:owner>' if project else "")
    return f"""<nova:instance xmlns:nova="http://openstack.org/xmlns/libvirt/nova/{version}">
        <nova:package version="29.0.1"/><nova:name>{escape(name)}</nova:name>
        <nova:flavor name={quoteattr("m1.small")}><nova:memory>2048</nova:memory></nova:flavor>{owner}
        </nova:instance>"""


def status(vm_id=UUID, metadata=nova()):
    return f"""<!-- WARNING: THIS IS AN AUTO-GENERATED FILE. -->
        <domstatus state='running' pid='7'><job><uuid>{uuid.uuid4()}</uuid></job>
        <domain type='kvm' id='1'><name>instance-00000001</name><uuid>{vm_id}</uuid>
        <metadata><x:instance xmlns:x="urn:other"><x:name>{SECRET}</x:name></x:instance>{metadata}</metadata>
        <devices><graphics type='vnc' passwd='{SECRET}'/></devices></domain></domstatus>"""


class Host:
    """The folders of libvirt, Proxmox and the labels, none of which exists yet."""

    def __init__(self, root):
        self.root, self.labels = root, root / "run/labels"
        self.command = [AGENT, "labels", "--vm-labels", self.labels, "--libvirt-dir", root / "libvirt",
                        "--proxmox-dir", root / "pve", "--proxmox-pid-dir", root / "pids"]

    def put(self, path, text):
        path = self.root / path
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(".draft")
        draft.write_bytes(text if isinstance(text, bytes) else text.encode())
        draft.rename(path)

    def files(self):
        return {path.name: dict(line.split(" = ", 1) for line in path.read_text().splitlines() if line[0] != "#")
                for path in self.labels.glob("[!.]*")}

    def write(self, status=0):
        log = run(*self.command, status=status).stderr
        assert SECRET not in log + "".join(path.read_text() for path in self.labels.glob("*"))
        return log


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def history(agg, name):
    """The labels of the VM in each summary that has it, oldest first."""
    lines = [json.loads(line) for line in agg.run("export").stdout.splitlines()]
    return [vm.get("labels", {}) for line in lines if "detail" not in line for vm in line.get("vms", [])
            if vm["vm"] == name]


@pytest.fixture
def measure(host, start_agent):
    return lambda quantum="200ms": start_agent("--event", "userspace", "--time-quantum", quantum, "--vm-labels",
                                               host.labels)


def test_novas_metadata_is_copied_and_nothing_else(host):
    others = [str(uuid.uuid4()) for _ in range(3)]
    assert "found neither" in host.write()
    host.put("libvirt/a.xml", status(UUID.upper()))
    host.put("libvirt/b.xml", status(others[0], nova("db", None, "1.0")))
    host.put("libvirt/c.xml", status(others[1], ""))
    host.put("libvirt/d.xml", status(others[2]))
    host.put("libvirt/a.pid", "7")
    host.put(f"run/labels/{others[2]}", "tenant = mine\n")
    host.write()
    assert host.files() == {
        UUID: {"flavor": "m1.small", "name": "web-7", "project": "acme", "project_id": "p-1"},
        others[0]: {"flavor": "m1.small", "name": "db"}, others[2]: {"tenant": "mine"}}
    for gone in "a", "d":
        (host.root / f"libvirt/{gone}.xml").unlink()
    host.write()
    assert set(host.files()) == {others[0], others[2]}


def test_the_agent_does_not_link_an_xml_parser():
    assert "expat" not in run("ldd", AGENT).stdout


@pytest.mark.parametrize("text, cause", [
    (status()[:-40], "x.xml:"),
    (status("../../escaped"), "no <domstatus><domain><uuid>"),
    ('<!DOCTYPE d [<!ENTITY e SYSTEM "SECRET_FILE">]>' + status().replace("web-7", "&e;"), "DOCTYPE"),
    ("<domstatus>" + " " * 2 ** 24, "16 MiB"),
], ids=["cut", "path", "entity", "large"])
def test_a_status_that_cannot_be_read_is_named_and_costs_no_vm_its_labels(host, text, cause):
    host.put("secret", SECRET)
    host.put("libvirt/x.xml", status())
    host.write()
    before = host.files()
    host.put("libvirt/x.xml", text.replace("SECRET_FILE", str(host.root / "secret")))
    host.put("libvirt/y.xml", status(other := str(uuid.uuid4())))
    assert cause in host.write(status=1)
    assert host.files() == before | {other: before[UUID]}


def test_proxmox_gives_pools_and_tags_of_the_vms_that_are_here(host):
    twin = str(uuid.uuid4())
    host.put("pve/user.cfg", f"user:a@pve:1:0:::::{SECRET}:\n\npool:gold:a comment:100,101,103,200:local:\n"
                             "pool:eu/silver::104,201::\npool:empty::::\npool\n")
    for path, text in {
        "here/100": f"#tags: no\ncipassword: {SECRET}\nsmbios1: serial=eA==,uuid={UUID.upper()}\ntags: web;db, a web\n"
                    f"\n[PENDING]\nsmbios1: uuid={twin}\n[snap]\ntags: old\n",
        "here/101": "name: plain\n", "here/102": "tags: \n",
        "here/103": f"smbios1: uuid={twin}\n", "here/104": f"smbios1: uuid={twin}\n",
        "there/200": "name: stays\n", "there/201": "name: arriving\n",
    }.items():
        host.put("pve/nodes/{}/qemu-server/{}.conf".format(*path.split("/")), text)
    (host.root / "pve/local").symlink_to("nodes/here")
    host.put("pids/201.pid", "7\n")
    host.write()
    expected = {UUID: {"pool": "gold", "tags": "a;db;web"}, "101": {"pool": "gold"}, "103": {"pool": "gold"},
                "104": {"pool": "eu/silver"}, "201": {"pool": "eu/silver"}}
    assert host.files() == expected
    # While the cluster's file system restarts, its folder is empty.
    (host.root / "pve").rename(host.root / "away")
    host.write()
    assert host.files() == expected
    (host.root / "away").rename(host.root / "pve")
    host.put("pve/user.cfg", "")
    host.write()
    assert host.files() == {UUID: {"tags": "a;db;web"}}


def test_a_tenants_text_arrives_as_one_value(agg, host, spawn, name, measure):
    texts = {"x\nproject = other": "x\\x0aproject = other", ' a #1; "b" ': ' a #1; "b" ', '"a", "b"': '"a", "b"',
             "\"it's\" #1": "'it's' #1", "\u00e9" * 200: "\u00e9" * 127, "<&>\u202e": "<&>\\u202e"}
    for number, text in enumerate(texts):
        vm_id = str(uuid.uuid4())
        host.put(f"libvirt/{number}.xml", status(vm_id, nova(text)))
        start_as(spawn, "qemu", "-name", f"{name}-{number}", "-uuid", vm_id)
    host.write()
    assert measure().stop() == 0
    for number, expected in enumerate(texts.values()):
        labels = history(agg, f"{name}-{number}")[0]
        assert (labels["name"], labels["project"]) == (expected, "acme")


def test_labels_follow_libvirt_and_outlast_their_file_for_a_vms_last_quantum(agg, host, spawn, name, measure):
    host.put("libvirt/other.pid", "")
    writer = spawn(*host.command, "--watch")
    writer.wait_for_log("0 of 0 VMs")
    vm = start_as(spawn, "qemu", "-name", name, "-uuid", vm_id := str(uuid.uuid4()))
    agent = measure("1h")
    host.put("libvirt/vm.xml", status(vm_id))
    wait_until(host.files, "the file")
    # The agent logs a wrong file as it reads it, which shows that it has read the others.
    host.put("run/labels/mark-1", "wrong")
    agent.wait_for_log("mark-1")
    checks = run_json(AGENT, "check", "--vm-labels", host.labels, status=None)["checks"]
    assert any(re.search(r"; [1-9]\d* with labels", check["detail"]) for check in checks)
    vm.stop()
    (host.root / "libvirt/vm.xml").unlink()
    wait_until(lambda: not (host.labels / vm_id).exists(), "the file to go")
    host.put("run/labels/mark-2", "wrong")
    agent.wait_for_log("mark-2")
    assert (agent.stop(), writer.stop()) == (0, 0)
    assert history(agg, name)[-1]["project"] == "acme" and agent.log().count("mark-1") == 1


def test_labels_follow_their_file_which_is_found_by_id_or_else_by_name(agg, host, spawn, name, measure):
    def await_labels(labels):
        wait_until(lambda: history(agg, name)[-1:] == [labels], f"the labels {labels}")

    agent = measure()
    start_as(spawn, "qemu", "-name", name, "-id", 987653, "-uuid", vm_id := str(uuid.uuid4()))
    own = {"vmid": "987653"}
    await_labels(own)
    host.put(f"run/labels/{name}", '\ufeff# ours\r\nTeam_ID = "a #1"  # why\r\nvmid = 5\r\npool =\r\n')
    await_labels(own | {"Team_ID": "a #1"})
    host.put(f"run/labels/{vm_id.upper()}", "Tenant: acme")
    await_labels(own | {"tenant": "acme"})
    for path in host.labels.iterdir():
        path.unlink()
    await_labels(own)
    assert agent.stop() == 0


def test_a_wrong_file_is_named_and_gives_no_labels(agg, host, spawn, name, measure):
    wrong = {"no value": "KEY = VALUE", "a b = 1": "a key must be", "a = 1\na = 2": ":2: a has a value",
             "a = " + "x" * 256: "255 bytes", "".join(f"k{n} = 1\n" for n in range(33)): "32 labels",
             "#" * 16385: "16 KiB", "a = 1".encode("utf-16"): "UTF-16", b"a = \xe9": "not UTF-8"}
    for number, text in enumerate(wrong):
        host.put(f"run/labels/file-{number}", text)
    host.put("secret", f"key = {SECRET}")
    (host.labels / name).symlink_to(host.root / "secret")
    os.mkfifo(host.labels / "pipe")
    start_as(spawn, "qemu", "-name", name)
    agent = measure()
    wait_until(lambda: agent.log().count("is left out") == len(wrong) + 2, "the warnings")
    assert agent.stop() == 0 and history(agg, name)[0] == {}
    for number, cause in enumerate(wrong.values()):
        assert [line for line in agent.log().splitlines() if f"file-{number}" in line and cause in line]


def test_a_kubevirt_vm_has_its_namespace(agg, spawn, name, measure):
    start_as(spawn, "/usr/libexec/qemu-kvm", "-name", f"guest=shop_{name},debug-threads=on",
             "-smbios", "type=1,manufacturer=KubeVirt,product=None")
    assert measure().stop() == 0
    assert history(agg, f"shop_{name}")[0] == {"name": name, "namespace": "shop"}


@contextlib.contextmanager
def hung(folder):
    """A FUSE file system whose server never answers."""
    need(os.path.exists("/dev/fuse"), "/dev/fuse")
    folder.mkdir(parents=True, exist_ok=True)
    with open("/dev/fuse", "rb+", 0) as device:
        run("mount", "-i", "-t", "fuse", "-o", f"fd={device.fileno()},rootmode=40000,user_id=0,group_id=0", "hung",
            folder, pass_fds=[device.fileno()])
        try:
            yield
        finally:
            device.close()
            run("umount", "--lazy", "--no-canonicalize", folder)


@pytest.mark.plain  # LeakSanitizer would wait for the thread that hangs.
def test_a_file_system_that_hangs_holds_up_neither_start_nor_measuring_nor_stop(agg, host, spawn, name, measure):
    start_as(spawn, "qemu", "-name", name)
    with hung(host.labels):
        agent = measure()
        wait_until(lambda: len(history(agg, name)) > 5, "summaries")
        assert any("fuse" in path.read_text() for path in pathlib.Path(f"/proc/{agent.pid}/task").glob("*/wchan"))
        assert agent.stop() == 0


DOMAIN = f"""<domain type='kvm'><name>instance-00000001</name><uuid>{UUID}</uuid>
    <metadata>{nova()}</metadata><memory unit='MiB'>32</memory><os><type arch='x86_64'>hvm</type></os>
    <devices><emulator>/usr/bin/qemu-system-x86_64</emulator><controller type='usb' model='none'/>
    <memballoon model='none'/><graphics type='vnc' passwd='{SECRET}'><listen type='none'/></graphics>
    <video><model type='none'/></video></devices></domain>"""
# libvirtd runs QEMU plainly, as root.
LIBVIRT_SETUP = r"""
useradd -r libvirt-qemu || true
mkdir -p /etc/libvirt
printf '%s\n' 'user = "root"' 'group = "root"' 'security_driver = "none"' 'cgroup_controllers = []' 'namespaces = []' \
    'stdio_handler = "file"' >/etc/libvirt/qemu.conf
"""
LIBVIRT = r"""
modprobe -d "$MODULES" overlay
mkdir /tmp/etc /tmp/etc-work
mount -t overlay -o lowerdir=/etc,upperdir=/tmp/etc,workdir=/tmp/etc-work none /etc
for folder in /var/lib /var/log /var/cache; do mount -t tmpfs none $folder; done
""" + LIBVIRT_SETUP + r"""
kvmstat-agg serve --data-dir /tmp/agg --listen 127.0.0.1:9462 2>agg.log &
kvmstat-agent labels --watch 2>labels.log &
libvirtd 2>libvirtd.log &
await grep -q ready agg.log
kvmstat-agent run --aggregator ipc:///tmp/agg/agents.sock --time-quantum 1s 2>agent.log &
agent=$!
await grep -q ready agent.log
await test -S /run/libvirt/libvirt-sock
virsh create "$shared/domain.xml"
seen() { kvmstat-agg export --data-dir /tmp/agg | grep -q "\"$1\""; }
await seen acme
cp /run/libvirt/qemu/instance-00000001.xml status.xml
cp /run/kvmstat-agent/vm-labels/* written
cp /proc/$agent/maps maps
virsh metadata instance-00000001 http://openstack.org/xmlns/libvirt/nova/1.1 --live --key nova \
    --set '<instance><name>web-7</name><owner><project uuid="p-2">globex</project></owner></instance>'
await seen globex
virsh destroy instance-00000001
await sh -c '[ -z "$(ls /run/kvmstat-agent/vm-labels)" ]'
kill $agent; wait $agent
kvmstat-agg export --data-dir /tmp/agg >export.jsonl
"""


@pytest.mark.long
@pytest.mark.lab
def test_a_vm_of_a_real_libvirtd_has_its_project_in_every_quantum(tmp_path):
    need_programs("libvirtd", "virsh")
    (tmp_path / "domain.xml").write_text(DOMAIN)
    results = lab.boot(tmp_path, LIBVIRT)
    seen = [vm.get("labels", {}) for line in map(json.loads, results.text("export.jsonl").splitlines())
            if "detail" not in line for vm in line.get("vms", []) if vm["vm"] == "instance-00000001"]
    assert seen[0] == {"flavor": "m1.small", "name": "web-7", "project": "acme", "project_id": "p-1"}
    assert seen[-1] == {"name": "web-7", "project": "globex", "project_id": "p-2"}
    assert all(labels in (seen[0], seen[-1]) for labels in seen)
    assert SECRET in results.text("status.xml") and SECRET not in results.text("written") + results.text("labels.log")
    assert "expat" not in results.text("maps") and "warning" not in results.text("labels.log")
