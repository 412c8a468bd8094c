#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cpython/opcodes.h"

/* CPython 3.12's numbers */
enum {
    POP_TOP = 1,
    NOP = 9,
    LOAD_FAST = 124,
    CALL = 171, /* with three cache entries */
    INSTRUMENTED_LINE = 254,
};

static const char *name_of(bool from_start, const uint8_t *opcodes, size_t count)
{
    struct instruction_window window = {.from_start = from_start};
    while (!from_start && window.count < INSTRUCTION_WINDOW_UNITS - count)
        window.units[window.count++][0] = NOP;
    for (size_t i = 0; i < count; i++)
        window.units[window.count++][0] = opcodes[i];
    return opcode_name(&(struct python_version){.major = 3, .minor = 12}, &window);
}

#define NAME(from_start, ...)                                                                      \
    name_of(from_start, (uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__}))

static void test_a_cache_entry_counts_for_its_instruction(void **state)
{
    (void)state;
    assert_string_equal(NAME(true, LOAD_FAST, CALL, 0, 0, POP_TOP), "CALL");
    assert_string_equal(NAME(false, LOAD_FAST, CALL, 0, 0, POP_TOP), "CALL");
}

static void test_a_cache_entry_that_looks_like_a_call_hides_nothing(void **state)
{
    (void)state;
    assert_string_equal(NAME(false, CALL, 0, 0, CALL, NOP, NOP, POP_TOP), "POP_TOP");
}

static void test_what_may_be_a_cache_entry_has_no_name(void **state)
{
    (void)state;
    assert_null(NAME(true, INSTRUMENTED_LINE, 0, 0, POP_TOP));
    assert_string_equal(NAME(true, NOP, INSTRUMENTED_LINE), "INSTRUMENTED_LINE");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_cache_entry_counts_for_its_instruction),
        cmocka_unit_test(test_a_cache_entry_that_looks_like_a_call_hides_nothing),
        cmocka_unit_test(test_what_may_be_a_cache_entry_has_no_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
