# shellcheck shell=bash
# A private tree of Debian's arm64 packages: the sysroot of the cross-build and the /usr of the
# arm64 guest. The machine's own packages and architectures stay as they are.

ARM64_ROOT=$SIDELIGHT_CACHE/arm64-root
# How the tree's file `packages` names each package and its source.
# shellcheck disable=SC2016 # for dpkg
PACKAGE_FORMAT='${Package} ${source:Package}=${source:Version}\n'
# What the tests and the guest's first process run.
ARM64_PROGRAMS=(bash dash coreutils grep sed mount util-linux kmod iproute2 busybox-static gcc g++
	python3 python3-pytest)

# arm64_apt PROGRAM ARGUMENT...: apt-get or apt-cache with the machine's sources, as if on an empty arm64 system.
arm64_apt() {
	local state=$SIDELIGHT_CACHE/arm64-apt
	mkdir -p "$state"/{lists,archives}/partial
	"$1" -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root \
		-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state" "${@:2}"
}

fill_arm64_root() {
	local directory package archives=$SIDELIGHT_CACHE/arm64-apt/archives
	arm64_apt apt-get update
	arm64_apt apt-get install -y --download-only --no-install-recommends "${BUILD_LIBRARIES[@]}" \
		"${ARM64_PROGRAMS[@]}"
	for directory in bin sbin lib; do
		mkdir -p "usr/$directory"
		ln -s "usr/$directory" "$directory"
	done
	for package in "$archives"/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink
		dpkg-deb -W --showformat "$PACKAGE_FORMAT" "$package" >>packages
		rm "$package"
	done
	# Compiling Python's library anew for every program is slow under emulation.
	"$PYTHON" -m compileall -qq usr/lib/python3*/ || true
}

need_arm64_root() {
	fill_once "$ARM64_ROOT" "Debian's arm64 packages" fill_arm64_root
}

# build_arm64 [CMAKE_OPTION...]: cross-builds a static build/arm64/sidelight.
build_arm64() {
	need_build_packages
	need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	need_arm64_root
	build "$ROOT/build/arm64" -DSIDELIGHT_STATIC=ON -DCMAKE_SYSROOT="$ARM64_ROOT" \
		--toolchain "$ROOT/cmake/arm64.cmake" "$@"
}
