/* What a project's op_host has registered while it was loaded. */
#pragma once

#include "aclnn_emu_ascendc/host.h"

struct Registry {
    std::vector<ops::OpDef (*)()> makers;
    std::map<std::string, aclnn_emu_ascendc::HostFunctions> functions; /* by operator type */
    std::string tiling_classes, tiling_users;                          /* members of JSON objects */
};

Registry &TheRegistry();
const std::vector<ops::OpDef> &Definitions();
