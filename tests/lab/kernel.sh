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

# download_from_suite SUITE META: the package that META depends on in another release of Debian. It comes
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
	download "${options[@]}" "$(first_dependency "${options[@]}" "$2")"
	rm -r apt
}

first_dependency() {
	apt-cache depends "$@" | awk '/Depends/ && !seen++ {print $2}'
}

# unpack_kernel SERIES MODULE...: makes vmlinuz, root/ with all modules, and initrd/ with busybox and those named.
unpack_kernel() {
	local release module
	case $1 in
	5.10) download_from_suite bullseye linux-image-amd64 ;;
	6.1) download "$(first_dependency linux-image-amd64)" ;;
	*) download "$(first_dependency "linux-image-$1-amd64")" ;;
	esac
	shift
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
