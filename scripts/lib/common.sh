# shellcheck shell=bash
# Shared by every script: where things are, and how to install what is missing.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# World-readable, because some tests run its programs as another user.
export SIDELIGHT_CACHE=${SIDELIGHT_CACHE:-/var/cache/sidelight}
# Debian's own interpreter: the one that sees the python3-* packages.
PYTHON=/usr/bin/python3
export ROOT PYTHON
export PYTHONDONTWRITEBYTECODE=1
PATH=$PATH:/usr/sbin:/sbin
BUILD_LIBRARIES=(libc6-dev libbpf-dev libelf-dev libdw-dev libzstd-dev zlib1g-dev liblzma-dev
	libbz2-dev libsqlite3-dev libevent-dev libcapstone-dev libiberty-dev uthash-dev libyajl-dev)

say() {
	printf '%s\n' "$*" >&2
}

die() {
	say "${0##*/}: $*"
	exit 1
}

# need_root WHY
need_root() {
	((EUID == 0)) || die "$1 needs root. Run it with sudo."
}

need_cache() {
	[[ -d $SIDELIGHT_CACHE ]] || install -d -m 755 "$SIDELIGHT_CACHE"
}

# fill_once DIRECTORY WHAT FUNCTION: runs FUNCTION in a new directory of the cache, which appears
# under its name only when whole.
fill_once() {
	[[ -d $1 ]] && return 0
	need_root "fetching $2"
	need_cache
	(
		flock 9
		[[ -d $1 ]] && exit 0
		say "fetching $2"
		rm -rf "$1.part"
		mkdir "$1.part"
		cd "$1.part" || exit
		"$3"
		mv "$1.part" "$1"
	) 9>"$1.lock"
}

missing_packages() {
	local installed package
	installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' "$@" 2>/dev/null || true)
	for package; do
		[[ $'\n'$installed$'\n' == *$'\n'"installed $package"$'\n'* ]] || echo "$package"
	done
}

# need_packages PACKAGE...: installs those that are missing. Safe to call from parallel jobs.
need_packages() {
	local missing
	command -v dpkg-query >/dev/null || die "this is not Debian. Install the equivalents of: $*"
	mapfile -t missing < <(missing_packages "$@")
	((${#missing[@]})) || return 0
	need_root "installing ${missing[*]}"
	need_cache
	say "installing ${missing[*]}"
	(
		flock 9
		export DEBIAN_FRONTEND=noninteractive
		local apt=(apt-get -qq -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0)
		local install=("${apt[@]}" install -y --no-install-recommends "${missing[@]}")
		# The package lists are refreshed only when they turn out to be absent or stale.
		"${install[@]}" 2>/dev/null || { "${apt[@]}" update && "${install[@]}"; }
	) 9>"$SIDELIGHT_CACHE/apt.lock" >/dev/null </dev/null || die "cannot install ${missing[*]}"
}

# need_build_packages: everything that cmake looks for.
need_build_packages() {
	need_packages gcc make cmake ninja-build clang llvm bpftool "${BUILD_LIBRARIES[@]}"
}

# build DIRECTORY [CMAKE_OPTION...]: configures and builds, speaking only of failures.
build() {
	local directory=$1 generator=(-G Ninja) log
	shift
	[[ -f $directory/CMakeCache.txt ]] && generator=()
	log=$(cmake -S "$ROOT" -B "$directory" "${generator[@]}" "$@" 2>&1 &&
		cmake --build "$directory" -j "$(nproc)" 2>&1) || {
		say "$log"
		die "the build in $directory failed"
	}
}

# give_back PATH...: what sudo made inside the checkout belongs to the user who ran it.
give_back() {
	[[ -n ${SUDO_UID:-} ]] || return 0
	chown -R "$SUDO_UID:${SUDO_GID:-$SUDO_UID}" "$@" 2>/dev/null || true
}

# need_sidelight: sets SIDELIGHT to an up-to-date binary, unless the caller chose one.
need_sidelight() {
	[[ -n ${SIDELIGHT:-} ]] && return 0
	need_build_packages
	build "$ROOT/build"
	give_back "$ROOT/build"
	export SIDELIGHT=$ROOT/build/sidelight
}
