// Usage: embedding STEP... A program that embeds Python, and takes these steps in the given order.
#include <Python.h>

#include <string>

#include "acl/acl.h"

int main(int argc, char **argv)
{
    uint32_t count;
    for (int i = 1; i < argc; ++i) {
        const std::string step = argv[i];
        if (step == "initialize") {
            Py_Initialize();
        } else if (step == "script") {
            PyRun_SimpleString("print('script', flush=True)");
        } else if (step == "finalize") {
            Py_Finalize();
        } else if (step == "insist" && Py_IsInitialized()) {
            abort(); // as pybind11's scoped_interpreter ends
        } else if (step == "open") {
            printf("%d\n", aclInit(nullptr) || aclrtSetDevice(0));
        } else if (step == "query") {
            printf("%d\n", aclrtGetDeviceCount(&count));
        } else if (step == "close") {
            printf("%d\n", aclrtResetDevice(0) || aclFinalize());
        }
        fflush(stdout);
    }
}
