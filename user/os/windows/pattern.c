/* Windows has no regcomp(), so this takes the part of `grep -E` that names need, and refuses the
 * rest: text, ".", ".*", "^", "$", "|" and escaped punctuation. */

#include "os/pattern.h"

#include <ctype.h>
#include <string.h>

struct pattern {
    char *expression;
};

struct error *pattern_new(const char *expression, struct pattern **out)
{
    for (const char *at = expression; *at; at++) {
        if ((at[0] == '\\' && ispunct((unsigned char)at[1]) && !strchr("<>`'", at[1])) ||
            (at[0] == '.' && at[1] == '*'))
            at++;
        else if (strchr("\\*+?()[{", *at))
            return error_new(ERROR_USAGE,
                             "on Windows a pattern has only text, . .* ^ $ and |. Write \\%c for "
                             "the character itself",
                             *at);
    }
    *out = xalloc(sizeof(**out));
    (*out)->expression = xstrdup(expression);
    return NULL;
}

static const char *next_character(const char *text)
{
    do
        text++;
    while ((*text & 0xc0) == 0x80);
    return text;
}

/* Whether the alternative at `part` matches from `at`, or with `floats` from anywhere after. */
static bool matches(const char *part, const char *text, const char *at, bool floats)
{
    for (; floats && *at; at = next_character(at))
        if (matches(part, text, at, false))
            return true;
    for (; *part && *part != '|'; part++) {
        if (part[0] == '.' && part[1] == '*')
            return matches(part + 2, text, at, true);
        if (*part == '^' || *part == '$') {
            if (*part == '^' ? at != text : *at != '\0')
                return false;
        } else if (*part == '.' && *at) {
            at = next_character(at);
        } else {
            part += *part == '\\';
            if (*part != *at++)
                return false;
        }
    }
    return true;
}

bool pattern_finds(const struct pattern *pattern, const char *text)
{
    for (const char *part = pattern->expression; !matches(part, text, text, true); part++) {
        while (*part && *part != '|')
            part += *part == '\\' ? 2 : 1;
        if (!*part)
            return false;
    }
    return true;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern)
        free(pattern->expression);
    free(pattern);
}
