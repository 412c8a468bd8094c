/* Writes a stream into the spool as one recording after another, each of which stands alone. */
#pragma once

#include "agent/agent.h"
#include "agent/cast.h"
#include "agent/spool.h"

struct rolling;

struct rolling *rolling_new(const struct agent_options *options, struct cast *cast,
                            struct agent_spool *spool);

/* Takes each event from the first epoch on, after the cast. */
void rolling_take(struct rolling *rolling, const struct event *event);

void rolling_free(struct rolling *rolling);
