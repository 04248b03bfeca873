# shellcheck shell=bash
# What both emulated hosts share: a Debian kernel, unpacked into a cache. Nothing is installed.

# prepare_once CACHE FILE: runs the caller's `prepare` in an empty CACHE, unless that has made FILE before.
# Of two callers at once, the second waits for the first.
prepare_once() {
	[[ -f $1/$2 ]] && return
	mkdir -p "${1%/*}"
	(
		flock 9
		[[ -f $1/$2 ]] && exit
		rm -rf "$1"
		mkdir -p "$1"/initrd/{bin,mod}
		cd "$1" || exit
		prepare
	) 9>"$1.lock"
}

download() {
	apt-get -qq -o APT::Sandbox::User=root download "$@"
}

# unpack_kernel SERIES MODULE...: makes vmlinuz, root/ with all modules, and initrd/ with busybox and those named.
unpack_kernel() {
	local meta=linux-image-$1-amd64 release module
	[[ $1 == 6.1 ]] && meta=linux-image-amd64
	shift
	download "$(apt-cache depends "$meta" | awk '/Depends/ && !seen++ {print $2}')"
	dpkg -x ./*.deb root
	rm ./*.deb
	release=$(ls root/lib/modules)
	cp "root/boot/vmlinuz-$release" vmlinuz
	depmod -b root "$release"
	modprobe -d root -S "$release" -a --show-depends "$@" | awk '$1 == "insmod" && !seen[$2]++ {print $2}' |
		while read -r module; do
			xz -dcf "$module" >"initrd/mod/$(basename "${module%.xz}")"
			basename "${module%.xz}" >>initrd/mod/order
		done
	cp "$(command -v busybox)" initrd/bin/
}
