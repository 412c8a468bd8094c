#pragma once

/* The name that a symbol had in its source, be that C, C++, Rust or Cython: without parameters, a
 * version or the suffix of a compiler's clone. It is valid UTF-8, and the caller frees it. */
char *readable_name(const char *symbol);
