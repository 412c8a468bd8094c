#include "capture/bpf/configuration.h"

#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/containers.h"
#include "base/units.h"
#include "capture/async/loops.h"
#include "capture/bpf/host.h"
#include "capture/bpf/programs.h"
#include "capture/unwinding/modules.h"
#include "os/linux/proc.h"
#include "sampler.skel.h"

enum {
    FEW_TARGETS = 256,
    KNOWN_INTERPRETERS = 256,
    FEW_LOOPS = 32, /* threads whose tasks can be followed */
    LEAST_LOOPS_OF_TREE = 64,
    LOOPS_PER_CPU = 12,
    LEAST_LOOPS_OF_HOST = 256,
    FEW_THREAD_CTXS = 4096,
    MANY_THREAD_CTXS = 16384,
    THREAD_CTXS_PER_CPU = 256,
    LRU_SPARES_PER_CPU = 128, /* free entries that the kernel sets aside */
    SWITCH_RATE_HZ = 20000,   /* of one CPU in a busy server */
    LEAST_RING_BYTES = 1 << 20,
    MOST_RING_BYTES = 32 << 20, /* up to 64 CPUs */
    MOST_RING_BYTES_PER_CPU = 512 << 10,
    RING_BYTES_PER_HZ = 64, /* a second of samples, or a tenth of one if every stack is new */
    /* Each process sends its own code, and sends it again in each epoch. */
    CODE_RING_BYTES_PER_HZ = 1024,
    SENT_CODES_PER_HZ = 64,
    LEAST_SENT_CODES = 1 << 14,
    MOST_SENT_CODES = 1 << 21,
};

#define FIRST_PID_NAMESPACE 0xeffffffcU /* PROC_PID_INIT_INO */

static bool has_type(struct type_finder kernel, int kind, const char *name)
{
    return kernel.has(kernel.types, kind, name);
}

/* THREAD_SIZE, less what lies above a task's user registers. */
static uint32_t kernel_stack_bytes(struct type_finder kernel)
{
    enum {
        USUAL_BYTES = 16 << 10,
        FRED_PADDING_BYTES = 16,
    };
    uint32_t size_bytes = USUAL_BYTES << has_type(kernel, BTF_KIND_FUNC, "kasan_report");
    return MAX(size_bytes, (uint32_t)getpagesize()) -
           (has_type(kernel, BTF_KIND_FUNC, "fred_entry_from_user") ? FRED_PADDING_BYTES : 0);
}

/* `least` is a power of 2, and so is the result. */
static uint32_t doubled_up_to(uint32_t least, uint64_t wanted)
{
    while (least < wanted && least < 1U << 30)
        least *= 2;
    return least;
}

/* The ticks of all CPUs, if they can fall on many processes; else 0. */
static uint64_t scattered_rate_hz(const struct capture_options *options, int cpus)
{
    bool is_scattered =
        options->selector.subprocesses || target_selector_is_host_wide(&options->selector);
    return is_scattered ? NS_PER_S / options->period_ns * (uint64_t)cpus : 0;
}

static uint32_t ring_bytes(const struct capture_options *options, int cpus)
{
    bool is_busy = options->mode == MODE_WALL || capture_takes_memory(options) || options->requests;
    uint64_t rate_hz = NS_PER_S / options->period_ns + (is_busy ? SWITCH_RATE_HZ : 0);
    uint64_t wanted = rate_hz * (uint64_t)cpus * RING_BYTES_PER_HZ +
                      scattered_rate_hz(options, cpus) * CODE_RING_BYTES_PER_HZ;
    uint64_t most = MAX(MOST_RING_BYTES, (uint64_t)cpus * MOST_RING_BYTES_PER_CPU);
    return doubled_up_to(LEAST_RING_BYTES, MIN(wanted, most));
}

static uint32_t sent_code_slots(const struct capture_options *options, int cpus)
{
    uint64_t wanted = scattered_rate_hz(options, cpus) * SENT_CODES_PER_HZ;
    return doubled_up_to(LEAST_SENT_CODES, MIN(wanted, MOST_SENT_CODES));
}

/* Returns the index of the first of one more scratch for each CPU. */
static uint32_t add_scratches(struct sampler *skeleton, int cpus)
{
    uint32_t first = bpf_map__max_entries(skeleton->maps.scratches);
    bpf_map__set_max_entries(skeleton->maps.scratches, first + (uint32_t)cpus);
    return first;
}

/* Up to Linux 6.1, page faults change a count of the thread's own. From 5.11 a tracepoint follows
 * each. */
static void configure_memory(struct sampler *skeleton, bool wanted, struct type_finder kernel,
                             int cpus)
{
    struct settings *settings = &skeleton->rodata->settings;
    bool has_thread_part = wanted && has_type(kernel, BTF_KIND_STRUCT, "task_rss_stat");
    settings->follows_faults =
        has_thread_part && !has_type(kernel, BTF_KIND_TYPEDEF, "btf_trace_mmap_lock_released");
    settings->first_memory_scratch = wanted ? add_scratches(skeleton, cpus) : 0;
    bpf_program__set_autoload(skeleton->progs.on_rss_stat, wanted);
    bpf_program__set_autoload(skeleton->progs.on_mmap_unlock,
                              has_thread_part && !settings->follows_faults);
    bpf_program__set_autoload(skeleton->progs.on_page_fault, settings->follows_faults);
    bpf_program__set_autoattach(skeleton->progs.on_rss_stat, false);
    bpf_program__set_autoattach(skeleton->progs.on_mmap_unlock, false);
    bpf_map__set_autocreate(skeleton->maps.memory_parts, wanted);
    bpf_map__set_autocreate(skeleton->maps.counter_states, wanted);
}

/* Sockets have tracepoints from Linux 6.3. */
static void configure_sends(struct sampler *skeleton, bool wanted, struct type_finder kernel,
                            int cpus)
{
    bool has_tracepoints =
        wanted && has_type(kernel, BTF_KIND_TYPEDEF, "btf_trace_sock_send_length");
    skeleton->rodata->settings.first_send_scratch = wanted ? add_scratches(skeleton, cpus) : 0;
    bpf_program__set_autoload(skeleton->progs.on_send, has_tracepoints);
    bpf_program__set_autoload(skeleton->progs.on_receive, has_tracepoints);
    bpf_program__set_autoload(skeleton->progs.on_system_call, wanted && !has_tracepoints);
    bpf_program__set_autoattach(skeleton->progs.on_send, false);
    bpf_program__set_autoattach(skeleton->progs.on_receive, false);
    bpf_program__set_autoattach(skeleton->progs.on_system_call, false);
    bpf_map__set_autocreate(skeleton->maps.unanswered_sockets, wanted);
}

/* A request can wait and a loop can stall off the CPU, so other modes may follow switches too. */
static void configure_scheduler(struct sampler *skeleton, const struct capture_options *options)
{
    bool is_wall = options->mode == MODE_WALL;
    bpf_program__set_autoload(skeleton->progs.on_switch,
                              is_wall || options->requests || loops_stall_ns(options));
    bpf_program__set_autoload(skeleton->progs.on_waking, is_wall);
    bpf_program__set_autoattach(skeleton->progs.on_switch, false);
    bpf_program__set_autoattach(skeleton->progs.on_waking, false);
}

/* Call it once the other programs have been chosen. */
static void configure_backups(struct sampler *skeleton, int cpus)
{
    struct utsname kernel = {0};
    uname(&kernel);
    bool wanted = kernel_skips_programs(kernel.release);
    const struct {
        struct bpf_program *first, *backup;
    } pairs[] = {
        {skeleton->progs.on_fork, skeleton->progs.on_fork_backup},
        {skeleton->progs.on_rename, skeleton->progs.on_rename_backup},
        {skeleton->progs.on_exec, skeleton->progs.on_exec_backup},
        {skeleton->progs.on_exit, skeleton->progs.on_exit_backup},
        {skeleton->progs.on_send, skeleton->progs.on_send_backup},
        {skeleton->progs.on_receive, skeleton->progs.on_receive_backup},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        bpf_program__set_autoload(pairs[i].backup, wanted && bpf_program__autoload(pairs[i].first));
        bpf_program__set_autoattach(pairs[i].backup, bpf_program__autoattach(pairs[i].first));
    }
    if (bpf_program__autoload(skeleton->progs.on_send_backup))
        skeleton->rodata->settings.first_send_backup_scratch = add_scratches(skeleton, cpus);
}

static void configure_thread_ctxs(struct sampler *skeleton, bool is_compat, int cpus)
{
    struct utsname kernel = {0};
    uname(&kernel);
    bool at_switches = bpf_program__autoload(skeleton->progs.on_switch);
    bpf_map__set_autocreate(skeleton->maps.thread_ctxs, !is_compat);
    if (!is_compat && kernel_gives_task_storage(kernel.release, kernel.version, at_switches))
        return;
    skeleton->rodata->settings.thread_ctxs_in_table = true;
    int count = skeleton->rodata->settings.extras.multi_process
                    ? MAX(MANY_THREAD_CTXS, THREAD_CTXS_PER_CPU * cpus)
                    : FEW_THREAD_CTXS;
    bpf_map__set_max_entries(skeleton->maps.thread_ctx_table,
                             (uint32_t)(count + LRU_SPARES_PER_CPU * cpus));
}

static struct extras extras_of(const struct capture_options *options)
{
    bool whole_host = target_selector_is_host_wide(&options->selector);
    return (struct extras){
        .exception_only = options->mode == MODE_EXCEPTION,
        .opcodes = options->opcodes,
        .async_aware = options->async_aware,
        .requests = options->requests,
        .native = options->native,
        .kernel = options->kernel,
        .multi_process = options->selector.subprocesses || whole_host,
        .whole_host = whole_host,
    };
}

/* Each takes 36 KiB from the start, and a server has a few workers for each CPU. */
static uint32_t most_loops(struct extras extras, int cpus)
{
    if (!extras.multi_process)
        return FEW_LOOPS;
    int least = extras.whole_host ? LEAST_LOOPS_OF_HOST : LEAST_LOOPS_OF_TREE;
    return (uint32_t)MAX(LOOPS_PER_CPU * cpus, least);
}

struct error *configuration_apply(struct sampler *skeleton, const struct capture_options *options,
                                  struct type_finder kernel, bool is_compat)
{
    struct stat pid_namespace;
    if (stat("/proc/self/ns/pid", &pid_namespace) != 0)
        return error_new(ERROR_FAILED, "cannot read /proc/self/ns/pid: %s. Mount /proc.",
                         strerror(errno));
    int cpus = libbpf_num_possible_cpus();
    if (cpus < 0)
        return error_new(ERROR_FAILED, "cannot count the CPUs: %s. Mount /sys.", strerror(-cpus));

    skeleton->rodata->settings = (struct settings){
        .pid_namespace = pid_namespace.st_ino == FIRST_PID_NAMESPACE ? 0 : pid_namespace.st_ino,
        .ring_bytes = ring_bytes(options, cpus),
        .sent_code_slots = sent_code_slots(options, cpus),
        .gil_only = options->mode == MODE_GIL,
        .with_memory = options->with_memory,
        .wall = options->mode == MODE_WALL,
        .deaths = options->deaths,
        .watches_words = options->watches_words,
        .kernel_stack_bytes = is_compat ? kernel_stack_bytes(kernel) : 0,
        .clock_offset_ns = proc_clock_offset_ns(getpid()),
        .extras = extras_of(options),
    };
    bool multi_process = skeleton->rodata->settings.extras.multi_process;
    bpf_map__set_max_entries(skeleton->maps.scratches, (uint32_t)cpus);
    configure_scheduler(skeleton, options);
    configure_thread_ctxs(skeleton, is_compat, cpus);
    configure_memory(skeleton, capture_takes_memory(options), kernel, cpus);
    configure_sends(skeleton, options->requests, kernel, cpus);
    bpf_map__set_max_entries(skeleton->maps.ring, skeleton->rodata->settings.ring_bytes);
    bpf_map__set_max_entries(skeleton->maps.sent_codes, skeleton->rodata->settings.sent_code_slots);
    bpf_program__set_autoload(skeleton->progs.on_fork, multi_process);
    bpf_program__set_autoload(skeleton->progs.on_signal_sent, options->deaths);
    bpf_program__set_autoload(skeleton->progs.on_signal, options->deaths);
    configure_backups(skeleton, cpus);
    bpf_map__set_max_entries(skeleton->maps.targets, multi_process ? MANY_TARGETS : FEW_TARGETS);
    bpf_map__set_max_entries(skeleton->maps.runtimes, multi_process ? MANY_RUNTIMES : FEW_TARGETS);
    if (options->async_aware || options->requests)
        bpf_map__set_max_entries(skeleton->maps.task_places,
                                 multi_process ? MANY_RUNTIMES : FEW_TARGETS);
    if (options->requests) {
        bpf_map__set_max_entries(skeleton->maps.census_places,
                                 multi_process ? MANY_RUNTIMES : FEW_TARGETS);
        bpf_map__set_max_entries(skeleton->maps.loop_tasks, most_loops(extras_of(options), cpus));
    }
    if (options->native) {
        bpf_map__set_max_entries(skeleton->maps.code_maps,
                                 multi_process ? MANY_RUNTIMES : FEW_TARGETS);
        bpf_map__set_max_entries(skeleton->maps.code_ranges, CODE_RANGES);
        bpf_map__set_max_entries(skeleton->maps.unwind_rows, MODULES_ROWS);
        bpf_map__set_max_entries(skeleton->maps.unwind_rules, RULE_TABLE_CAPACITY);
    }
    bpf_map__set_max_entries(skeleton->maps.interpreters, multi_process ? KNOWN_INTERPRETERS : 1);
    if (options->selector.container || options->selector.cgroup)
        bpf_map__set_max_entries(skeleton->maps.ignored, MANY_TARGETS);
    return NULL;
}

bool configuration_needs_extras(const struct capture_options *options)
{
    struct extras extras = extras_of(options);
    return memcmp(&extras, &(struct extras){0}, sizeof(extras)) != 0;
}
