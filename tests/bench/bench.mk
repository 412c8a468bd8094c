# `make bench` runs them all. BENCH="cost attach" picks some; QUICK=1 only shows that they work.

BENCH_TOOLS := $(addprefix $(BUILD)/bench/,empty_ticks bare_walks embedded_python long_recording read_recording library.so detached.so \
	least_start empty.o walker.o bare_walks.o)

.PHONY: run-bench

run-bench: $(BUILD)/pybpfprof $(BENCH_TOOLS)
	@$(SUDO) env -u SUDO_UID -u SUDO_GID -u SUDO_USER XDG_CACHE_HOME=$(CACHE) WATCH_MINUTES=$(WATCH_MINUTES) \
		PYBPFPROF=$(abspath $(BUILD))/pybpfprof \
		$(TOOLS)/python -B tests/bench/run.py $(if $(QUICK),--quick) $(BENCH)

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(BUILD)/obj/all.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/bench/%.so: tests/bench/%.c
	@mkdir -p $(@D)
	$(CC) $(C_DIALECT) $(WARNINGS) -shared -fPIC -o $@ $<

$(BUILD)/bpf/bench/%.bpf.o: tests/bench/bpf/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) $(BPF_CFLAGS) -DWITHOUT_EXTRAS -MD -MP -c -o $@ $<

$(BUILD)/bench/empty.o: $(BUILD)/bpf/bench/empty.bpf.o
$(BUILD)/bench/bare_walks.o: $(BUILD)/bpf/bench/bare_walks.bpf.o
$(BUILD)/bench/walker.o: $(BUILD)/bpf/bench/walker.bpf.o \
	$(patsubst %,$(BUILD)/bpf/plain/%.bpf.o,thread stack code lifecycle)
$(BUILD)/bench/empty.o $(BUILD)/bench/walker.o $(BUILD)/bench/bare_walks.o:
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $@ $^
