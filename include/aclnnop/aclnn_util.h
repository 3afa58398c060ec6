/* The export attribute of operator functions. */
#ifndef ACLNN_EMU_ACLNNOP_ACLNN_UTIL_H
#define ACLNN_EMU_ACLNNOP_ACLNN_UTIL_H

#ifndef ACLNN_API
#define ACLNN_API __attribute__((visibility("default")))
#endif

#endif
