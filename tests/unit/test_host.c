#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "capture/bpf/host.h"

static void test_only_kernels_between_the_fault_and_its_mending_can_deadlock(void **state)
{
    (void)state;
    static const char *const unsafe[] = {
        "5.19.0-46-generic", "6.0.19", "6.1.35", "6.1", "6.2.16", "6.3.9", NULL};
    static const char *const safe[] = {"5.18.19", "6.1.36", "6.1.112+", "6.3.10", "6.4.0-rc1",
                                       "6.10.2",  "6.20.0", "",         NULL};
    for (const char *const *release = unsafe; *release; release++)
        assert_true(kernel_can_deadlock(*release, "#1 SMP"));
    for (const char *const *release = safe; *release; release++)
        assert_false(kernel_can_deadlock(*release, "#1 SMP"));
}

static void test_debian_is_judged_by_the_number_in_its_version(void **state)
{
    (void)state;
    assert_true(kernel_can_deadlock("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
    assert_false(kernel_can_deadlock("6.1.0-10-amd64", "#1 SMP Debian 6.1.38-1 (2023-07-14)"));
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_only_kernels_between_the_fault_and_its_mending_can_deadlock),
        cmocka_unit_test(test_debian_is_judged_by_the_number_in_its_version),
        cmocka_unit_test(test_task_storage_is_asked_for_only_where_the_kernel_can_allocate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
