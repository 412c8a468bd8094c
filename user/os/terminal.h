#pragma once

#include <stdbool.h>
#include <stdio.h>

bool terminal_is_attached(FILE *stream);
