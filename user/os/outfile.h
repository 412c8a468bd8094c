/* A file that we write for the user.
 *
 * A regular file appears whole or not at all: what was at its path stays until outfile_commit()
 * succeeds. Devices, pipes and "-" (stdout) are written as we go. Under sudo, the invoking user
 * owns what is created. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/error.h"

struct outfile;

/* Waits for a named pipe to have a reader, or for a request to stop. */
struct error *outfile_open(const char *path, struct outfile **out);

/* Takes the first free name of STEM.EXT, STEM-2.EXT, ... `extension` has its dot. */
struct error *outfile_open_new(const char *stem, const char *extension, struct outfile **out);

/* Writes to it need no checks: the first failure is kept, and what follows is dropped. */
FILE *outfile_stream(const struct outfile *file);

/* For messages. */
const char *outfile_name(const struct outfile *file);

bool outfile_has_failed(const struct outfile *file);

/* Whether committing one would replace the other. */
bool outfile_collides(const struct outfile *a, const struct outfile *b);

/* Whether committing it would replace the file that `path` leads to. */
bool outfile_replaces(const struct outfile *file, const char *path);

/* Puts it at its path now, unless a write has failed. From then on it grows in place, and stays
 * whatever happens. */
void outfile_publish(struct outfile *file);

/* Drops what is buffered and all later writes. */
void outfile_abandon(struct outfile *file);

struct error *outfile_commit(struct outfile *file);

/* Leaves nothing behind of a file that was not committed. */
void outfile_free(struct outfile *file);
DEFINE_AUTO(outfile)
