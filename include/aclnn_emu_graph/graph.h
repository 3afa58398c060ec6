/* A graph: its inputs and outputs, and every node that edges lead to from them. */
#ifndef ACLNN_EMU_GRAPH_GRAPH_H
#define ACLNN_EMU_GRAPH_GRAPH_H

#include <mutex>

#include "calls.h"
#include "json.h"
#include "operator.h"

namespace ge {

class GNode {
public:
    GNode() {}
    explicit GNode(const Operator &node) : node_(node) {}

    graphStatus GetName(AscendString &name) const { return node_.GetName(name); }
    graphStatus GetType(AscendString &type) const { return node_.GetOpType(type); }
    size_t GetInputsSize() const { return node_.GetInputsSize(); }
    size_t GetOutputsSize() const { return node_.GetOutputsSize(); }
    template <class T> graphStatus GetAttr(const AscendString &name, T &value) const
    {
        return node_.GetAttr(name, value);
    }

private:
    Operator node_;
};

/* Copies share one graph. */
class Graph {
public:
    Graph() : Graph("") {}
    explicit Graph(const char *name) : state_(new State) { state_->name = aclnn_emu::Text(name); }
    explicit Graph(const std::string &name) : Graph(name.c_str()) {}
    Graph(const Graph &) = default;
    Graph &operator=(const Graph &) = default;

    const std::string &GetName() const { return state_->name; }
    graphStatus GetName(AscendString &name) const
    {
        return name = state_->name.c_str(), GRAPH_SUCCESS;
    }
    bool IsValid() const { return !state_->inputs.empty(); }

    graphStatus AddOp(const Operator &node) { return keep(node), GRAPH_SUCCESS; }

    Graph &SetInputs(const std::vector<Operator> &nodes) { return list(nodes, state_->inputs); }
    Graph &SetTargets(const std::vector<Operator> &nodes) { return list(nodes, state_->targets); }

    Graph &SetOutputs(const std::vector<Operator> &nodes)
    {
        begin_outputs();
        for (const Operator &node : nodes) {
            add_output(node, aclnn_emu::Value());
        }
        return *this;
    }
    Graph &SetOutputs(const std::vector<std::pair<Operator, std::vector<size_t>>> &nodes)
    {
        begin_outputs();
        for (const auto &node : nodes) {
            for (size_t index : node.second) {
                add_output(node.first, static_cast<int64_t>(index));
            }
            if (node.second.empty()) {
                add_output(node.first, aclnn_emu::Value());
            }
        }
        return *this;
    }
    /* By name, as an AscendString or a std::string. */
    template <class String = AscendString>
    Graph &SetOutputs(const std::vector<std::pair<Operator, String>> &nodes)
    {
        begin_outputs();
        for (const auto &node : nodes) {
            add_output(node.first, node.second);
        }
        return *this;
    }

    /* After a run, constants stand in place of the nodes that were folded. */
    std::vector<GNode> GetDirectNode() const { return GetAllNodes(); }
    std::vector<GNode> GetAllNodes() const
    {
        std::lock_guard<std::mutex> hold(state_->folding);
        std::vector<GNode> all;
        for (const aclnn_emu::Cluster::Pointer &cluster : clusters()) {
            for (aclnn_emu::Node *node : cluster->nodes()) {
                if (!state_->folded.count(node->number)) {
                    all.push_back(GNode(Operator(node, cluster)));
                }
            }
        }
        for (const Operator &constant : state_->constants) {
            all.push_back(GNode(constant));
        }
        return all;
    }

private:
    friend class Session;
    friend graphStatus aclgrphDumpGraph(const Graph &graph, const char *file, size_t length);

    struct Output {
        aclnn_emu::Node *node;
        aclnn_emu::Value which; /* an index, a name, or nothing for all */
    };

    struct State {
        std::string name;
        std::vector<aclnn_emu::Cluster::Pointer> kept;
        std::vector<aclnn_emu::Node *> inputs, targets;
        std::vector<Output> outputs;
        bool outputs_came_first = false;
        std::mutex folding; /* guards the next two */
        std::set<uint64_t> folded;
        std::vector<Operator> constants;

        void fold(const std::set<uint64_t> &nodes, const std::vector<Tensor> &values)
        {
            std::lock_guard<std::mutex> hold(folding);
            folded = nodes;
            constants.clear();
            for (const Tensor &value : values) {
                Operator constant("dynamic_const_" + std::to_string(constants.size()), "Const");
                constant.node_->outputs.declare("y", aclnn_emu::Port::kRequired);
                constant.SetAttr("value", value).SetAttr("_is_from_constant_folding", true);
                constants.push_back(constant);
            }
        }
    };

    aclnn_emu::Node *keep(const Operator &node)
    {
        state_->kept.push_back(node.cluster_);
        return node.node_;
    }

    Graph &list(const std::vector<Operator> &nodes, std::vector<aclnn_emu::Node *> &listed)
    {
        listed.clear();
        for (const Operator &node : nodes) {
            listed.push_back(keep(node));
        }
        return *this;
    }

    void begin_outputs()
    {
        state_->outputs.clear();
        state_->outputs_came_first = !IsValid();
    }

    void add_output(const Operator &node, const aclnn_emu::Value &which)
    {
        state_->outputs.push_back(Output{keep(node), which});
    }

    std::vector<aclnn_emu::Cluster::Pointer> clusters() const
    {
        std::vector<aclnn_emu::Cluster::Pointer> distinct;
        std::set<const void *> seen;
        for (const aclnn_emu::Cluster::Pointer &kept : state_->kept) {
            aclnn_emu::Cluster::Pointer owner = aclnn_emu::Cluster::owner(kept);
            if (seen.insert(owner.get()).second) {
                distinct.push_back(owner);
            }
        }
        return distinct;
    }

    template <class String = AscendString>
    aclnn_emu::Json recorded(const std::map<String, String> &options = {}) const
    {
        aclnn_emu::Json json;
        json.open('{').key("version").word("1").key("options").add(options);
        json.key("name").add(state_->name).key("nodes").open();
        for (const aclnn_emu::Cluster::Pointer &cluster : clusters()) {
            for (const aclnn_emu::Node *node : cluster->nodes()) {
                json.add(*node);
            }
        }
        json.close().key("inputs").add(state_->inputs).key("targets").add(state_->targets);
        json.key("outputs_came_first").add(state_->outputs_came_first).key("outputs").open();
        for (const Output &output : state_->outputs) {
            json.open().add(output.node).add(output.which).close();
        }
        return json.close().close('}');
    }

    std::shared_ptr<State> state_;
};

/* Writes a description of the graph to the file of that name plus ".txt". */
inline graphStatus aclgrphDumpGraph(const Graph &graph, const char *file, size_t length)
{
    aclnn_emu::Json json = graph.recorded();
    bool failed = aclnn_emu_private_aclgrphDumpGraph(json.data(), json.size(), file, length);
    return failed ? GRAPH_PARAM_INVALID : GRAPH_SUCCESS;
}

}  // namespace ge

#endif
