/* Reads each source file as a stream first names it, while its process is there to tell its rights.
 */
#pragma once

#include "profile/event.h"
#include "profile/sources.h"

struct source_reader;

/* It reads as the invoking user, which suits a recording. */
struct source_reader *source_reader_new(void);

/* Says that the stream's pids are those of live processes, as whom it then reads. */
void source_reader_follow_targets(struct source_reader *reader);

struct sink *source_reader_sink(struct source_reader *reader);

/* It is complete once the stream has ended. */
const struct sources *source_reader_sources(const struct source_reader *reader);

void source_reader_free(struct source_reader *reader);
