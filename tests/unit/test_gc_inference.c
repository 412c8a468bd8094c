#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "capture/gc_inference.h"
#include "spell.h"

static struct tables *tables;
static struct gc_inference inference;

static void reset(void)
{
    tables_free(tables);
    tables = tables_new();
    inference = (struct gc_inference){0};
}

/* Each letter of `frames` is a frame, root first. */
static const char *judge(uint32_t collection, thread_id thread, const char *frames)
{
    struct sample_event sample = {.thread = thread};
    for (; *frames; frames++)
        sample.stack =
            tables_add_stack(tables, sample.stack, tables_add_marker(tables, (char[]){*frames, 0}));
    gc_inference_judge(&inference, tables, collection, sample.stack, &sample);
    const char *text = spell(tables, sample.stack);
    assert_int_equal(sample.gc, strstr(text, MARKER_GC) != NULL);
    assert_int_equal(sample.gc_inferred, sample.gc);
    return text;
}

static void test_the_first_sample_of_each_collection_is_the_collectors(void **state)
{
    (void)state;
    reset();
    assert_string_equal(judge(0, 1, "ab"), "a;b;<GC>");
    assert_string_equal(judge(1, 2, "xy"), "x;y;<GC>");
}

static void test_a_thread_that_moves_is_not_collecting(void **state)
{
    (void)state;
    reset();
    judge(5, 1, "ab");
    assert_string_equal(judge(5, 2, "xy"), "x;y");
    assert_string_equal(judge(5, 2, "xz"), "x;z");
}

static void test_a_finalizer_runs_above_the_marker(void **state)
{
    (void)state;
    reset();
    judge(5, 1, "ab");
    assert_string_equal(judge(5, 1, "ab"), "a;b;<GC>");
    assert_string_equal(judge(5, 2, "xy"), "x;y");
    assert_string_equal(judge(5, 1, "abfg"), "a;b;<GC>;f;g");
}

static void test_a_stack_that_has_left_the_trigger_is_not_collecting(void **state)
{
    (void)state;
    reset();
    judge(5, 1, "ab");
    judge(5, 1, "ab");
    assert_string_equal(judge(5, 1, "ac"), "a;c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_first_sample_of_each_collection_is_the_collectors),
        cmocka_unit_test(test_a_thread_that_moves_is_not_collecting),
        cmocka_unit_test(test_a_finalizer_runs_above_the_marker),
        cmocka_unit_test(test_a_stack_that_has_left_the_trigger_is_not_collecting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
