// Decodes two sequences through one attention layer, with INT8 weights and a paged INT8 cache, and
// compares each step with the same layer on the host. For A2 and A3; the 950 has
// aclnnFusedInferAttentionScoreV5 in place of V3.
#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "aclnnop/aclnn_fused_infer_attention_score_v3.h"
#include "aclnnop/aclnn_quantize.h"
#include "aclnnop/aclnn_scatter_pa_kv_cache.h"
#include "aclnnop/aclnn_weight_quant_batch_matmul_v2.h"
#include "common.h"

using Floats = std::vector<float>;
using Halves = Tensor<aclFloat16>;
using Bytes = Tensor<int8_t>;

// Two query heads share one head of keys and values.
constexpr int64_t kBatch = 2, kHeads = 2, kWidth = 128, kHidden = kHeads * kWidth;
constexpr int64_t kBlocks = 6, kBlockSize = 32, kBlocksEach = 2, kSteps = 40;
constexpr float kCacheScale = 3.0f / 64; // the cache holds values up to about 6
// A server gives a sequence whichever blocks are free.
const std::vector<int32_t> kBlockTable = {4, 1, 0, 5};

// Whole numbers from `least` to `most`, times `unit`.
template <typename T> std::vector<T> drawn(size_t count, int least, int most, float unit)
{
    static uint32_t state = 1;
    std::vector<T> values(count);
    for (T &value : values) {
        state = state * 1664525 + 1013904223;
        value = T((least + int((state >> 16) % (most - least + 1))) * unit);
    }
    return values;
}

std::vector<aclFloat16> to_halves(const Floats &values)
{
    std::vector<aclFloat16> halves(values.size());
    std::transform(values.begin(), values.end(), halves.begin(), aclFloatToFloat16);
    return halves;
}

// Queues operators. Their workspaces must last until the stream has run them.
struct Queue {
    aclrtStream stream;
    std::vector<std::unique_ptr<Buffer>> workspaces;

    template <typename Plan, typename Launch, typename... Arguments>
    void add(Plan plan, Launch launch, Arguments... arguments)
    {
        uint64_t size = 0;
        aclOpExecutor *executor = nullptr;
        CHECK(plan(arguments..., &size, &executor));
        workspaces.emplace_back(new Buffer(size));
        CHECK(launch(workspaces.back()->address, size, executor, stream));
    }

    void wait()
    {
        CHECK(aclrtSynchronizeStream(stream));
        workspaces.clear();
    }
};
#define ADD(queue, name, ...) (queue).add(name##GetWorkspaceSize, name, __VA_ARGS__)

// A second descriptor for a tensor's memory.
using View = std::unique_ptr<aclTensor, decltype(&aclDestroyTensor)>;

View view(void *data, aclDataType dtype, const std::vector<int64_t> &shape)
{
    return View(aclCreateTensor(shape.data(), shape.size(), dtype, nullptr, 0, ACL_FORMAT_ND,
                                shape.data(), shape.size(), data),
                aclDestroyTensor);
}

// A matrix of kHidden rows in INT8, with a scale for each column.
class Projection {
public:
    explicit Projection(int64_t columns)
        : codes_(drawn<int8_t>(kHidden * columns, -127, 127, 1)),
          scales_(drawn<float>(columns, 10, 12, 1.0f / 8192)),
          weight_(ACL_INT8, {kHidden, columns}, codes_),
          scale_(ACL_FLOAT16, {columns}, to_halves(scales_))
    {
    }

    void on_device(Queue &queue, const aclTensor *x, const aclTensor *y) const
    {
        ADD(queue, aclnnWeightQuantBatchMatmulV2, x, weight_.get(), scale_.get(), nullptr, nullptr,
            nullptr, nullptr, 0, y);
    }

    Floats on_host(const float *x) const
    {
        Floats y(scales_.size());
        for (size_t at = 0; at < codes_.size(); ++at) {
            y[at % y.size()] += x[at / y.size()] * codes_[at] * scales_[at % y.size()];
        }
        return y;
    }

private:
    std::vector<int8_t> codes_;
    Floats scales_;
    Bytes weight_;
    Halves scale_;
};

struct Weights {
    Projection query{kHidden}, key{kWidth}, value{kWidth}, out{kHidden};
};

// The keys or the values of all sequences.
struct PagedCache {
    Bytes blocks{ACL_INT8, {kBlocks, kBlockSize, 1, kWidth},
                 std::vector<int8_t>(kBlocks * kBlockSize * kWidth)};
    Halves fresh{ACL_FLOAT16, {kBatch, kWidth}, to_halves(Floats(kBatch * kWidth))};
    Bytes codes{ACL_INT8, {kBatch, kWidth}, std::vector<int8_t>(kBatch * kWidth)};
    View codes_by_head = view(codes.data(), ACL_INT8, {kBatch, 1, kWidth});
    aclTensorList *list;

    PagedCache()
    {
        aclTensor *member = view(blocks.data(), ACL_INT8, {kBlocks, kBlockSize, kWidth}).release();
        list = aclCreateTensorList(&member, 1);
    }
    ~PagedCache() { aclDestroyTensorList(list); }
};

class DeviceLayer {
public:
    DeviceLayer(const Weights &weights, aclrtStream stream) : weights_(weights), queue_{stream, {}}
    {
    }

    std::vector<aclFloat16> step(int64_t position, const Floats &input)
    {
        std::vector<int32_t> places;
        for (int64_t sequence = 0; sequence < kBatch; ++sequence) {
            const int32_t block = kBlockTable[sequence * kBlocksEach + position / kBlockSize];
            places.push_back(block * kBlockSize + position % kBlockSize);
        }
        const Tensor<int32_t> slots(ACL_INT32, {kBatch}, places);
        const Halves x(ACL_FLOAT16, {kBatch, kHidden}, to_halves(input));
        weights_.query.on_device(queue_, x.get(), query_.get());
        quantise(weights_.key, x, keys_);
        quantise(weights_.value, x, values_);
        char cache_mode[] = "Norm", scatter_mode[] = "None";
        ADD(queue_, aclnnScatterPaKvCache, keys_.codes_by_head.get(), keys_.blocks.get(),
            slots.get(), values_.codes_by_head.get(), values_.blocks.get(), nullptr, nullptr,
            nullptr, cache_mode, scatter_mode, nullptr, nullptr);
        attend(position + 1);
        weights_.out.on_device(queue_, mixed_.get(), y_.get());
        queue_.wait();
        return y_.download();
    }

private:
    void quantise(const Projection &projection, const Halves &x, const PagedCache &cache)
    {
        projection.on_device(queue_, x.get(), cache.fresh.get());
        ADD(queue_, aclnnQuantize, cache.fresh.get(), scale_.get(), nullptr, ACL_INT8, 1,
            cache.codes.get());
    }

    void attend(int64_t length)
    {
        const std::vector<int64_t> counts(kBatch, length);
        aclIntArray *lengths = aclCreateIntArray(counts.data(), counts.size());
        const aclTensor *scale = half_scale_.get();
        const std::nullptr_t none = nullptr;
        char layout[] = "BSH";
        ADD(queue_, aclnnFusedInferAttentionScoreV3, query_bsh_.get(), keys_.list, values_.list,
            none, none,                         // no shift, no mask
            none, lengths,                      // of the queries, of the keys
            none, none, none, none, none,       // the query and the result are not quantised
            none, none, table_.get(),           // no joint scale
            none, none,                         // no padding
            scale, none, scale, none,           // the scales and offsets of keys and values
            none, none, none, none, none, none, // no shared prefix, no rotary part
            kHeads, 1 / std::sqrt(double(kWidth)), INT32_MAX, INT32_MAX, layout,
            /* numKeyValueHeads */ 1, /* sparseMode */ 0, /* innerPrecise */ 0, kBlockSize,
            /* antiquantMode */ 0, /* softmaxLseFlag */ false, 0, 0, mixed_bsh_.get(), none);
        aclDestroyIntArray(lengths);
    }

    const Weights &weights_;
    Queue queue_;
    PagedCache keys_, values_;
    const std::vector<aclFloat16> zeros_ = to_halves(Floats(kBatch * kHidden));
    Halves query_{ACL_FLOAT16, {kBatch, kHidden}, zeros_};
    Halves mixed_{ACL_FLOAT16, {kBatch, kHidden}, zeros_};
    Halves y_{ACL_FLOAT16, {kBatch, kHidden}, zeros_};
    View query_bsh_ = view(query_.data(), ACL_FLOAT16, {kBatch, 1, kHidden});
    View mixed_bsh_ = view(mixed_.data(), ACL_FLOAT16, {kBatch, 1, kHidden});
    Tensor<float> scale_{ACL_FLOAT, {1}, {kCacheScale}};
    Halves half_scale_{ACL_FLOAT16, {1}, to_halves({kCacheScale})};
    Tensor<int32_t> table_{ACL_INT32, {kBatch, kBlocksEach}, kBlockTable};
};

// One sequence, with a cache that is neither paged nor quantised.
struct HostSequence {
    std::vector<Floats> keys, values;

    Floats step(const Weights &weights, const float *x)
    {
        const Floats query = weights.query.on_host(x);
        keys.push_back(weights.key.on_host(x));
        values.push_back(weights.value.on_host(x));
        Floats mixed(kHidden);
        for (int64_t first = 0; first < kHidden; first += kWidth) {
            Floats shares;
            for (const Floats &key : keys) {
                const float score = std::inner_product(key.begin(), key.end(), &query[first], 0.0f);
                shares.push_back(std::exp(score / std::sqrt(float(kWidth))));
            }
            const float total = std::accumulate(shares.begin(), shares.end(), 0.0f);
            for (size_t at = 0; at < shares.size() * kWidth; ++at) {
                const size_t token = at / kWidth, channel = at % kWidth;
                mixed[first + channel] += shares[token] / total * values[token][channel];
            }
        }
        return weights.out.on_host(mixed.data());
    }
};

int main()
{
    Device device;
    const Weights weights;
    DeviceLayer layer(weights, device.stream);
    HostSequence sequences[kBatch];

    double worst = 0;
    bool is_right = true;
    for (int64_t position = 0; position < kSteps; ++position) {
        const Floats input = drawn<float>(kBatch * kHidden, -64, 64, 1.0f / 64);
        const std::vector<aclFloat16> found = layer.step(position, input);
        for (int64_t sequence = 0; sequence < kBatch; ++sequence) {
            const Floats wanted = sequences[sequence].step(weights, &input[sequence * kHidden]);
            double error = 0, size = 0;
            for (int64_t at = 0; at < kHidden; ++at) {
                const float value = aclFloat16ToFloat(found[sequence * kHidden + at]);
                error += std::pow(value - wanted[at], 2);
                size += std::pow(wanted[at], 2);
            }
            // The cache's rounding puts an error of about 1.5% into each key and value.
            is_right &= std::sqrt(error / size) < 0.03;
            worst = std::max(worst, std::sqrt(error / size));
        }
    }
    std::printf("%d steps; the largest relative error is %.1f%%\n", int(kSteps), 100 * worst);
    return verdict(is_right);
}
