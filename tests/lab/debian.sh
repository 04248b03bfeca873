# shellcheck shell=bash
# What the emulated hosts share: Debian's kernels and QEMU, unpacked into a cache. Nothing is installed.

# prepare_once CACHE FILE [COMMAND...]: runs COMMAND, or else the caller's `prepare`, in an empty CACHE, unless that
# has made FILE before.
# Of two callers at once, the second waits for the first.
prepare_once() {
	[[ -f $1/$2 ]] && return
	mkdir -p "${1%/*}"
	(
		flock 9
		[[ -f $1/$2 ]] && exit
		rm -rf "$1"
		mkdir "$1"
		cd "$1" || exit
		if (($# > 2)); then "${@:3}"; else prepare; fi
	) 9>"$1.lock"
}

download() {
	apt-get -qq -o APT::Sandbox::User=root download "$@"
}

# from_suite SUITE COMMAND...: runs COMMAND, followed by the options that point apt at another release of Debian.
# That comes from the mirror that this machine uses, through package lists of its own that are removed afterwards.
from_suite() {
	local mirror options
	# shellcheck disable=SC2016 # apt expands it
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
	[[ $mirror ]] || { echo "no Debian mirror is configured, or apt-get update has not run" >&2; return 1; }
	mkdir -p apt/lists/partial
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >apt/sources.list
	options=(-o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State::Lists=$PWD/apt/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD/apt")
	apt-get -qq -o APT::Sandbox::User=root "${options[@]}" update
	"${@:2}" "${options[@]}"
	rm -r apt
}

# download_kernel META [APT OPTION...]: recent kernels come in several packages.
download_kernel() {
	local packages
	mapfile -t packages < <(apt-cache "${@:2}" depends --recurse --important "$1" |
		grep -E '^linux-(image|binary|modules|base)-[0-9].*-amd64$')
	download "${@:2}" "${packages[@]}"
}

# unpack_kernel SERIES MODULE...: makes vmlinuz, root/ with all modules, and initrd/ with busybox and those named.
unpack_kernel() {
	local release module deb
	case $1 in
	5.10) from_suite bullseye download_kernel linux-image-amd64 ;;
	6.1) download_kernel linux-image-amd64 ;;
	newest) from_suite trixie-backports download_kernel linux-image-amd64 ;;
	*) download_kernel "linux-image-$1-amd64" ;;
	esac
	shift
	mkdir -p initrd/{bin,mod}
	for deb in ./linux-*.deb; do dpkg -x "$deb" root && rm "$deb"; done
	[[ -d root/lib ]] || ln -s usr/lib root/lib
	release=$(ls root/lib/modules)
	cp "$(find root -name 'vmlinuz*' -type f)" vmlinuz
	depmod -b root "$release"
	modprobe -d root -S "$release" -a --show-depends "$@" | awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
		while read -r module; do
			xz -dcf "$module" >"initrd/mod/$(basename "${module%.xz}")"
			basename "${module%.xz}" >>initrd/mod/order
		done
	cp "$(command -v busybox)" initrd/bin/
}

# unpack_with_dependencies PACKAGE... [APT OPTION...]: into root/. The cache of apt must be apt/.
unpack_with_dependencies() {
	local deb
	mkdir -p apt/archives/partial
	apt-get -qq -o APT::Sandbox::User=root install --download-only --no-install-recommends "$@"
	for deb in apt/archives/*.deb; do dpkg -x "$deb" root; done
}

# unpack_qemu PACKAGE PROGRAM: makes ./qemu, which runs Debian 13's QEMU on that release's own libraries.
# Debian 12's QEMU 7.2 can go on running code that another emulated CPU has overwritten. Linux patches itself at
# boot, at CPU hotplug and when tracing starts, and then hangs: switching kernel.sched_schedstats on and off while
# the other CPU is busy does it within about a thousand rounds, and not when one thread emulates both CPUs.
# QEMU 10 stopped once in 28,000 rounds, so nested-kvm still watches for a hang.
unpack_qemu() {
	local libraries
	from_suite trixie unpack_with_dependencies "$1"
	libraries=$(dirname "$PWD"/root/usr/lib/*/libc.so.6)
	cat >qemu.tmp <<-RUN
		#!/usr/bin/env bash
		QEMU_MODULE_DIR=${libraries@Q}/qemu exec ${libraries@Q}/ld-linux-* --library-path ${libraries@Q} \\
			${PWD@Q}/root/usr/bin/$2 -L ${PWD@Q}/root/usr/share/qemu -L ${PWD@Q}/root/usr/share/seabios "\$@"
	RUN
	chmod +x qemu.tmp && mv qemu.tmp qemu
}
