# macOS 11 or later, built with Apple's tools or with zig. The program needs only system libraries.

OS_DIRECTORIES := macos posix plain

# Unlike gcc, clang objects to a compound value that leaves its last members zero.
override CPPFLAGS += -Wno-missing-field-initializers
LDLIBS := -lz

# macOS ships zlib, and zig its header, but only Apple's SDK has the stub to link against. A stub is
# just the library's path and its names.
ifneq ($(ZIG),)
LDLIBS := -L$(BUILD)/generated -lz
GENERATED += $(BUILD)/generated/libz.tbd
$(BUILD)/generated/libz.tbd:
	@mkdir -p $(@D)
	{ printf '%s\n' '--- !tapi-tbd' 'tbd-version: 4' 'targets: [x86_64-macos, arm64-macos]' \
		"install-name: '/usr/lib/libz.1.dylib'" 'exports:' \
		'  - targets: [x86_64-macos, arm64-macos]'; \
	echo "    symbols: [$$(echo '#include <zlib.h>' | $(CC) -E -xc - | \
		sed -n '/^# .*zlib\.h"/,$$s/^extern [^(]*[ *]\([a-z][A-Za-z0-9_]*\) *(.*/_\1/p' | \
		sort -u | paste -sd,)]"; \
	echo ...; } > $@
endif
