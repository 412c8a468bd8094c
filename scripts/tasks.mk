# Everything beyond the build. Each task installs what it needs, then runs make afresh, since the
# Makefile looks for its tools as it is read.

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
TOOLS := $(CACHE)/pybpfprof/envs/tools/bin
TSC := $(TOOLS)/node $(TOOLS)/../lib/node_modules/typescript/bin/tsc
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
PARALLEL = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# Without SUDO_UID the profiler launches workloads as root, who owns the tests' directories.
PYTEST = $(SUDO) env -u SUDO_UID -u SUDO_GID -u SUDO_USER XDG_CACHE_HOME=$(CACHE) KERNELS=$(KERNELS) SITES=$(SITES) \
	$(if $(COMPAT),PYBPFPROF_COMPAT=1) SWEEP=$(SWEEP) BUILDS='$(BUILDS)' SOAK_ROUNDS=$(SOAK_ROUNDS) SOAK_SEED=$(SOAK_SEED) \
	PYBPFPROF=$(abspath $(BUILD))/pybpfprof PYTHONDONTWRITEBYTECODE=1 $(TOOLS)/pytest

find_files = $(shell find $(wildcard $(1)) -name node_modules -prune -o -name '$(2)' -print)
C_FILES = $(call find_files,bpf scripts tests user vmlinux,*.[ch])
TYPED_PYTHON = $(call find_files,packaging python scripts tests/bench tests/fuzz,*.py)
WEB_SCRIPTS = $(filter-out user/output/html/web/report_% user/output/html/web/heap_%,$(call find_files,user/output,*.js))
SHELL_SCRIPTS = .ci/run $(wildcard packaging/debian/p*) $(call find_files,scripts tests,*.sh)
TIDY_SOURCES := $(wildcard user/main.c user/*/release/*.c tests/bench/*.c tests/fuzz/*.c tests/unit/*.c tests/tools/*.c) \
	user/os/macos/macho.c user/os/windows/pe.c $(SOURCES) $(BPF_SOURCES)

.PHONY: arm64 windows setup during-setup demo test test-e2e bench layouts picture format lint
.PHONY: test-builds test-frameworks test-jupyter test-kernels test-soak test-service test-collector test-containers test-kubernetes
.PHONY: macos macos-arm64 macos-x86_64 macos-unoptimised macos-layer
.PHONY: lint-all lint-c lint-includes lint-python lint-shell lint-web lint-workflows

setup:
	scripts/setup.sh test

# Shows what the command printed only if it fails. sudo asks for a password on the terminal itself.
quietly = $(if $(filter 1,$(V)),$(1),output=$$($(1) 2>&1) || { printf '%s\n' "$$output" >&2; false; })

demo:
	@echo '[1/3] Installing any missing compilers, libraries and Flask, with apt'
	@$(call quietly,scripts/setup.sh demo)
	@echo '[2/3] Building $(BUILD)/pybpfprof, which takes a minute or two at first (V=1 shows how)'
	@$(MAKE) $(PARALLEL) $(if $(filter 1,$(V)),,--silent) all
	@echo '[3/3] Profiling the web shop in examples/shop for 8 seconds, under load'
	@/usr/bin/python3 -B examples/shop/run.py \
		$(SUDO) $(BUILD)/pybpfprof record --requests --source -d 8s -o $(BUILD)/demo.html
	@printf '\nOpen this in a browser, and choose the slowest endpoint at the top:\n    %s\n' \
		'file://$(abspath $(BUILD))/demo.html'

# Most of set-up waits for downloads, so what needs only the compilers is built meanwhile.
# By default xdist runs the files with the fewest tests last, and those that boot a guest are long.
test:
	scripts/setup.sh lint
	$(MAKE) --no-print-directory -j$$(($$(nproc) + 1)) setup during-setup
	$(MAKE) $(PARALLEL) arm64 windows macos-layer CFLAGS='-O2 -g0'
	$(MAKE) $(PARALLEL) --output-sync unit-tests fuzz-replay packages
	$(PYTEST) -n 2 --dist loadfile --no-loadscope-reorder -m 'not slow' $(ARGS)

# Set-up does one thing after another, so it gets the CPU first, and the build fills its gaps.
during-setup:
	nice $(MAKE) --no-print-directory all test-tools lint-all $(BUILD)/sanitized/all.a

test-e2e: SWEEP = all
test-e2e: setup
	$(MAKE) $(PARALLEL) all test-tools arm64 windows macos-unoptimised
	$(MAKE) $(PARALLEL) packages
	$(PYTEST) $(ARGS)

# pytest collects a file whose name begins with check_ only when it is named.
test-kernels: KERNELS = all
test-kernels:
	scripts/setup.sh all_kernels
	$(MAKE) $(PARALLEL) all arm64
	$(PYTEST) -v -n 2 --dist loadfile tests/e2e/kernels/test_kernels*.py tests/e2e/kernels/test_arm64.py \
		tests/e2e/kernels/check_peers.py tests/e2e/kernels/check_oldest.py \
		tests/e2e/kernels/check_cores.py tests/e2e/kernels/check_yama.py \
		tests/e2e/kernels/check_arm64.py tests/e2e/kernels/check_preemption.py \
		tests/e2e/plugin/check_pytest_yama.py $(ARGS)

test-soak: KERNELS = all
test-soak:
	scripts/setup.sh all_kernels
	$(MAKE) $(PARALLEL) all arm64
	$(PYTEST) -v -rP tests/e2e/kernels/check_soak.py $(ARGS)

test-frameworks: SITES = all
test-frameworks:
	scripts/setup.sh frameworks
	$(MAKE) $(PARALLEL) all
	$(PYTEST) -v tests/e2e/requests/test_frameworks.py $(ARGS)

# One of the diagnoses needs the owner of a pthread mutex, which musl does not keep.
test-builds: SWEEP = all
test-builds: BUILDS = debian-2.7 debian-sid jit-on musl
test-builds:
	scripts/setup.sh builds
	$(MAKE) $(PARALLEL) all
	$(PYTEST) -v $(addprefix tests/e2e/,cpython dump modes native sampling) \
		-k 'debian or jit or (musl and not test_diagnosis)' $(ARGS)

test-jupyter:
	scripts/setup.sh jupyter
	$(MAKE) $(PARALLEL) all
	$(PYTEST) -v tests/e2e/notebooks/check_jupyterlab.py $(ARGS)

test-service: dist
	scripts/setup.sh service
	$(PYTEST) -v tests/e2e/agent/check_service.py $(ARGS)

test-containers:
	scripts/setup.sh containers
	$(MAKE) $(PARALLEL) all
	$(PYTEST) -v tests/e2e/targets/check_runtimes.py $(ARGS)

# Its two files mostly wait.
test-collector:
	scripts/setup.sh collector
	$(MAKE) $(PARALLEL) all
	$(PYTEST) -v -n 2 --dist loadfile tests/e2e/agent/check_collector.py tests/e2e/agent/check_departed.py $(ARGS)

test-kubernetes:
	scripts/setup.sh kubernetes
	$(MAKE) $(PARALLEL) all
	$(PYTEST) -v tests/e2e/agent/check_kubernetes.py $(ARGS)

# Needs `scripts/setup.sh arm64`.
arm64:
	$(MAKE) --no-print-directory all ARCH=aarch64 BUILD=$(BUILD)/arm64 \
		CC='aarch64-linux-gnu-gcc --sysroot=$(CACHE)/pybpfprof/arm64'

MINGW := x86_64-w64-mingw32

windows:
	scripts/setup.sh windows
	$(MAKE) $(PARALLEL) all SYSTEM=windows BUILD=$(BUILD)/windows CC=$(MINGW)-gcc AR=$(MINGW)-ar

ZIG := $(CACHE)/pybpfprof/envs/zig/bin/zig

macos:
	scripts/setup.sh macos
	$(MAKE) $(PARALLEL) macos-arm64 macos-x86_64

# At -O0, zig would add its own sanitizer.
macos-arm64 macos-x86_64: macos-%:
	$(MAKE) --no-print-directory $(or $(OBJECTS:%=$(BUILD)/$@/obj/%),all) \
		SYSTEM=macos BUILD=$(BUILD)/$@ ZIG=$(ZIG) AR='$(ZIG) ar' \
		CC='$(ZIG) cc -target $(subst arm64,aarch64,$*)-macos.11.0 -fno-sanitize=undefined'

# The tests only link them, which needs no optimiser.
UNOPTIMISED = --no-print-directory CFLAGS='-O0 -g0' BUILD=$(BUILD)/unoptimised
macos-unoptimised:
	$(MAKE) $(UNOPTIMISED) macos-arm64 macos-x86_64

# Compiles only macOS's part of user/os. The Windows build already shows that the rest is portable.
macos-layer:
	$(MAKE) $(UNOPTIMISED) macos-arm64 OBJECTS='$(patsubst %.c,%.o,$(wildcard user/os/macos/*.c user/os/posix/*.c))'

bench:
	scripts/setup.sh bench
	$(MAKE) $(PARALLEL) all
	$(MAKE) $(PARALLEL) run-bench

picture: setup
	$(MAKE) $(PARALLEL) all
	$(SUDO) $(TOOLS)/python -B scripts/picture.py $(BUILD)/pybpfprof \
		$(CACHE)/pybpfprof/envs/frameworks/newest/bin/python docs/report.png

HEADER_PREFIXES = \
	$$(awk '/^[^\#]/ { print "$(CACHE)/pybpfprof/envs/headers/" $$1 }' scripts/layout_releases.txt)
WINDOWS_HEADER_PREFIXES = $$(awk '/^[^\#]/ { print "$(CACHE)/pybpfprof/envs/headers/windows/" $$1 }' \
	scripts/layout_releases_windows.txt)

layouts:
	scripts/setup.sh layouts
	@mkdir -p $(BUILD)
	python3 -B scripts/layouts.py $(HEADER_PREFIXES)
	python3 -B scripts/layouts.py --async $(HEADER_PREFIXES)
	python3 -B scripts/layouts.py --cc '$(MINGW)-gcc -DMS_WIN64' --stdout $(WINDOWS_HEADER_PREFIXES) \
		> $(BUILD)/windows.inc && mv $(BUILD)/windows.inc user/cpython/layout_table_windows.inc
	python3 -B scripts/opcodes.py $(HEADER_PREFIXES)

format:
	scripts/setup.sh lint
	$(TOOLS)/clang-format -i $(C_FILES)
	$(TOOLS)/ruff check -q --select I --fix
	$(TOOLS)/ruff format -q
	$(TOOLS)/biome format --write

lint:
	scripts/setup.sh lint
	$(MAKE) $(PARALLEL) lint-all

lint-all: lint-includes lint-python lint-shell lint-web lint-workflows lint-c

lint-c: $(TIDY_SOURCES:%.c=$(BUILD)/tidy/%.ok)
	@$(TOOLS)/clang-format --dry-run --Werror $(C_FILES)

lint-includes:
	$(TOOLS)/python scripts/check_includes.py

lint-python:
	$(TOOLS)/ruff check -q
	$(TOOLS)/ruff format -q --check
	$(TOOLS)/mypy --no-error-summary $(TYPED_PYTHON)
	$(TOOLS)/mypy --no-error-summary $(call find_files,examples,*.py)

lint-workflows:
	$(CACHE)/pybpfprof/envs/actionlint/bin/actionlint

lint-shell:
	$(TOOLS)/shellcheck $(SHELL_SCRIPTS)

# Each page's script is checked alone, with the modules that it imports.
lint-web:
	$(TOOLS)/biome ci --error-on-warnings
	for script in $(WEB_SCRIPTS); do \
		$(TSC) --checkJs --allowJs --noEmit --strict --skipLibCheck \
			--target es2022 --module es2022 --lib es2022,dom,dom.iterable $$script || exit; \
	done

# At its default depth the analyzer takes six times as long, mostly inside stb_ds.
# A file is checked again when its object is rebuilt, which follows its headers too.
define tidy
	@echo clang-tidy $<
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- -Xclang -analyzer-config -Xclang max-nodes=20000 $(1) > $@ 2>&1 || { cat $@; false; }
endef

$(BUILD)/tidy/%.ok: %.c $(BUILD)/obj/%.o .clang-tidy
	$(call tidy,$(C_DIALECT) $(INCLUDES) $(CPPFLAGS))

$(BUILD)/tidy/bpf/%.bpf.ok: bpf/%.bpf.c $(BUILD)/bpf/%.bpf.o .clang-tidy
	$(call tidy,$(BPF_CFLAGS))

-include tests/bench/bench.mk tests/fuzz/fuzz.mk
