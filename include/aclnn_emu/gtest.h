/* A GoogleTest fixture that gives each test a fresh machine, and shows its findings as failures. */
#ifndef ACLNN_EMU_GTEST_H
#define ACLNN_EMU_GTEST_H

#include <gtest/gtest.h>

#include "acl/acl.h"
#include "aclnn_emu.h"

namespace aclnn_emu {

/* An error or warning fails the test, unless aclnn_emu_count_findings has claimed it. Leaks are
 * judged last, after TearDown and the destructors of a derived fixture's members. */
class Test : public ::testing::Test {
protected:
    /* `settings` is null, or flags such as "--soc A2 --schedule late". */
    explicit Test(const char *settings = nullptr) { Reset(settings, "before this test"); }
    ~Test() override { Reset(nullptr, "in this test"); }

private:
    static void Reset(const char *settings, const char *when)
    {
        const int64_t unclaimed = aclnn_emu_reset(settings);
        if (unclaimed < 0) {
            const char *reason = aclGetRecentErrMsg();
            GTEST_FAIL() << "aclnn-emu cannot start a machine: " << (reason ? reason : "");
        }
        if (unclaimed > 0) {
            ADD_FAILURE() << "Unexpected findings " << when << ":\n" << aclnn_emu_reset_text();
        }
    }
};

} // namespace aclnn_emu

#endif
