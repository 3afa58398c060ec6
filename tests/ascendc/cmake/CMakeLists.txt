# Each way of launching a kernel directly, as users' builds ask for it.
cmake_minimum_required(VERSION 3.16)
find_package(ASC REQUIRED)
project(launches LANGUAGES ASC CXX)

set(SOC_VERSION Ascend910B3)
include($ENV{ASCEND_HOME_PATH}/tikcpp/ascendc_kernel_cmake/ascendc.cmake)
ascendc_library(kernels STATIC fill.cpp)
ascendc_compile_definitions(kernels PRIVATE -DFIRST=10)
ascendc_fatbin_library(binary scale.cpp)

add_executable(main main.asc)
target_compile_options(main PRIVATE $<$<COMPILE_LANGUAGE:ASC>:--npu-arch=dav-2201>)
target_link_libraries(main PRIVATE kernels tiling_api register platform)
