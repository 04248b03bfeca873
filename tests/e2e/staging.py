"""Pieces of scripts for lab.py that stage trouble for VMs, beside a real agent and aggregator."""

# This comes first. The VMs have CPU 1, and all else has CPU 0.
TOOLS = r"""
taskset -pc 0 $$ >/dev/null
mkdir /tmp/bin
cp "$shared/bin/victim" "$shared/bin/storm" /tmp/bin
PATH=/tmp/bin:$PATH
groups=/sys/fs/cgroup
echo '+cpu +memory' >$groups/cgroup.subtree_control
# start NAME PROGRAM [ARG...]: starts a VM in a cgroup of that name, and sets $vm.
start() {
    mkdir -p "$groups/$1"
    sh -c 'echo $$ >"/sys/fs/cgroup/$0/cgroup.procs"; program=$1; shift
           exec taskset -c 1 "$program" -name "guest=$0,debug-threads=on" "$@"' "$@" >/dev/null &
    vm=$!
    await runs $vm
}
end() { kill -9 "$@"; wait "$@" 2>/dev/null || true; }
spin() { taskset -c "$2" "$1" -c 'while :; do :; done' & }
"""

SERVICES = r"""
start_aggregator lab
mkdir state
kvmstat-agent run --aggregator tcp://127.0.0.1:9462 --key-file lab.key --state-dir state \
    --time-quantum 1s >agent.log 2>&1 &
agent=$!
await grep -q ready agent.log
"""

# One Linux guest under QEMU, which runs the commands that it is sent on its console.
BOOT_LINUX = r"""
mkdir -p root/bin root/dev root/proc root/sys
cp "$(command -v busybox)" /tmp/bin/storm root/bin
cp --parents $(ldd /tmp/bin/storm | grep -o '/[^ ]*') root
cp "${KERNEL%/*}"/initrd/mod/kvm* "${KERNEL%/*}"/initrd/mod/ccp* "${KERNEL%/*}"/initrd/mod/irqbypass* root
echo '#!/bin/busybox sh' >root/init
cat >>root/init <<'INIT'
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev; mount -t proc proc /proc; mount -t sysfs sys /sys
stty -echo
echo READY
while read -r line; do eval "$line"; echo READY; done
INIT
chmod +x root/init
(cd root && find . | cpio -o -H newc --quiet) >/tmp/initrd
mkfifo console.in console.out monitor.in monitor.out
exec 6<>console.in 7<>console.out 8<>monitor.in 9<>monitor.out
start linux qemu-system-x86_64 -accel kvm -cpu qemu64,+x2apic,+svm,+npt -m 256 -nodefaults -display none \
    -no-reboot -serial pipe:console -monitor pipe:monitor -kernel "$KERNEL" -initrd /tmp/initrd \
    -append 'console=ttyS0 earlyprintk=serial loglevel=1 panic=-1 mitigations=off nokaslr cryptomgr.notests'
ready() { timeout 200 sed -u '/READY/q' <&7 >>guest.log; }
guest() { echo "$*" >&6; ready; }
ready
clocksource=/sys/devices/system/clocksource/clocksource0/current_clocksource
"""
