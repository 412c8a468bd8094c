/* Comes before every file of the Windows build: what portable code expects of the C library. */
#pragma once

/* _GNU_SOURCE selects mingw-w64's own printf(), so formats are checked by its rules. */
#define __printf__ gnu_printf

#define _POSIX_THREAD_SAFE_FUNCTIONS 200112L /* localtime_r() */
#define timegm _mkgmtime
