/* The short account that ends every run: where the time went, GC, and what became of each tick. */
#pragma once

#include <stdio.h>

struct profile;

void summary_write(FILE *file, const struct profile *profile);
