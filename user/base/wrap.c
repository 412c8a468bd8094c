#include "base/wrap.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum {
    COLUMNS = 80,
};

/* A figure and its unit of time count as one word. */
static int word_length(const char *text)
{
    size_t length = strcspn(text, " ");
    if (!text[length] || !length || !isdigit((unsigned char)text[length - 1]))
        return (int)length;
    const char *next = text + length + 1;
    size_t letters = strcspn(next, " ,;.)");
    bool is_unit = strncmp(next, "s", letters) == 0 || strncmp(next, "ms", letters) == 0;
    return (int)(is_unit ? length + 1 + strcspn(next, " ") : length);
}

void wrap_write(FILE *file, int column, int indent, const char *text)
{
    while (*text) {
        int length = word_length(text);
        if (column > indent && column + 1 + length > COLUMNS) {
            fputc('\n', file);
            column = 0;
        }
        int gap = column <= indent ? indent - column : 1;
        column += fprintf(file, "%*s%.*s", gap, "", length, text);
        text += length + (text[length] == ' ');
    }
    fputc('\n', file);
}
