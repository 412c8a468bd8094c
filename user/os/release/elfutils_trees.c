/* The static libraries of elfutils 0.192, which Debian 13 has, call these functions but lack them.
 * They are weak, and linked last, so any other version keeps its own. A tree begins with its root.
 */

#include <search.h>
#include <stddef.h>

typedef int comparison(const void *, const void *);

__attribute__((weak)) void eu_search_tree_init(void **root)
{
    *root = NULL;
}

__attribute__((weak)) void eu_search_tree_fini(void **root, void (*free_node)(void *))
{
    tdestroy(*root, free_node);
    *root = NULL;
}

__attribute__((weak)) void *eu_tsearch(const void *key, void **root, comparison *compare)
{
    return tsearch(key, root, compare);
}

__attribute__((weak)) void *eu_tfind(const void *key, void **root, comparison *compare)
{
    return tfind(key, root, compare);
}

__attribute__((weak)) void *eu_tdelete(const void *key, void **root, comparison *compare)
{
    return tdelete(key, root, compare);
}
