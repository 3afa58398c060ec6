/* Runs `int FUNCTION(int argc, char **argv)` of a shared library as if it were main. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc < 3) {
        fprintf(stderr, "usage: %s LIBRARY FUNCTION [ARGS]\n", argv[0]);
        return 2;
    }
    int (*function)(int, char **) = NULL;
    void *library = dlopen(argv[1], RTLD_NOW);
    if (library) {
        *(void **)&function = dlsym(library, argv[2]);
    }
    if (!function) {
        fprintf(stderr, "aclnn-emu: error: cannot call the function: %s\n", dlerror());
        return 125;
    }
    return function(argc - 2, argv + 2);
}
