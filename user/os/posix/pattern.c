#include "os/pattern.h"

#include <regex.h>
#include <string.h>

struct pattern {
    regex_t compiled;
};

struct error *pattern_new(const char *expression, struct pattern **out)
{
    /* regcomp() would take Python's \d for a plain d. */
    for (const char *at = expression; (at = strchr(at, '\\')) && at[1]; at += 2)
        if (at[1] == 'd' || at[1] == 'D')
            return error_new(ERROR_USAGE, "\\%c is not POSIX. Write [%s0-9]", at[1],
                             at[1] == 'D' ? "^" : "");

    AUTO(heap) struct pattern *pattern = xalloc(sizeof(*pattern));
    int code = regcomp(&pattern->compiled, expression, REG_EXTENDED | REG_NOSUB);
    if (code != 0) {
        char cause[128];
        regerror(code, &pattern->compiled, cause, sizeof(cause));
        return error_new(ERROR_USAGE, "%s. Write it as for `grep -E`", cause);
    }
    *out = TAKE(pattern);
    return NULL;
}

bool pattern_finds(const struct pattern *pattern, const char *text)
{
    return regexec(&pattern->compiled, text, 0, NULL, 0) == 0;
}

void pattern_free(struct pattern *pattern)
{
    if (pattern)
        regfree(&pattern->compiled);
    free(pattern);
}
