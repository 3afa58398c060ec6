# Makes the language ASC known, for .asc files that hold kernels and host code together.
list(APPEND CMAKE_MODULE_PATH "${CMAKE_CURRENT_LIST_DIR}")
link_directories("@ROOT@/lib64")
