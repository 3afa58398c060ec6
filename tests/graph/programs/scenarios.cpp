// Graphs as programs for hardware build them. The first argument names one.
#include <iostream>

#include "all_ops.h"
#include "ge_api.h"
#include "ge_ir_build.h"
#include "graph/operator_reg.h"

#define SUCCESS 0
#define FAILED -1

namespace ge {
// Takes the place of the class from all_ops.h.
REG_OP(Sub)
    .INPUT(x1, TensorType::NumberType())
    .INPUT(x2, TensorType({DT_FLOAT, DT_INT32}))
    .OUTPUT(y, TensorType::ALL())
    .OP_END_FACTORY_REG(Sub)
REG_OP(Novelty)
    .INPUT(x, TensorType::ALL())
    .OUTPUT(x, TensorType::ALL())
    .ATTR(sizes, ListInt, {1, 2})
    .ATTR(dtype, Type, DT_FLOAT16)
    .OP_END_FACTORY_REG(Novelty)
}  // namespace ge

using namespace ge;
typedef std::vector<Operator> Operators;
static const std::map<AscendString, AscendString> options = {{"ge.graphRunMode", "1"}};

static Tensor floats(std::vector<float> values, DataType dtype = DT_FLOAT)
{
    TensorDesc desc(Shape({static_cast<int64_t>(values.size())}), FORMAT_ND, dtype);
    return Tensor(desc, reinterpret_cast<uint8_t *>(values.data()), values.size() * sizeof(float));
}

static op::Data data(const char *name, int64_t index = 0)
{
    op::Data node(name);
    node.set_attr_index(index).update_input_desc_x(TensorDesc(Shape({-1}), FORMAT_ND, DT_FLOAT));
    return node;
}

static void run(const Operators &inputs, const Operators &outputs, const std::vector<Tensor> &feeds)
{
    Graph graph("scenario");
    graph.SetInputs(inputs).SetOutputs(outputs);
    aclgrphDumpGraph(graph, "dump", 4);
    Session session(options);
    std::vector<Tensor> results;
    if (session.AddGraph(1, graph) != SUCCESS || session.RunGraph(1, feeds, results) != SUCCESS) {
        std::cout << "failed: ";
    }
    for (const Tensor &result : results) {
        for (size_t at = 0; at < result.GetSize() / sizeof(float); ++at) {
            std::cout << reinterpret_cast<const float *>(result.GetData())[at] << " ";
        }
        std::cout << "; ";
    }
    std::cout << std::string(GEGetErrorMsgV2().GetString());
}

// Prints the results of two runs, and then the nodes that the graph has left.
static void fold(Operator fed, const char *of_session, const char *of_graph)
{
    op::Const one = op::Const("one").set_attr_value(floats({1}));
    op::Const ten = op::Const("ten").set_attr_value(floats({10}));
    Operator folded = op::Neg("folded").set_input_x(op::Add().set_input_x1(one).set_input_x2(ten));
    op::FusedMulAdd result("result");
    result.set_input_x1(fed).set_input_x2(ten).set_input_x3(folded);
    Graph graph("folding");
    graph.SetInputs({fed}).SetOutputs({result});
    std::map<AscendString, AscendString> shared = {{OO_CONSTANT_FOLDING, of_session}}, own;
    if (of_graph) {
        own[OO_CONSTANT_FOLDING] = of_graph;
    }
    Session session(shared);
    session.AddGraph(1, graph, own);
    std::vector<Tensor> results;
    for (float feed : {2.f, 3.f}) {
        session.RunGraph(1, {floats({feed})}, results);
        std::cout << *reinterpret_cast<const float *>(results[0].GetData()) << " ";
    }
    std::multiset<std::string> left;
    for (const GNode &node : graph.GetAllNodes()) {
        AscendString type;
        Tensor value;
        node.GetType(type);
        bool has_value = node.GetAttr("value", value) == GRAPH_SUCCESS;
        int number = has_value ? *reinterpret_cast<const float *>(value.GetData()) : 0;
        left.insert(has_value ? std::to_string(number) : type.GetString());
    }
    for (const std::string &each : left) {
        std::cout << each << " ";
    }
}

int main(int, char **arguments)
{
    const std::string name = arguments[1];
    if (name != "uninitialized") {
        GEInitialize(options);
    }
    op::Data a = data("a", name == "indexed"), b = data("b \"中文\"\n");
    op::Sub difference = op::Sub("difference").set_input_x1(a).set_input_x2(b);
    const std::vector<Tensor> feeds = {floats({5, 7}), floats({1, 2})};

    if (name == "renumbered" || name == "indexed" || name == "uninitialized") {
        run({a, b}, {difference}, feeds);
    } else if (name == "shared") {
        op::Const ten = op::Const("ten").set_attr_value(floats({10}));
        auto halves = op::SplitD("halves").set_input_x(difference).create_dynamic_output_y(2);
        halves.set_attr_split_dim(0).set_attr_num_split(2);
        auto product = op::Mul("product").set_input_x1(halves, 0).set_input_x2(halves, "y1");
        auto sum = op::AddN("sum").create_dynamic_input_x(2).set_attr_N(2);
        sum.set_dynamic_input_x(0, product).set_dynamic_input_x(1, ten);
        run({a, ten, b}, {sum, halves, difference, a}, feeds);
    } else if (name == "chain") {
        Operator last = a;
        for (int count = 0; count < 5000; ++count) {
            last = op::Adds().set_input_x(last).set_attr_value(1);
        }
        run({a, b}, {last}, feeds);
    } else if (name == "folded" || name == "unfolded" || name == "overruled") {
        const char *of_graph = name == "overruled" ? "true" : nullptr;
        fold(data("fed"), name == "folded" ? "true" : "false", of_graph);
    } else if (name == "cycle") {
        difference.set_input_x2(op::Neg("back").set_input_x(difference));
        run({a, b}, {difference}, feeds);
    } else if (name == "unconnected") {
        run({a, b}, {op::Add("half").set_input_x1(difference)}, feeds);
    } else if (name == "unknown") {
        run({a, b}, {op::Novelty("new").set_input_x(difference)}, feeds);
    } else if (name == "few") {
        run({b, a}, {difference}, {feeds[0]});
    } else if (name == "dtype") {
        run({a, b}, {difference}, {floats({5, 7}, DT_INT32), feeds[1]});
    } else if (name == "short") {
        Tensor cut(feeds[0].GetTensorDesc(), feeds[0].GetData(), 4);
        run({a, b}, {difference}, {cut, feeds[1]});
    } else if (name == "shapes") {
        run({a, b}, {difference}, {feeds[0], floats({1, 2, 3})});
    } else if (name == "values") {
        op::Novelty node("word" + 2), copy = node;
        copy.set_attr_dtype(0).set_attr_sizes({3});
        std::cout << node.GetName() << " " << node.get_attr_dtype() << " "
                  << node.get_attr_sizes()[0] << " " << Shape().GetShapeSize() << " "
                  << Shape({2, -1}).GetShapeSize() << " " << GetSizeByDataType(DT_INT4);
    }
    return GEFinalize() == SUCCESS ? SUCCESS : FAILED;
}
