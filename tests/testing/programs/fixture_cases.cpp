// Tests on the GoogleTest fixture, of which some must fail.
#include "aclnn_emu/gtest.h"

struct Block {
    void *address = nullptr;
    ~Block() { aclrtFree(address); }
};

class Device : public aclnn_emu::Test {
protected:
    Device() : Test("--soc A2") {}

    void SetUp() override
    {
        ASSERT_EQ(aclInit(nullptr), ACL_SUCCESS);
        ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
        ASSERT_EQ(aclrtMalloc(&block.address, 8, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
    }

    Block block;
};

TEST_F(Device, IsClean)
{
    EXPECT_STREQ(aclrtGetSocName(), "Ascend910B3");
}

TEST_F(Device, Leaks)
{
    void *other = nullptr;
    aclrtMalloc(&other, 24, ACL_MEM_MALLOC_HUGE_FIRST);
}

TEST_F(Device, Claims)
{
    aclrtFree(static_cast<char *>(block.address) + 1);
    EXPECT_EQ(aclnn_emu_count_findings("memory.invalid-free"), 1);
}

class Misspelt : public aclnn_emu::Test {
protected:
    Misspelt() : Test("--soc Z80") {}
};

TEST_F(Misspelt, DoesNotRun)
{
    std::abort();
}

using DeviceDeathTest = Device;

TEST_F(DeviceDeathTest, DiesOfADereference)
{
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_EXIT(*static_cast<volatile char *>(block.address) = 1, testing::ExitedWithCode(70),
                "memory.host-access");
}

TEST_F(DeviceDeathTest, AbortsAfterAMistake)
{
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    EXPECT_DEATH(if (aclrtFree(&block)) std::abort(), "memory.invalid-free");
}

TEST_F(DeviceDeathTest, IsRefusedInAForkedChild)
{
    GTEST_FLAG_SET(death_test_style, "fast");
    EXPECT_DEATH(if (aclrtMemset(block.address, 8, 0, 8)) std::abort(), "child forked");
}
