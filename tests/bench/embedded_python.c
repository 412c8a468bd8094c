/* Runs Python from a shared library, which then lies above all that is loaded later.
 *
 * Usage: embedded_python LIBPYTHON ARG... */

#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
    int (*python_main)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;
    if (!python_main) {
        fprintf(stderr, "embedded_python: %s\n", argc > 1 ? dlerror() : "name a libpython");
        return 1;
    }
    return python_main(argc - 1, argv + 1);
}
