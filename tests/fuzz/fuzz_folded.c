/* Folded stacks, through to every output. An input is two bytes for run_command(), then the file.
 */
#include "commands.h"

/* Counts of four to seven digits are played one by one, which takes seconds and shows nothing new.
 */
static bool has_slow_count(struct cursor input)
{
    int digits = 0;
    while (!input.failed) {
        uint64_t byte = cursor_unsigned(&input, 1);
        bool is_digit = byte >= '0' && byte <= '9';
        if (!byte && !input.failed) /* half of a character in UTF-16 */
            continue;
        if (!is_digit && digits >= 4 && digits <= 7)
            return true;
        digits = is_digit ? digits + (digits || byte != '0') : 0;
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    struct cursor input = {data, data + size_bytes, false};
    uint64_t choice = cursor_unsigned(&input, 2);
    if (!has_slow_count(input) && !has_slow_count(first_part(input)))
        run_command(choice, input, first_part(input));
    return 0;
}
