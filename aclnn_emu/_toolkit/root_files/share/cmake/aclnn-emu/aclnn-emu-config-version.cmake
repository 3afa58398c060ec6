# With the root itself as the prefix, CMake on Debian does not look in lib64.
include("@ROOT@/lib64/cmake/aclnn-emu/aclnn-emu-config-version.cmake")
