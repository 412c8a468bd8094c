/* pprof's profile.proto. */
#pragma once

#include "output/output.h"

/* Returns a whole file, gzipped, as an stb_ds array of bytes that the caller frees. */
uint8_t *pprof_encode(const struct profile *profile, struct output_options options);
