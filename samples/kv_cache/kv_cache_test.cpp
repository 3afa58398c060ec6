// Tests the cache with GoogleTest, on the emulator's fixture: a finding fails its test.
#include <vector>

#include "aclnn_emu/gtest.h"
#include "kv_cache.h"

class KvCacheTest : public aclnn_emu::Test {
protected:
    static constexpr int kCapacity = 4, kChannels = 32;

    KvCacheTest() : Test("--soc A2 --schedule late") {}

    void SetUp() override
    {
        ASSERT_EQ(aclInit(nullptr), ACL_SUCCESS);
        ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
        const std::vector<aclFloat16> values(kChannels, aclFloatToFloat16(3.0f));
        const size_t size = values.size() * sizeof values[0];
        ASSERT_EQ(aclrtMalloc(&token, size, ACL_MEM_MALLOC_HUGE_FIRST), ACL_SUCCESS);
        ASSERT_EQ(aclrtMemcpy(token, size, values.data(), size, ACL_MEMCPY_HOST_TO_DEVICE), 0);
    }

    void TearDown() override
    {
        kv_cache_destroy(cache);
        aclrtFree(token);
    }

    aclError Create()
    {
        const std::vector<float> scales(kChannels, 0.5f);
        return kv_cache_create(1, kCapacity, kChannels, scales.data(), &cache);
    }

    KvCache *cache = nullptr;
    void *token = nullptr;
    int8_t codes[kCapacity][kChannels] = {};
};

TEST_F(KvCacheTest, QuantisesWhatIsAppended)
{
    ASSERT_EQ(Create(), ACL_SUCCESS);
    ASSERT_EQ(kv_cache_append(cache, token, 1), ACL_SUCCESS);
    ASSERT_EQ(kv_cache_read(cache, codes[0]), ACL_SUCCESS);
    EXPECT_EQ(codes[0][0], 6);
    EXPECT_EQ(codes[1][0], 0);
    EXPECT_EQ(aclnn_emu_count_calls("aclrtSynchronize*"), 1);
}

TEST_F(KvCacheTest, KeepsNothingWhenMemoryRunsOut)
{
    const int64_t before = aclnn_emu_count_live(nullptr);
    for (int nth = 1; nth <= 3; ++nth) {
        aclnn_emu_inject_fault("aclrtMalloc", nth, ACL_ERROR_RT_MEMORY_ALLOCATION);
        EXPECT_EQ(Create(), ACL_ERROR_RT_MEMORY_ALLOCATION);
        EXPECT_EQ(aclnn_emu_count_live(nullptr), before);
    }
}

TEST_F(KvCacheTest, PassesADeviceFaultOnWhenRead)
{
    ASSERT_EQ(Create(), ACL_SUCCESS);
    aclnn_emu_inject_fault("device", 1, 0);
    EXPECT_EQ(kv_cache_append(cache, token, 1), ACL_SUCCESS);
    EXPECT_EQ(kv_cache_read(cache, codes[0]), ACL_ERROR_RT_VECTOR_CORE_EXCEPTION);
}

TEST_F(KvCacheTest, NeedsItsInputOnTheDevice)
{
    ASSERT_EQ(Create(), ACL_SUCCESS);
    aclFloat16 on_the_host[kChannels] = {};
    kv_cache_append(cache, on_the_host, 1);
    EXPECT_EQ(aclnn_emu_count_findings("memory.not-device"), 1);
}
