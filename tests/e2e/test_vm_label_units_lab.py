"""The installed units, under systemd and with no settings for labels: a real libvirtd, and an /etc/pve that fails."""
import os

import pytest

from harness import BUILD, need_programs, run
from test_packages import with_systemd
from test_vm_label_files import DOMAIN, LIBVIRT_SETUP

pytestmark = [pytest.mark.lab, pytest.mark.long]

INSTALL = r"""
trap 'journalctl -b -u "kvmstat*" >journal.log; tail -n 30 ./*.log; cp ./* /mnt/out' EXIT
cp -r /mnt/packages/* /
systemd-sysusers /usr/local/lib/sysusers.d/kvmstat-*.conf
systemctl daemon-reload
systemctl start kvmstat-agg
kvmstat-agg enroll --host-group prod >/etc/kvmstat/agent.key
chmod 600 /etc/kvmstat/agent.key
printf 'aggregator = 127.0.0.1\nengine = tracefs\ntime-quantum = 1s\n' >/etc/kvmstat/agent.conf
"""

# As at boot, the units start before libvirtd has made its folder.
OPENSTACK = LIBVIRT_SETUP + r"""
systemctl start kvmstat-agent
await systemctl is-active kvmstat-agent-labels
# libvirtd would probe each emulator, which is slow here.
find /usr/bin -name 'qemu-system-*' ! -name qemu-system-x86_64 -delete
libvirtd 2>libvirtd.log &
await test -S /run/libvirt/libvirt-sock
virsh create /mnt/domain.xml
await sh -c 'kvmstat-agg vms --vm-label project=acme | grep -q web-7'
kvmstat-agg vms --vm-label project=acme --format json >vms.json
"""

# A FUSE file system whose server never answers, and then one whose server has died.
PROXMOX = r"""
counted() { kvmstat-agg report --vm "$1" --ev-name io -F sample --format csv | grep -x 500; }
top_mount() { grep ' /etc/pve ' "/proc/$1/mounts" | tail -n 1 | cut -d ' ' -f 3; }
# measures NAME: if the agent starts and counts a VM of that name, notes what it and the host have at /etc/pve.
measures() {
    timeout 60 systemctl restart kvmstat-agent || return 0
    storm -name "guest=$1" -n 500 -d 1000
    await counted "$1"
    echo "$1" "$(top_mount "$(systemctl show -P MainPID kvmstat-agent)")" "$(top_mount 1)" >>measured
}
touch measured
modprobe -d "$(dirname "$KERNEL")/root" fuse
mkdir -p /etc/pve
exec 9<>/dev/fuse
mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions hung /etc/pve
measures hung
exec 9>&-
measures dead
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--strip", env=os.environ | {"DESTDIR": str(folder)})
    return folder


def test_the_agent_starts_and_measures_while_etc_pve_hangs_or_is_dead(installed, tmp_path):
    measured = with_systemd(tmp_path, installed, INSTALL + PROXMOX, 520).text("measured")
    assert measured.splitlines() == ["hung tmpfs fuse", "dead tmpfs fuse"]


def test_an_openstack_vm_has_its_project(installed, tmp_path):
    need_programs("libvirtd", "virsh")
    (tmp_path / "domain.xml").write_text(DOMAIN)
    vms = with_systemd(tmp_path, installed, INSTALL + OPENSTACK, 520).json("vms.json")["vms"]
    assert [(vm["vm"], vm["labels"]) for vm in vms] == [
        ("instance-00000001", {"flavor": "m1.small", "name": "web-7", "project": "acme", "project_id": "p-1"})]
