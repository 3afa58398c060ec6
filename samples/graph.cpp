// Graph mode: uniform numbers feed a small graph, which estimates pi from points in a circle.
#include <cmath>
#include <cstdio>

#include "array_ops.h"
#include "cast_proto.h"
#include "ge_api.h"
#include "less_proto.h"
#include "reduce_mean_proto.h"
#include "reduce_sum_proto.h"
#include "square_proto.h"
#include "stateless_uniform_proto.h"

namespace op = ge::op;

template <typename T> ge::Tensor tensor(ge::DataType dtype, const std::vector<T> &values)
{
    ge::TensorDesc desc(ge::Shape({static_cast<int64_t>(values.size())}), ge::FORMAT_ND, dtype);
    const uint8_t *bytes = reinterpret_cast<const uint8_t *>(values.data());
    return ge::Tensor(desc, bytes, values.size() * sizeof(T));
}

template <typename T> op::Const constant(ge::DataType dtype, const std::vector<T> &values)
{
    return op::Const().set_attr_value(tensor(dtype, values));
}

int main()
{
    const int64_t count = 100000;
    auto seed = op::Data("seed").set_attr_index(0);
    auto shape = constant<int64_t>(ge::DT_INT64, {count, 2});
    auto zero = constant<int64_t>(ge::DT_INT64, {0}), one = constant<int64_t>(ge::DT_INT64, {1});
    auto from = constant<double>(ge::DT_DOUBLE, {-1}), to = constant<double>(ge::DT_DOUBLE, {1});
    auto radius = constant<float>(ge::DT_FLOAT, {1});

    auto points = op::StatelessUniform("points").set_input_shape(shape).set_input_seed(seed);
    points.set_input_offset(zero).set_input_from(from).set_input_to(to);
    auto squares = op::Square("squares").set_input_x(points);
    auto distances = op::ReduceSum("distances").set_input_x(squares).set_input_axes(one);
    auto inside = op::Less("inside").set_input_x1(distances).set_input_x2(radius);
    auto hits = op::Cast("hits").set_input_x(inside).set_attr_dst_type(ge::DT_FLOAT);
    auto share = op::ReduceMean("share").set_input_x(hits).set_input_axes(zero);

    ge::Graph graph("pi");
    graph.SetInputs({seed}).SetOutputs(std::vector<ge::Operator>{points, share});

    const std::map<ge::AscendString, ge::AscendString> options = {{"ge.exec.deviceId", "0"}};
    std::vector<ge::Tensor> results;
    bool has_run = ge::GEInitialize(options) == ge::SUCCESS;
    if (has_run) {
        ge::Session session(options);
        has_run = session.AddGraph(0, graph) == ge::SUCCESS &&
                  session.RunGraph(0, {tensor<int64_t>(ge::DT_INT64, {2026})}, results) == ge::SUCCESS;
    }
    if (!has_run) {
        std::fprintf(stderr, "%s\n", ge::GEGetErrorMsgV2().GetString());
        return EXIT_FAILURE;
    }
    ge::GEFinalize();

    // The host counts the same points again.
    const float *xy = reinterpret_cast<const float *>(results[0].GetData());
    int64_t expected = 0;
    for (int64_t at = 0; at < 2 * count; at += 2) {
        expected += xy[at] * xy[at] + xy[at + 1] * xy[at + 1] < 1;
    }
    const float estimate = 4 * *reinterpret_cast<const float *>(results[1].GetData());
    std::printf("pi is about %.2f\n", estimate);
    const bool is_right =
        std::fabs(estimate - 4.0 * expected / count) < 1e-4 && std::fabs(estimate - 3.1416) < 0.02;
    std::puts(is_right ? "result is right" : "result is WRONG");
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
