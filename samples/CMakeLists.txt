# Builds the samples against whichever toolkit the environment names, emulated or real:
#   eval "$(aclnn-emu env)"
#   cmake -S samples -B build && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.16)
project(aclnn_samples C CXX)

if(NOT DEFINED ENV{ASCEND_HOME_PATH})
    message(FATAL_ERROR "ASCEND_HOME_PATH is not set; run: eval \"$(aclnn-emu env)\"")
endif()
set(TOOLKIT "$ENV{ASCEND_HOME_PATH}")
set(CMAKE_CXX_STANDARD 11)
enable_testing()

foreach(source uniform.cpp quant_scatter.cpp index_put.cpp index_put_mask.c paged_decode.cpp)
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    target_include_directories(${name} PRIVATE "${TOOLKIT}/include" "${TOOLKIT}/include/aclnn")
    target_link_directories(${name} PRIVATE "${TOOLKIT}/lib64")
    target_link_libraries(${name} PRIVATE opapi nnopbase ascendcl)
    add_test(NAME ${name} COMMAND ${name})
endforeach()
