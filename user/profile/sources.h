/* The source files that a stream's Python frames name. */
#pragma once

struct source_file {
    char *key;           /* the path, as the target knows it */
    char *text;          /* valid UTF-8; NULL if it was not read */
    const char *problem; /* why not */
};

struct sources {
    struct source_file *files; /* stb_ds string map */
};
