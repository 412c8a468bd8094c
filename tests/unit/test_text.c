#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/scope.h"
#include "base/text.h"

static void assert_text(char *owned, const char *expected)
{
    AUTO(heap) char *text = owned;
    assert_string_equal(text, expected);
}

#define FROM_BYTES(literal) text_from_bytes(literal, sizeof(literal) - 1)

static void test_valid_utf8_is_kept(void **state)
{
    (void)state;
    assert_text(FROM_BYTES(""), "");
    assert_text(FROM_BYTES("a\né日🐍"), "a\né日🐍");
}

static void test_bytes_that_are_not_utf8_are_spelled_out(void **state)
{
    (void)state;
    assert_text(FROM_BYTES("a\0z"), "a\\x00z");
    assert_text(FROM_BYTES("\xff\x80"), "\\xff\\x80");
    assert_text(FROM_BYTES("\xe6\x97"), "\\xe6\\x97");
    assert_text(FROM_BYTES("\xc0\xaf"), "\\xc0\\xaf");
    assert_text(FROM_BYTES("\xed\xa0\x80"), "\\xed\\xa0\\x80");
    assert_text(FROM_BYTES("\xf4\x90\x80\x80"), "\\xf4\\x90\\x80\\x80");
}

static void test_each_width_of_str_becomes_utf8(void **state)
{
    (void)state;
    assert_text(text_from_code_points((uint8_t[]){'a', 0xe9}, 2, 1), "aé");
    assert_text(text_from_code_points((uint16_t[]){0x65e5, 0xdc80, 0}, 3, 2), "日\\udc80\\x00");
    assert_text(text_from_code_points((uint32_t[]){0x1f40d, 0x110000}, 2, 4), "🐍\\U00110000");
}

static void test_printable_text_cannot_steer_a_terminal(void **state)
{
    (void)state;
    assert_text(text_printable("\033[2J\r\n\x7f"), "\\x1b[2J\\x0d\\x0a\\x7f");
    assert_text(text_printable("\xc2\x9b\xe2\x80\xa8é"), "\\x9b\\u2028é");
}

static void test_any_bytes_give_text_that_needs_no_more_escaping(void **state)
{
    (void)state;
    srand(1);
    for (int round = 0; round < 20000; round++) {
        char bytes[8];
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = (char)rand();
        AUTO(heap) char *text = text_from_bytes(bytes, sizeof(bytes));
        assert_text(text_from_bytes(text, strlen(text)), text);
        AUTO(heap) char *printable = text_printable(text);
        assert_text(text_printable(printable), printable);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_valid_utf8_is_kept),
        cmocka_unit_test(test_bytes_that_are_not_utf8_are_spelled_out),
        cmocka_unit_test(test_each_width_of_str_becomes_utf8),
        cmocka_unit_test(test_printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(test_any_bytes_give_text_that_needs_no_more_escaping),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
