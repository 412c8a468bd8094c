#include "capture/bpf/programs.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>

#include "base/containers.h"
#include "capture/bpf/compat.h"
#include "capture/bpf/configuration.h"
#include "capture/bpf/host.h"
#include "capture/bpf/kernel_types.h"
#include "capture/bpf/perf.h"
#include "capture/bpf/sections.h"
#include "compat_sampler.skel.h"
#include "os/linux/proc.h"
#include "plain_sampler.skel.h"
#include "sampler.skel.h"

static int print_if_asked(enum libbpf_print_level level, const char *format, va_list args)
    PRINTF_LIKE(2, 0);

static int print_if_asked(enum libbpf_print_level level, const char *format, va_list args)
{
    return level != LIBBPF_DEBUG && getenv("PYBPFPROF_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

static struct error *load_error(int code)
{
    if (code == EMFILE)
        return error_new(
            ERROR_FAILED,
            "cannot load BPF programs: out of file descriptors. Raise the limit with `ulimit -n`.");
    struct rlimit locked = {0};
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (code == EPERM && locked.rlim_cur != RLIM_INFINITY && host_charges_locked_memory())
        return error_new(ERROR_PERMISSION,
                         "cannot load BPF programs: before Linux 5.11 they count as locked memory, "
                         "and we may not raise its limit. Add the capability SYS_RESOURCE, or set "
                         "`ulimit -l unlimited`.");
    if (code == EPERM)
        return error_new(ERROR_PERMISSION,
                         "cannot load BPF programs: the kernel forbids it although we have the "
                         "capabilities. Look for a seccomp profile or a security module.");
    return error_new(ERROR_UNSUPPORTED,
                     "cannot load BPF programs: %s. Run again with PYBPFPROF_DEBUG=1 for the "
                     "kernel's reasons, and report them.",
                     strerror(code));
}

#define SHARES_SKELETON(build)                                                                     \
    (offsetof(struct sampler__bss, controls) == offsetof(struct build##__bss, controls) &&         \
     offsetof(struct sampler__rodata, settings) == offsetof(struct build##__rodata, settings))

_Static_assert(SHARES_SKELETON(plain_sampler) && SHARES_SKELETON(compat_sampler),
               "one skeleton serves all builds");

typedef const void *build_bytes(size_t *size_bytes);

/* sampler__open_opts(), but of any build. */
static struct sampler *open_build(build_bytes *build, const struct bpf_object_open_opts *how)
{
    struct sampler *skeleton = xalloc(sizeof(*skeleton));
    int failure = sampler__create_skeleton(skeleton);
    if (!failure) {
        skeleton->skeleton->data = build(&skeleton->skeleton->data_sz);
        failure = bpf_object__open_skeleton(skeleton->skeleton, how);
    }
    if (!failure)
        return skeleton;
    sampler__destroy(skeleton);
    errno = -failure;
    return NULL;
}

static bool is_in_our_index(const void *types, int kind, const char *name)
{
    return kernel_types_find(types, kind, name);
}

/* The kernel's types are freed again before loading takes its share of memory. */
static struct error *fit_to_kernel(struct sampler *skeleton, const struct capture_options *options,
                                   bool is_compat, int types_fd)
{
    AUTO(kernel_types) struct kernel_types *types = NULL;
    TRY(kernel_types_read(&types));
    TRY(configuration_apply(skeleton, options, (struct type_finder){is_in_our_index, types},
                            is_compat));
    TRY(sections_prepare(skeleton->obj, types));
    return kernel_types_write(types, bpf_object__btf(skeleton->obj), types_fd);
}

/* Saves start-up time and memory in four ways that rest on how libbpf works inside: the build
 * without extras (bpf/maps.h), sections.h, pruning.h and kernel_types.h. */
static struct error *load_with_shortcuts(const struct capture_options *options, bool is_compat,
                                         struct sampler **out)
{
    sections_register(is_compat);
    AUTO(fd) int types_fd = memfd_create("kernel types", MFD_CLOEXEC);
    AUTO(heap) char *types_path = xformat("/proc/self/fd/%d", types_fd);
    LIBBPF_OPTS(bpf_object_open_opts, how, .btf_custom_path = types_path);
    build_bytes *build = is_compat                             ? compat_sampler__elf_bytes
                         : configuration_needs_extras(options) ? sampler__elf_bytes
                                                               : plain_sampler__elf_bytes;
    struct sampler *skeleton = *out = open_build(build, &how);
    if (!skeleton)
        return load_error(errno);
    TRY(fit_to_kernel(skeleton, options, is_compat, types_fd));
    return sampler__load(skeleton) != 0 || sampler__attach(skeleton) != 0 ? load_error(errno)
                                                                          : NULL;
}

static bool is_in_btf(const void *types, int kind, const char *name)
{
    return types && btf__find_by_name_kind(types, name, (uint32_t)kind) > 0;
}

/* On a kernel that needs no rewriting, this uses libbpf only as it is documented. */
static struct error *load_ordinarily(const struct capture_options *options, bool is_compat,
                                     struct sampler **out)
{
    sections_unregister();
    struct sampler *skeleton = *out =
        is_compat ? open_build(compat_sampler__elf_bytes, NULL) : sampler__open();
    if (!skeleton)
        return load_error(errno);
    struct btf *types = btf__load_vmlinux_btf();
    struct error *error =
        configuration_apply(skeleton, options, (struct type_finder){is_in_btf, types}, is_compat);
    btf__free(types);
    TRY(error);
    TRY(sections_prepare(skeleton->obj, NULL));
    if (sampler__load(skeleton) == 0 && sampler__attach(skeleton) == 0)
        return NULL;
    int code = errno;
    TRY(host_check_helpers());
    return load_error(code);
}

/* The caller destroys `*out`, after a failure too. */
static struct error *load(const struct capture_options *options, struct sampler **out)
{
    static bool shortcuts_failed;
    bool is_compat = compat_is_needed();
    if (!shortcuts_failed) {
        AUTO(error) struct error *failure = load_with_shortcuts(options, is_compat, out);
        if (!failure)
            return NULL;
        shortcuts_failed = true;
        sampler__destroy(TAKE(*out));
    }
    return load_ordinarily(options, is_compat, out);
}

struct error *programs_load(const struct capture_options *options, struct programs **out)
{
    libbpf_set_print(print_if_asked);
    TRY(host_require_all(options->allow_unsafe_kernel));

    AUTO(programs) struct programs *programs = xalloc(sizeof(*programs));
    TRY(load(options, &programs->skeleton));
    struct sampler *skeleton = programs->skeleton;
    programs->controls = &skeleton->bss->controls;
    programs->controls->period_ns = options->period_ns;
    /* A target that knew the salt could give its stacks another's id. */
    if (getrandom(&programs->controls->salt, sizeof(programs->controls->salt), GRND_INSECURE) < 0)
        return error_new(ERROR_FAILED, "cannot get random bytes: %s.", strerror(errno));
    programs->perf_event_fd = bpf_program__fd(skeleton->progs.on_perf_event);
    programs->ring_fd = bpf_map__fd(skeleton->maps.ring);
    programs->targets_fd = bpf_map__fd(skeleton->maps.targets);
    programs->runtimes_fd = bpf_map__fd(skeleton->maps.runtimes);
    programs->ignored_fd = bpf_map__fd(skeleton->maps.ignored);
    programs->census_places_fd = bpf_map__fd(skeleton->maps.census_places);
    programs->task_places_fd = bpf_map__fd(skeleton->maps.task_places);
    programs->code_maps_fd = bpf_map__fd(skeleton->maps.code_maps);
    programs->code_ranges_fd = bpf_map__fd(skeleton->maps.code_ranges);
    programs->unwind_rows_fd = bpf_map__fd(skeleton->maps.unwind_rows);
    programs->unwind_rules_fd = bpf_map__fd(skeleton->maps.unwind_rules);
    *out = TAKE(programs);
    return NULL;
}

struct error *programs_set_rules(struct programs *programs, const struct rules *rules)
{
    int fd = bpf_map__fd(programs->skeleton->maps.request_rules);
    return bpf_map_update_elem(fd, &(uint32_t){0}, rules, BPF_ANY) != 0 ? load_error(errno) : NULL;
}

static struct error *attach_if_loaded(const struct bpf_program *program, struct bpf_link **link)
{
    if (bpf_program__autoload(program) && !(*link = bpf_program__attach(program)))
        return load_error(errno);
    return NULL;
}

struct error *programs_follow_scheduler(struct programs *programs)
{
    struct sampler *skeleton = programs->skeleton;
    TRY(attach_if_loaded(skeleton->progs.on_waking, &skeleton->links.on_waking));
    return attach_if_loaded(skeleton->progs.on_switch, &skeleton->links.on_switch);
}

static struct error *follow_page_faults(struct programs *programs)
{
    struct perf_event_attr attributes = {.type = PERF_TYPE_SOFTWARE, .sample_period = 1};
    static const int kinds[] = {PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_PAGE_FAULTS_MAJ};
    int program_fd = bpf_program__fd(programs->skeleton->progs.on_page_fault);
    for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++)
        for (size_t i = 0; i < COUNT_OF(kinds); i++) {
            attributes.config = kinds[i];
            int fd = perf_open(attributes, -1, cpu);
            if (fd < 0 && errno == ENODEV) /* it is offline */
                continue;
            if (fd >= 0)
                arrput(programs->page_fault_fds, fd);
            if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) != 0)
                return load_error(errno);
        }
    return NULL;
}

struct error *programs_follow_memory(struct programs *programs)
{
    struct sampler *skeleton = programs->skeleton;
    if (bpf_program__autoload(skeleton->progs.on_page_fault))
        TRY(follow_page_faults(programs));
    TRY(attach_if_loaded(skeleton->progs.on_rss_stat, &skeleton->links.on_rss_stat));
    return attach_if_loaded(skeleton->progs.on_mmap_unlock, &skeleton->links.on_mmap_unlock);
}

struct error *programs_follow_sends(struct programs *programs)
{
    struct sampler *skeleton = programs->skeleton;
    TRY(attach_if_loaded(skeleton->progs.on_receive, &skeleton->links.on_receive));
    TRY(attach_if_loaded(skeleton->progs.on_receive_backup, &skeleton->links.on_receive_backup));
    TRY(attach_if_loaded(skeleton->progs.on_send, &skeleton->links.on_send));
    TRY(attach_if_loaded(skeleton->progs.on_send_backup, &skeleton->links.on_send_backup));
    return attach_if_loaded(skeleton->progs.on_system_call, &skeleton->links.on_system_call);
}

bool programs_has_exec_id(const struct programs *programs, uint32_t pid, uint32_t exec_id)
{
    struct target target;
    return bpf_map_lookup_elem(programs->targets_fd, &pid, &target) == 0 &&
           target.exec_id == exec_id && !target.replacing;
}

void programs_forget(struct programs *programs, uint32_t pid)
{
    struct target target;
    if (bpf_map_lookup_elem(programs->targets_fd, &pid, &target) != 0)
        return;
    bpf_map_delete_elem(programs->targets_fd, &pid);
    bpf_map_delete_elem(programs->runtimes_fd, &target.exec_id);
    bpf_map_delete_elem(programs->ignored_fd, &target.exec_id);
    bpf_map_delete_elem(programs->code_maps_fd, &target.exec_id);
}

void programs_forget_dead(struct programs *programs)
{
    if (!bpf_program__autoload(programs->skeleton->progs.on_exit_backup))
        return;
    AUTO(array) uint32_t *dead = NULL;
    for (uint32_t pid, *last = NULL; bpf_map_get_next_key(programs->targets_fd, last, &pid) == 0;
         last = &pid)
        if (kill((pid_t)pid, 0) != 0 && errno == ESRCH)
            arrput(dead, pid);
    for (ptrdiff_t i = 0; i < arrlen(dead); i++)
        programs_forget(programs, dead[i]);
}

void programs_stop(struct programs *programs)
{
    __atomic_store_n(&programs->controls->has_stopped, 1, __ATOMIC_SEQ_CST);
    for (uint32_t pid; bpf_map_get_next_key(programs->targets_fd, NULL, &pid) == 0;)
        bpf_map_delete_elem(programs->targets_fd, &pid);
}

void programs_free(struct programs *programs)
{
    if (!programs)
        return;
    for (ptrdiff_t i = 0; i < arrlen(programs->page_fault_fds); i++)
        close(programs->page_fault_fds[i]);
    arrfree(programs->page_fault_fds);
    sampler__destroy(programs->skeleton);
    free(programs);
}
