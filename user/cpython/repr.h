/* Spells a value for people, without running any of the target's code. */
#pragma once

#include "cpython/object.h"

/* None, bools, numbers, strings, bytes, tuples, lists and dicts come as Python literals, and all
 * else as `<Type at 0x...>`. What lies past about `limit_bytes` becomes "...". The caller frees the
 * result, which is text (base/text.h). */
char *object_repr(const struct objects *objects, remote_addr object, size_t limit_bytes);
