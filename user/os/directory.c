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

struct error *directory_list(const char *path, char ***names)
{
    DIR *directory = opendir(path);
    if (!directory)
        return error_new(ERROR_FAILED, "cannot read %s: %s", path, strerror(errno));
    for (struct dirent *entry; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            arrput(*names, xstrdup(entry->d_name));
    closedir(directory);
    if (*names)
        qsort(*names, arrlenu(*names), sizeof(char *), compare_names);
    return NULL;
}
