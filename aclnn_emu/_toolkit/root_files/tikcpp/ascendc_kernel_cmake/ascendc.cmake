# The vendor's commands for libraries of kernels. Their sources are C++ to CMake, and each
# compilation goes through our stand-in for the vendor's compiler.
include_guard(GLOBAL)
include(GNUInstallDirs)

function(_aclnn_emu_kernels target kind)
    set(launcher "@ROOT@/bin/bisheng" ${kind} "--npu-soc=${SOC_VERSION}" --through)
    set_target_properties(${target} PROPERTIES
        CXX_COMPILER_LAUNCHER "${launcher}" POSITION_INDEPENDENT_CODE ON)
    foreach(property LINK_LIBRARIES INTERFACE_LINK_LIBRARIES)
        set_property(TARGET ${target} APPEND PROPERTY ${property} "@ROOT@/lib64/libascendcl.so")
    endforeach()
    set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX)
endfunction()

function(ascendc_library target type)
    add_library(${target} ${type} ${ARGN})
    _aclnn_emu_kernels(${target} --library ${ARGN})

    # The launch headers are written now, since any target's sources may include them.
    set(headers "${CMAKE_BINARY_DIR}/include/${target}")
    execute_process(COMMAND "@ROOT@/bin/bisheng" --launch-headers "${headers}" ${ARGN}
        WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
    target_include_directories(${target} INTERFACE "${headers}" "@ROOT@/include")
    install(TARGETS ${target})
    install(DIRECTORY "${headers}" DESTINATION include)
endfunction()

# Under the name of a card's binary, it is a shared library.
function(ascendc_fatbin_library target)
    add_library(${target} MODULE ${ARGN})
    _aclnn_emu_kernels(${target} --binary ${ARGN})
    set_target_properties(${target} PROPERTIES PREFIX "" SUFFIX ".o")
    install(TARGETS ${target} DESTINATION "fatbin/${target}")
endfunction()

function(ascendc_include_directories target)
    target_include_directories(${target} ${ARGN})
endfunction()

function(ascendc_compile_definitions target)
    target_compile_definitions(${target} ${ARGN})
endfunction()

function(ascendc_compile_options target)
    target_compile_options(${target} ${ARGN})
endfunction()
