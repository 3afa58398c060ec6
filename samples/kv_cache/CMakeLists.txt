cmake_minimum_required(VERSION 3.20)
project(kv_cache C CXX)

find_package(aclnn-emu 0.1 REQUIRED)
find_package(GTest REQUIRED)

add_library(kv_cache kv_cache.c workspace_pool.c)
target_link_libraries(kv_cache PUBLIC aclnn-emu::aclnn-emu)

add_executable(kv_cache_test kv_cache_test.cpp)
target_link_libraries(kv_cache_test PRIVATE kv_cache GTest::gtest_main)

enable_testing()
add_test(NAME kv_cache_test COMMAND kv_cache_test)
