"""The emulator is killed under a working aggregator, and its disk image holds all that was acknowledged."""
import json
import os
import random
import shutil
import signal
import subprocess

import pytest

from harness import AGG, BUILD, LAB, need_programs, need_root, run, wait_until

pytestmark = [pytest.mark.long, pytest.mark.lab, pytest.mark.timeout(1800)]

# The folder is shared with this machine, so what is written there has outlived the cut.
SCRIPT = r"""
set -eu
modprobe -d "$MODULES" -a virtio_blk ext4 crc32c_generic
mkdir /tmp/disk
mount /dev/vda /tmp/disk
store="--data-dir /tmp/disk/data"
[ -d /tmp/disk/data ] || { ./kvmstat-agg import $store /dev/null; sync; }
$WRAPPER ./kvmstat-agg serve $store --listen none 2>serve.log &
until grep -q ready serve.log; do kill -0 $!; sleep 0.1; done
./kvmstat-agg verify $store
./kvmstat-agg report $store --since 2026-01-01 --until 2026-02-01 --group-by vm --format json >found.json
exec ./acknowledged ipc:///tmp/disk/data/agents.sock "$FIRST" >acknowledged.txt
"""


def boot_and_cut(folder, first, count, wrapper):
    """Returns the summaries that the store had at the start, and those that were acknowledged before the cut."""
    log = folder / "acknowledged.txt"
    log.write_text("")
    argv = [LAB / "nested-kvm", "-c", "1", "-m", "512", "-d", "disk.img", "env", f"FIRST={first}", f"WRAPPER={wrapper}",
            "sh", "script"]
    with subprocess.Popen(argv, cwd=folder, stdout=subprocess.PIPE, text=True) as lab:
        try:
            wait_until(lambda: lab.poll() is not None or log.read_text().count("\n") >= count, "acknowledgements", 300)
            assert lab.poll() is None, lab.stdout.read() + (folder / "serve.log").read_text()
        finally:
            if lab.poll() is None:
                os.kill(int((folder / "disk.img.pid").read_text()), signal.SIGKILL)
    rows = json.loads((folder / "found.json").read_text())["rows"]
    assert {row["sample"] for row in rows} <= {1}
    return {int(row["vm"]) for row in rows}, set(map(int, log.read_text().split("\n")[:-1]))


def lost_in_cuts(folder, cuts, wrapper=""):
    need_root()
    need_programs("mkfs.ext4", "qemu-system-x86_64")
    run("mkfs.ext4", "-q", folder / "disk.img", "256M")
    for program in AGG, BUILD / "tests" / "acknowledged":
        shutil.copy(program, folder)
    (folder / "script").write_text(SCRIPT)
    chance, promised, lost = random.Random(1), set(), set()
    for _ in range(cuts + 1):
        # The one that was on its way is sent again, as an agent would.
        found, acknowledged = boot_and_cut(folder, max(promised, default=0) + 1, chance.randrange(5, 150), wrapper)
        lost |= promised - found
        promised |= acknowledged
    print(f"{len(promised)} were acknowledged, and {len(lost)} lost")
    return lost


def test_nothing_that_was_acknowledged_is_lost_in_20_power_cuts(tmp_path):
    assert lost_in_cuts(tmp_path, 20) == set()


def test_without_syncing_a_power_cut_loses_what_was_acknowledged(tmp_path):
    need_programs("eatmydata")
    assert lost_in_cuts(tmp_path, 1, "eatmydata")
