/* Release by scope: `AUTO(thing) struct thing *t = NULL;` calls thing_free(t) when `t` dies. */
#pragma once

#include <stdlib.h>

#define AUTO(name) __attribute__((cleanup(name##_cleanup)))

/* Makes AUTO(name) available for `struct name`. name_free() must accept NULL. */
#define DEFINE_AUTO(name)                                                                          \
    static inline void name##_cleanup(struct name **owner)                                         \
    {                                                                                              \
        name##_free(*owner);                                                                       \
    }

/* AUTO(heap) is for anything that free() releases. */
static inline void heap_cleanup(void *owner)
{
    free(*(void **)owner);
}

/* Moves a pointer out of an AUTO variable, so that it outlives the scope. */
#define TAKE(owner)                                                                                \
    ({                                                                                             \
        __typeof__(owner) taken_ = (owner);                                                        \
        (owner) = NULL;                                                                            \
        taken_;                                                                                    \
    })
