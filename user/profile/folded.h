/* Folded stacks, `root;callee;top COUNT`, as a source of events.
 *
 * Such a file has no rate, mode or times. Each count becomes that many running samples at
 * py-spy's default rate, one after another; past a million in all, one that weighs as much.
 * Process and thread frames become what they name. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "profile/event.h"

#define FOLDED_BACKEND "folded"

/* `file` may hold anything, and `name` is for messages. If it fails, `sink` has had no event.
 * Otherwise it has had a whole stream, whose tables are gone. */
struct error *folded_play(FILE *file, const char *name, struct sink *sink);

bool folded_is_source(const struct start_event *start);
