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

# download_from_suite SUITE META: the kernel that META stands for in another release of Debian. It comes
# from the mirror that this machine uses, through package lists of its own that are removed afterwards.
download_from_suite() {
	local mirror options
	# shellcheck disable=SC2016 # apt expands it
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
	[[ $mirror ]] || { echo "no Debian mirror is configured, or apt-get update has not run" >&2; return 1; }
	mkdir -p apt/lists/partial
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $1 main" >apt/sources.list
	options=(-o "Dir::Etc::SourceList=$PWD/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
		-o "Dir::State::Lists=$PWD/apt/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$PWD/apt")
	apt-get -qq -o APT::Sandbox::User=root "${options[@]}" update
	download_kernel "$2" "${options[@]}"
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
	5.10) download_from_suite bullseye linux-image-amd64 ;;
	6.1) download_kernel linux-image-amd64 ;;
	newest) download_from_suite trixie-backports linux-image-amd64 ;;
	*) download_kernel "linux-image-$1-amd64" ;;
	esac
	shift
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
