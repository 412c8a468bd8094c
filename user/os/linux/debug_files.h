/* Where debug files come from. Each function returns a descriptor, or -1. */
#pragma once

/* Opens a regular file as process `pid` sees it, or as we do if that is 0. No link leads out of the
 * process's root, and no device or pipe is opened. */
int debug_file_open(int pid, const char *path);

/* Asks the servers in DEBUGINFOD_URLS, if that is set and libdebuginfod is installed. */
int debug_file_download(const char *build_id);
