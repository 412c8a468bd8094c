# Windows 10 (1903) or later on x86-64, built with mingw-w64. The program needs no DLL of its own.

OS_DIRECTORIES := windows plain
LAYOUT_TABLE := layout_table_windows.inc
PROGRAM := pybpfprof.exe
WINDRES ?= x86_64-w64-mingw32-windres

override CPPFLAGS += -D_WIN32_WINNT=0x0A00 -D_FILE_OFFSET_BITS=64 -include os/windows/libc.h
LDLIBS := -static -lz -lntdll

$(BUILD)/$(PROGRAM): $(BUILD)/manifest.o
$(BUILD)/manifest.o: user/os/windows/manifest.xml
	@mkdir -p $(@D)
	echo '1 24 "$<"' | $(WINDRES) -O coff -o $@
