VERSION := 0.1.0
PREFIX ?= /usr/local
UNITDIR ?= $(PREFIX)/lib/systemd/system
HOST_ARCH := $(patsubst aarch64,arm64,$(shell uname -m))
ARCH := $(HOST_ARCH)
IS_CROSS := $(filter-out $(HOST_ARCH),$(ARCH))
BUILD ?= build$(if $(IS_CROSS),/$(ARCH))
CLANG ?= clang
BPFTOOL ?= $(shell scripts/find-tool bpftool)
# Debian's and Ubuntu's own Python, which is the one that has their pytest.
PYTHON ?= /usr/bin/python3
PYTEST = JITSYM_BUILD=$(abspath $(BUILD)) MAKEFLAGS= scripts/sandbox $(PYTHON) -m pytest
JOBS := -j$(shell nproc)

ifeq ($(wildcard user/arch/$(ARCH)),)
$(error jitsymd does not support $(ARCH); it supports $(shell ls -d user/arch/*/ | cut -d/ -f3))
endif
include user/arch/$(ARCH)/build.mk

# A cross build has Debian's libraries in a folder of its own, and runs its programs under QEMU.
SYSROOT :=
EMULATOR :=
ifneq ($(IS_CROSS),)
SYSROOT := $(abspath $(BUILD))/sysroot
CC := $(TRIPLET)-gcc --sysroot=$(SYSROOT)
AR := $(TRIPLET)-ar
EMULATOR := qemu-$(firstword $(subst -, ,$(TRIPLET))) -L $(SYSROOT)
PKG_CONFIG := PKG_CONFIG_SYSROOT_DIR=$(SYSROOT) \
	PKG_CONFIG_LIBDIR=$(SYSROOT)/usr/lib/$(TRIPLET)/pkgconfig:$(SYSROOT)/usr/share/pkgconfig pkg-config
endif
PKG_CONFIG ?= pkg-config
export ARCH DEBIAN_ARCH EMULATOR SYSROOT TRIPLET

LIBRARIES := libbpf libelf libdw libsystemd jansson libzstd zlib libmicrohttpd ncursesw libprotobuf-c liblzma
LIBBPF_OLDEST := 1.1
WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wno-unused-parameter -Wno-missing-field-initializers $(if $(WERROR),-Werror)
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong
LDFLAGS ?= -Wl,-z,relro,-z,now
C_OPTIONS = -std=gnu17 -D_GNU_SOURCE -DJITSYM_VERSION='"$(VERSION)"' -Iuser -iquote . \
	-DARCH_CONSTANTS_HEADER='"arch/$(ARCH)/constants.h"' $(ARCH_DEFINES) \
	-isystem $(BUILD)/bpf -isystem $(BUILD)/proto $(WARNINGS) -Wmissing-prototypes -pthread \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
LDLIBS = -pthread -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -liberty -lresolv $(ARCH_LIBRARIES)
VMLINUX ?= -Ivmlinux/$(ARCH)
BPF_OPTIONS = -std=gnu17 -target bpf -mcpu=v3 -O2 -g $(WARNINGS) $(VMLINUX) -iquote . $(ARCH_DEFINES) \
	-DARCH_REGISTERS_HEADER='"bpf/arch/$(ARCH).h"' $(if $(SYSROOT),--sysroot=$(SYSROOT)) \
	-idirafter $(SYSROOT)/usr/include/$(TRIPLET)

# A folder or a file that is named for an architecture is built only for that one. A runtime that
# is not ported is left out.
ARCHES := $(notdir $(patsubst %/,%,$(wildcard user/arch/*/)))
FOREIGN := $(foreach other,$(filter-out $(ARCH),$(ARCHES)),user/arch/$(other)/% %/$(other).c) \
	$(foreach name,$(UNPORTED),bpf/runtimes/$(name)/% user/runtimes/$(name)/% tests/unit/runtimes/$(name)%)
BPF_SOURCES := $(filter-out $(FOREIGN),$(wildcard bpf/*.bpf.c bpf/runtimes/*/*.bpf.c))
SOURCES := $(filter-out $(FOREIGN),$(sort $(shell find user -name '*.c')))
UNIT_SOURCES := $(filter-out $(FOREIGN),$(sort $(shell find tests/unit -name '*.c')))
objects = $(patsubst %.c,$(BUILD)/%.o,$1)
BPF_OBJECTS := $(call objects,$(BPF_SOURCES))
SKELETONS := $(BPF_OBJECTS:.bpf.o=.skel.h)

Q := $(if $(V),,@)
say = $(if $(V),,@printf '  %-8s %s\n' $1 $2)

.PHONY: all bench clean deb demo format fuzz image install judge lint lint-arch soak vmlinux
.PHONY: test test-deploy test-e2e test-first-half test-sampler test-sanitized test-second-half test-unit
.PHONY: test-arm64 test-heap-frames test-more-jits test-platforms test-reports test-sampling test-versions
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-print-directory

all: $(BUILD)/jitsymd $(BUILD)/jitsym $(BUILD)/libjitsym-itt.so

%/sysroot/.whole: scripts/install-packages
	$(call say,SYSROOT,$(@D))
	$(Q)scripts/install-packages build cross-$(ARCH)
	$(Q)scripts/make-sysroot $(DEBIAN_ARCH) $(@D) $$(scripts/install-packages --list libraries)

.PHONY: check-libbpf
check-libbpf: $(SYSROOT:%=%/.whole)
	$(Q)$(PKG_CONFIG) --atleast-version=$(LIBBPF_OLDEST) libbpf || { \
		echo "jitsymd needs libbpf $(LIBBPF_OLDEST) or later, and this machine has" \
			"$$($(PKG_CONFIG) --modversion libbpf 2>/dev/null || echo none)." \
			"Build on Debian 12, Ubuntu 24.04 or later, and run the result of 'make image' here;" \
			"or install a newer libbpf, and name its folder in PKG_CONFIG_PATH." >&2; false; }

$(BUILD)/%.bpf.o: %.bpf.c Makefile | check-libbpf
	$(call say,BPF,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_OPTIONS) -MMD -MP -MT $@ -c $< -o $(@:.o=.dwarf.o) -MF $(@:.o=.d)
	$(Q)$(BPFTOOL) gen object $@ $(@:.o=.dwarf.o)

$(BUILD)/%.skel.h: $(BUILD)/%.bpf.o
	$(call say,SKELETON,$@)
	$(Q)$(BPFTOOL) gen skeleton $< name $(notdir $*)_bpf >$@

# -MD and not -MMD, since skeletons count as system headers.
$(BUILD)/%.o: %.c Makefile | $(SKELETONS)
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(C_OPTIONS) $(CPPFLAGS) $(CFLAGS) -MD -MP -c $< -o $@

$(BUILD)/user/profile/views/flame_graph.o: $(wildcard user/profile/views/*.js user/profile/views/*.css)

$(BUILD)/proto/%.pb-c.c $(BUILD)/proto/%.pb-c.h: user/formats/%.proto | check-libbpf
	$(call say,PROTOC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)protoc-c -I$(<D) --c_out=$(@D) $<
$(BUILD)/proto/%.o: $(BUILD)/proto/%.c | check-libbpf
	$(call say,CC,$@)
	$(Q)$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@
$(BUILD)/user/formats/pprof.o: $(BUILD)/proto/pprof.pb-c.h

$(BUILD)/libjitsym.a: $(call objects,$(filter-out %/main.c,$(SOURCES))) $(BUILD)/proto/pprof.pb-c.o
	$(call say,AR,$@)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/jitsymd: $(BUILD)/user/daemon/main.o $(BUILD)/libjitsym.a
$(BUILD)/jitsym: $(BUILD)/user/cli/main.o $(BUILD)/libjitsym.a
$(BUILD)/unit-tests: $(call objects,$(UNIT_SOURCES)) $(BUILD)/libjitsym.a
# tests/unit/fakes replaces some of the library's files whole, and these functions one by one.
FAKED := clock_gettime inspection_resume inspection_run log_at mapping_events_open mapping_events_read \
	open_mapped_code startup_find_code_mover startup_has_left_linker target_read uprobe_attach
$(BUILD)/unit-tests: LDLIBS += -lcmocka $(FAKED:%=-Wl,--wrap=%)
$(BUILD)/empty_probe: $(BUILD)/tests/bench/empty_probe.o $(BUILD)/libjitsym.a
$(BUILD)/jitsymd $(BUILD)/jitsym $(BUILD)/unit-tests $(BUILD)/empty_probe:
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(BUILD)/collector/collector.o: C_OPTIONS += -fPIC
$(BUILD)/libjitsym-itt.so: $(BUILD)/collector/collector.o
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -shared $^ -o $@

SHARE = $(DESTDIR)$(PREFIX)/share

install: all
	install -D -m 755 $(BUILD)/jitsymd $(DESTDIR)$(PREFIX)/sbin/jitsymd
	install -D -m 755 $(BUILD)/jitsym $(DESTDIR)$(PREFIX)/bin/jitsym
	install -D -m 644 -t $(DESTDIR)$(PREFIX)/lib/jitsym $(BUILD)/libjitsym-itt.so
	sed 's|@SBINDIR@|$(PREFIX)/sbin|' deploy/systemd/jitsymd.service.in | \
		install -D -m 644 /dev/stdin $(DESTDIR)$(UNITDIR)/jitsymd.service
	[ -e $(DESTDIR)/etc/default/jitsymd ] || \
		install -D -m 644 deploy/systemd/jitsymd.default $(DESTDIR)/etc/default/jitsymd
	scripts/make-man $(BUILD)/jitsym | install -D -m 644 /dev/stdin $(SHARE)/man/man1/jitsym.1
	scripts/make-man $(BUILD)/jitsymd | install -D -m 644 /dev/stdin $(SHARE)/man/man8/jitsymd.8
	install -D -m 644 deploy/completion/jitsym.bash $(SHARE)/bash-completion/completions/jitsym
	ln -sf jitsym $(SHARE)/bash-completion/completions/jitsymd
	install -D -m 644 -t $(SHARE)/doc/jitsym README.md LICENSE
	install -D -m 644 -t $(SHARE)/doc/jitsym/docs docs/*.md docs/*.png
	install -D -m 644 -t $(SHARE)/doc/jitsym/docs/runtimes docs/runtimes/*.md

deb image:
	$(Q)scripts/install-packages build $@
	$(Q)$(MAKE) $(JOBS) all
	$(Q)scripts/make-$@ $(BUILD) $(VERSION)

demo:
	$(Q)scripts/install-packages build demo
	$(Q)$(MAKE) $(JOBS) all
	$(Q)scripts/sandbox scripts/demo $(BUILD)

test:
	$(Q)scripts/install-packages build test
	$(Q)$(MAKE) $(JOBS) all test-unit
	$(Q)$(MAKE) -j2 -k test-first-half test-second-half

# Two sandboxes at once, which take about as long.
FIRST_HALF := $(wildcard $(patsubst %,tests/e2e/test_%*.py,callers coreclr harm hotspot journal other polled stacks v8))
PROGRESS := -q -o console_output_style=classic --line-per-test
VERSIONS := one
test-first-half:
	$(Q)$(PYTEST) $(PROGRESS)=1 --versions=$(VERSIONS) $(FIRST_HALF)
test-second-half:
	$(Q)$(PYTEST) $(PROGRESS)=2 --versions=$(VERSIONS) tests/e2e $(FIRST_HALF:%=--ignore=%)

# `make test` tries each behaviour on one version of its runtime. This tries it on the others.
test-versions:
	$(Q)$(MAKE) test VERSIONS=others

test-unit:
	$(Q)$(MAKE) BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g $(SANITIZERS)' $(BUILD)/sanitized/unit-tests
	$(Q)$(BUILD)/sanitized/unit-tests

# As one word for the shell, whatever quotes it has.
quote = '$(subst ','\'',$1)'

# For example: make test-e2e TESTS='-k hotspot'
test-e2e: all
	$(Q)$(PYTEST) $(TESTS)

# Heap frames, scopes, waits and top, in two sandboxes at once.
test-sampler:
	$(Q)scripts/install-packages build test
	$(Q)$(MAKE) $(JOBS) all
	$(Q)$(MAKE) -j2 -k test-heap-frames test-sampling
test-heap-frames:
	$(Q)$(PYTEST) $(PROGRESS)=1 tests/sampler/test_heap_frames.py
test-sampling:
	$(Q)$(PYTEST) $(PROGRESS)=2 tests/sampler --ignore=tests/sampler/test_heap_frames.py

# The runtimes for which `make test` has no time.
test-more-jits:
	$(Q)scripts/install-packages build test more-jits
	$(Q)$(MAKE) $(JOBS) all
	$(Q)$(MAKE) test-e2e TESTS=$(call quote,tests/more_jits $(TESTS))

# Tables, filters, pprof and the flame graph, which needs Debian's Chromium.
test-reports:
	$(Q)scripts/install-packages build test reports
	$(Q)$(MAKE) $(JOBS) all
	$(Q)$(PYTEST) -q tests/reports $(TESTS)

# Stripped runtimes, other releases of JDKs and perf, and other kernels. Some come from Debian's
# unstable release, and so change. For the rest alone: TESTS='-m "not unstable"'
test-platforms:
	$(Q)scripts/install-packages build test platforms
	$(Q)$(MAKE) $(JOBS) all
	$(Q)$(PYTEST) -q tests/platforms $(TESTS)

# Cross-builds, and tests in an emulated machine. With TESTS=--short, only a few of its tests.
test-arm64:
	$(Q)scripts/install-packages build test cross-arm64 arm64
	$(Q)$(MAKE) $(JOBS) ARCH=arm64 BUILD=$(BUILD)/arm64 all
	$(Q)JITSYM_BUILD=$(abspath $(BUILD))/arm64 PYTHONPATH=tests/e2e scripts/sandbox \
		$(PYTHON) -B tests/arm64/boot.py $(PROGRESS)=1 $(TESTS)

# A part of the end-to-end tests, with the programs under ASan and UBSan, and a part under TSan.
# Left out are a test that preloads a library into the daemon, and one that measures its memory.
# The older TSan cannot cope with all of today's randomization of addresses.
SANITIZED_TESTS = $(patsubst %,tests/e2e/test_%.py,$1) -q -k 'not each_call and not memory_bounded'
test-sanitized:
	$(Q)ASAN_OPTIONS=exitcode=99 UBSAN_OPTIONS=exitcode=99 $(MAKE) $(JOBS) test-e2e \
		BUILD=$(BUILD)/sanitized CFLAGS='-O1 -g $(SANITIZERS)' \
		TESTS="$(call SANITIZED_TESTS,inject journal lifecycle loss polled report)"
	$(Q)TSAN_OPTIONS=halt_on_error=1 setarch --addr-no-randomize $(MAKE) $(JOBS) test-e2e \
		BUILD=$(BUILD)/threads CFLAGS='-O1 -g -fsanitize=thread' \
		TESTS="$(call SANITIZED_TESTS,lifecycle maps polled)"

# The slow rigs: systemd, containers, Kubernetes and an old kernel.
test-deploy: deb image
	$(Q)scripts/install-packages test deploy
	$(Q)$(MAKE) test-e2e TESTS=$(call quote,tests/deploy $(TESTS))

# They need an idle machine. BENCH_ROUNDS and SOAK_MINUTES in the environment set their length.
bench judge soak:
	$(Q)scripts/install-packages build test $@
	$(Q)$(MAKE) $(JOBS) all $(BUILD)/empty_probe
	$(Q)$(MAKE) test-e2e TESTS=$(call quote,-qs -o python_files=$@*.py -o python_functions=$@ tests/bench $(TESTS))

FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/%,$(wildcard tests/fuzz/*.c))
$(BUILD)/decoder: LDLIBS += -Wl,--wrap=read_all_at
$(FUZZERS): $(BUILD)/%: $(BUILD)/tests/fuzz/%.o $(BUILD)/libjitsym.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) -fsanitize=fuzzer $^ $(LDLIBS) -o $@

# Each fuzzer runs for this long; with 0, for a short and seeded run.
FUZZ_SECONDS ?= 300
fuzz:
	$(Q)scripts/install-packages build test fuzz
	$(Q)$(MAKE) $(JOBS) all
	$(Q)$(MAKE) $(JOBS) BUILD=$(BUILD)/fuzz CC=$(CLANG) $(FUZZERS:$(BUILD)/%=$(BUILD)/fuzz/%) \
		CFLAGS='-O1 -g $(SANITIZERS) -fsanitize=fuzzer-no-link'
	$(Q)FUZZ_SECONDS=$(FUZZ_SECONDS) $(MAKE) test-e2e TESTS=$(call quote,tests/fuzz $(TESTS))

FORMATTED = $(shell find bpf collector user tests -name '*.[ch]')
JAVASCRIPT = $(shell find user -name '*.js')
TIDIED := $(patsubst %,$(BUILD)/tidy/%,$(SOURCES) $(UNIT_SOURCES) $(BPF_SOURCES) \
	$(wildcard collector/*.c tests/workloads/*.c tests/workloads/*/*.c tests/fuzz/*.c tests/bench/*.c))

format:
	$(Q)clang-format -i $(FORMATTED)
	$(Q)ruff format --quiet

lint: all $(TIDIED)
	$(Q)$(PYTHON) scripts/check_layers.py $(BUILD)
	$(Q)clang-format --dry-run --Werror $(FORMATTED)
	$(Q)shellcheck .ci/run $(filter-out %.py,$(wildcard scripts/*))
	$(Q)shellcheck --shell=bash deploy/completion/*
	$(Q)ruff check --quiet
	$(Q)ruff format --quiet --check
	$(Q)mypy --strict --no-error-summary --cache-dir=$(BUILD)/mypy scripts/*.py
	$(Q)eslint $(JAVASCRIPT)
	$(Q)tsc --noEmit --allowJs --checkJs --strict --target es2020 $(JAVASCRIPT)

# For a cross build: the files that only its architecture has.
lint-arch: $(foreach file,$(TIDIED),$(if $(findstring $(ARCH),$(file:$(BUILD)/%=%)),$(file)))

# These include Intel's own header.
$(BUILD)/tidy/tests/workloads/itt/%: C_OPTIONS += -isystem $(shell $(PYTHON) -B tests/e2e/ittapi.py)

# The object stands for the headers that its source includes.
$(BUILD)/tidy/%.c: $(BUILD)/%.o .clang-tidy
	$(call say,TIDY,$*.c)
	$(Q)mkdir -p $(@D)
	$(Q)CLANG=$(CLANG) scripts/tidy $*.c $(if $(filter bpf/%,$*),$(BPF_OPTIONS),$(C_OPTIONS)) \
		$(if $(SYSROOT),--target=$(TRIPLET) --sysroot=$(SYSROOT)) \
		>$@ 2>&1 || { cat $@; false; }

# Compiles against all of a kernel's types, then keeps those that the programs use.
BTF ?= /sys/kernel/btf/vmlinux
WHOLE := $(BUILD)/whole
vmlinux:
	$(Q)mkdir -p $(WHOLE)
	$(Q)$(BPFTOOL) btf dump file $(BTF) format c >$(WHOLE)/vmlinux.h
	$(Q)$(MAKE) BUILD=$(WHOLE) SYSROOT=$(SYSROOT) VMLINUX='-isystem $(WHOLE) -DVMLINUX_IS_WHOLE' \
		$(BPF_OBJECTS:$(BUILD)/%=$(WHOLE)/%)
	$(Q)$(BPFTOOL) gen min_core_btf $(BTF) $(WHOLE)/used.btf \
		$(BPF_OBJECTS:$(BUILD)/%=$(WHOLE)/%)
	$(Q){ echo '/* Made by `make vmlinux`. Offsets are resolved when a program is loaded. */'; \
		$(BPFTOOL) btf dump file $(WHOLE)/used.btf format c | grep -vE '^\s+\w+: [0-9]+;$$'; \
		} >vmlinux/$(ARCH)/vmlinux.h

clean:
	rm -rf $(BUILD)

-include $(patsubst %.c,$(BUILD)/%.d,$(SOURCES) $(UNIT_SOURCES) $(BPF_SOURCES))
