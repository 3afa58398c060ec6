# find_package(aclnn-emu): the target aclnn-emu::aclnn-emu stands for all of CANN's libraries.
if(NOT TARGET aclnn-emu::aclnn-emu)
  add_library(aclnn-emu::aclnn-emu SHARED IMPORTED)
  set_target_properties(aclnn-emu::aclnn-emu PROPERTIES
    IMPORTED_LOCATION "@ROOT@/lib64/libaclnn_emu.so"
    INTERFACE_INCLUDE_DIRECTORIES "@ROOT@/include;@ROOT@/include/aclnn;@ROOT@/include/aclnnop"
    INTERFACE_COMPILE_DEFINITIONS "ACLNN_EMU=1")
endif()
