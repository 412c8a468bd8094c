#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "capture/bpf/host.h"

#define ORDINARY "#1 SMP PREEMPT_DYNAMIC"
#define REAL_TIME "#1 SMP PREEMPT_RT"

#define assert_hazard(hazard, version, ...)                                                        \
    for (const char *const *each = (const char *const[]){__VA_ARGS__, NULL}; *each; each++)        \
        if (kernel_find_hazard(*each, version) != (hazard))                                        \
    fail_msg("%s is misjudged", *each)

static void test_only_kernels_between_the_fault_and_its_mending_can_deadlock(void **state)
{
    (void)state;
    assert_hazard(&hazard_usercopy, ORDINARY, "5.19.0-46-generic", "6.0.19", "6.1.35", "6.1",
                  "6.2.16", "6.3.9");
    assert_hazard(NULL, ORDINARY, "5.18.19", "6.1.36", "6.1.112+", "6.3.10", "6.4.0-rc1", "6.10.2",
                  "6.20.0");
}

static void test_debian_is_judged_by_the_number_in_its_version(void **state)
{
    (void)state;
    assert_hazard(&hazard_usercopy, "#1 SMP Debian 6.1.27-1 (2023-05-08)", "6.1.0-9-amd64");
    assert_hazard(NULL, "#1 SMP Debian 6.1.38-1 (2023-07-14)", "6.1.0-10-amd64");
    assert_hazard(NULL, "#1 SMP PREEMPT Debian 1:6.1.63-1+rpt1", "6.1.0-rpi7-rpi-v8");
    assert_hazard(&hazard_ring_lock, REAL_TIME " Debian 6.1.112-1", "6.1.0-26-rt-amd64");
    assert_hazard(NULL, REAL_TIME " Debian 6.1.115-1", "6.1.0-27-rt-amd64");
}

static void test_rhel_9_is_judged_by_its_build(void **state)
{
    (void)state;
    assert_hazard(&hazard_usercopy, ORDINARY, "5.14.0-362.8.1.el9_3.x86_64",
                  "5.14.0-362.18.1.el9_3.0.1.aarch64", "5.14.0-362.el9.x86_64",
                  "5.14.0-325.el9.x86_64", "5.14.0-391.el9.x86_64");
    assert_hazard(NULL, ORDINARY, "5.14.0-284.30.1.el9_2.x86_64", "5.14.0-362.24.1.el9_3.x86_64",
                  "5.14.0-427.13.1.el9_4.x86_64", "5.14.0-503.11.1.el9_5.x86_64",
                  "6.12.0-55.9.1.el10_0.x86_64", "6.6.9-1.el9.elrepo.x86_64");
}

static void test_a_real_time_kernel_needs_the_raw_ring_lock(void **state)
{
    (void)state;
    assert_hazard(&hazard_ring_lock, REAL_TIME, "6.1.114-rt44", "6.6.83-rt50",
                  "6.8.1-1015-realtime", "6.11.5-rt7", "5.14.0-284.11.1.rt14.296.el9_2.x86_64",
                  "5.14.0-427.42.1.el9_4.x86_64+rt", "5.14.0-503.21.1.el9_5.x86_64+rt",
                  "5.14.0-511.el9.x86_64+rt");
    assert_hazard(NULL, REAL_TIME, "6.1.119-rt45", "6.6.84-rt52", "6.12.0", "7.0.0",
                  "5.14.0-503.22.1.el9_5.x86_64+rt", "5.14.0-570.12.1.el9_6.x86_64+rt");
}

static void test_unknown_backports_are_not_trusted(void **state)
{
    (void)state;
    assert_hazard(&hazard_backports, ORDINARY, "5.14.21-150500.55.19-default",
                  "5.15.0-200.131.27.el9uek.x86_64", "4.18.0-553.el8_10.x86_64", "");
}

static void test_task_storage_is_asked_for_only_where_the_kernel_can_allocate(void **state)
{
    (void)state;
    assert_true(kernel_gives_task_storage("6.3.13", "#1 SMP PREEMPT_DYNAMIC", false));
    assert_false(kernel_gives_task_storage("6.3.13", "#1 SMP PREEMPT_DYNAMIC", true));
    assert_true(kernel_gives_task_storage("6.4.0", "#1 SMP PREEMPT_DYNAMIC", true));
    assert_true(kernel_gives_task_storage("7.0.0", "#1 SMP", true));
    assert_false(kernel_gives_task_storage("7.0.0", "#1 SMP PREEMPT_RT", false));
}

static void test_programs_are_skipped_from_linux_7(void **state)
{
    (void)state;
    assert_false(kernel_skips_programs("6.19.4-arch1-1"));
    assert_true(kernel_skips_programs("7.0.0-14-generic"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_kernels_between_the_fault_and_its_mending_can_deadlock),
        cmocka_unit_test(test_debian_is_judged_by_the_number_in_its_version),
        cmocka_unit_test(test_rhel_9_is_judged_by_its_build),
        cmocka_unit_test(test_a_real_time_kernel_needs_the_raw_ring_lock),
        cmocka_unit_test(test_unknown_backports_are_not_trusted),
        cmocka_unit_test(test_programs_are_skipped_from_linux_7),
        cmocka_unit_test(test_task_storage_is_asked_for_only_where_the_kernel_can_allocate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
