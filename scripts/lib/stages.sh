# shellcheck shell=bash
# The stages of scripts/test. Each runs in the repository's root, and stops at its first error.

# How far clang-tidy's analyzer follows a function's paths. Its own default takes six times as long.
export TIDY_NODES=20000

need_test_packages() {
	need_packages g++ binutils libcmocka-dev clang-format clang-tidy shellcheck python3 \
		python3-pip python3-venv python3-pytest sudo zstd libibverbs-dev librdmacm-dev
}

pytest() {
	"$PYTHON" -m pytest tests/e2e -q "$@"
}

# c_files PATTERN...
c_files() {
	local pattern
	for pattern; do
		find bpf vmlinux user tests -name "$pattern"
	done
}

stage_style() {
	local ruff
	c_files '*.[ch]' '*.cc' '*.cpp' '*.cu' | xargs clang-format --dry-run -Werror
	grep -rlE '^#(!/bin/(ba)?sh| shellcheck shell=)' scripts .ci cmake deploy tests |
		xargs shellcheck -x
	ruff=$(PYTHONPATH=tests "$PYTHON" -c 'from support import provision; print(provision.ruff())')
	"$ruff" check --no-cache
	"$ruff" format --no-cache --check
	"$PYTHON" scripts/lib/includes.py
}

build_sanitized() {
	build build/sanitize -DSIDELIGHT_WERROR=ON -DSIDELIGHT_SANITIZE=ON -DSIDELIGHT_TESTS=ON
}

stage_unit() {
	build_sanitized
	ctest --test-dir build/sanitize --output-on-failure --no-tests=error -j "$(nproc)"
}

# BPF programs and the tests' own programs are not in the compilation database.
tidy_file() {
	local arch=x86 how
	[[ $(uname -m) == aarch64 ]] && arch=arm64
	if grep -qF "\"$ROOT/$1\"" build/sanitize/compile_commands.json; then
		how=(-p build/sanitize)
	elif [[ $1 == *.bpf.c ]]; then
		how=(-- -target bpf -O2 "-D__TARGET_ARCH_$arch" -I"$ROOT/vmlinux" -I"$ROOT/bpf")
	else
		how=(-- -D_GNU_SOURCE -I"$ROOT"/{user,bpf,tests/sim,tests/workloads})
	fi
	clang-tidy --quiet --extra-arg={-Xclang,-analyzer-config,-Xclang,"max-nodes=$TIDY_NODES"} \
		"$ROOT/$1" "${how[@]}" 2>&1 | sed '/^[0-9]* warnings* generated/d'
	return "${PIPESTATUS[0]}"
}

stage_tidy() {
	build_sanitized
	export -f tidy_file
	# shellcheck disable=SC2016 # $1 is for the inner shell
	c_files '*.c' '*.cc' '*.cpp' | xargs -n 1 -P "$(nproc)" bash -c 'tidy_file "$1"' tidy
}

stage_deep() {
	TIDY_NODES=225000 stage_tidy
}

# The reader must say exactly what the full build says about the golden traces.
stage_reader() {
	local reader=build/reader/sidelight trace
	build build/reader -DSIDELIGHT_WERROR=ON -DSIDELIGHT_CAPTURE=OFF
	if ldd $reader | grep -E 'lib(bpf|elf|dw)\.'; then
		die "the reader links libraries that only capture needs"
	fi
	if ninja -C build/reader -t deps | grep -E '/(bpf|vmlinux|user/(kernel|probes|capture|sources|target))/'; then
		die "the reader includes headers of the capturing side"
	fi
	for trace in tests/golden/*.sltrace; do
		$reader export -t jsonl "$trace" >build/reader/events.jsonl
		"$SIDELIGHT" export -t jsonl "$trace" | cmp - build/reader/events.jsonl
	done
}

stage_static() {
	build build/static -DSIDELIGHT_WERROR=ON -DSIDELIGHT_STATIC=ON
	if readelf -l build/static/sidelight | grep INTERP; then
		die "the static build needs a dynamic loader"
	fi
	SIDELIGHT=$ROOT/build/static/sidelight pytest ${full:+--full} --static -m 'core or static'
}

# With --full, the stage `stopped` runs these beside the others: they share no probed file with them.
BESIDE_E2E=(tests/e2e/test_stopped_jobs.py tests/e2e/test_fuzzing.py)

stage_e2e() {
	local apart=(tests/e2e/test_cluster.py ${full:+"${BESIDE_E2E[@]}"})
	pytest ${full:+--full} --durations=10 "${apart[@]/#/--ignore=}"
}

stage_stopped() {
	"$PYTHON" -m pytest -q --full "${BESIDE_E2E[@]}"
}

stage_cluster() {
	"$PYTHON" -m pytest -q --full tests/e2e/test_cluster.py
}

stage_demo() {
	local output
	output=$(scripts/demo)
	echo "$output"
	[[ $output == *cuLaunchKernel* ]] || die "the demo's summary shows no launches"
	[[ $output == *"straggler: rank 2 arrives"*shard-2.bin* ]] || die "the demo's report misses the straggler"
}

# in_guest KERNEL MARKERS: a guest takes a minute to collect all the tests, so it gets only their files.
in_guest() {
	local files
	mapfile -t files < <(SIDELIGHT_VM=$1 pytest --full -m "$2" --collect-only | sed -n 's/::.*//p' | uniq)
	scripts/vm "$1" -- "$PYTHON" -m pytest "${files[@]}" -q --full -m "$2" --durations=5
}

# prepare_guests MARKERS: compiling under emulation is slow, so the host builds the workloads first.
prepare_guests() {
	PYTHONPATH=tests "$PYTHON" -m support.prefetch
	pytest --full -m "$1"
}

stage_vm() {
	prepare_guests smoke
	in_guest 6.1 'smoke or vm'
	in_guest 6.12 smoke
	in_guest newest 'smoke or (preemptible and not long)'
}

stage_guests() {
	prepare_guests core
	in_guest 6.1 'core and not (smoke or vm)'
	in_guest 6.12 '(core or vm) and not smoke'
	in_guest newest '(core and not smoke) or long'
}
