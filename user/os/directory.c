#include "os/directory.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/containers.h"

bool directory_exists(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

struct error *directory_list(const char *path, struct listing **out)
{
    DIR *directory = opendir(path);
    if (!directory)
        return error_new(ERROR_FAILED, "cannot read %s: %s", path, strerror(errno));
    struct listing *listing = *out = xalloc(sizeof(*listing));
    for (struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            arrput(listing->names, xstrdup(entry->d_name));
    closedir(directory);
    if (listing->names)
        qsort(listing->names, arrlenu(listing->names), sizeof(char *), compare_names);
    return NULL;
}

void listing_free(struct listing *listing)
{
    if (!listing)
        return;
    while (arrlen(listing->names))
        free(arrpop(listing->names));
    arrfree(listing->names);
    free(listing);
}
