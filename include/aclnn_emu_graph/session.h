/* Starts the graph engine, and runs graphs. */
#ifndef ACLNN_EMU_GRAPH_SESSION_H
#define ACLNN_EMU_GRAPH_SESSION_H

#include "graph.h"

namespace ge {

/* Options are maps of AscendString or of std::string; a braced list becomes the first. */
template <class String = AscendString> Status GEInitialize(const std::map<String, String> &options)
{
    aclnn_emu::Json json;
    json.add(options);
    return aclnn_emu_private_GEInitialize(json.data(), json.size()) ? FAILED : SUCCESS;
}

inline Status GEFinalize() { return aclnn_emu_private_GEFinalize() ? FAILED : SUCCESS; }

/* Returns the messages of this thread's failures, and clears them. */
inline AscendString GEGetErrorMsgV2() { return aclnn_emu_private_GEGetErrorMsgV2(); }
inline std::string GEGetErrorMsg() { return GEGetErrorMsgV2().GetString(); }

/* The emulator's warnings are findings, so there are none here. */
inline AscendString GEGetWarningMsgV2() { return AscendString(); }
inline std::string GEGetWarningMsg() { return std::string(); }

class Session {
public:
    template <class String = AscendString> explicit Session(const std::map<String, String> &options)
    {
        aclnn_emu::Json json;
        json.add(options);
        aclnn_emu_private_CreateSession(json.data(), json.size(), &id_);
    }
    ~Session() { aclnn_emu_private_DestroySession(id_); }

    uint64_t GetSessionId() const { return id_; }

    Status AddGraph(uint32_t id, const Graph &graph) { return AddGraph(id, graph, {}); }
    template <class String = AscendString>
    Status AddGraph(uint32_t id, const Graph &graph, const std::map<String, String> &options)
    {
        aclnn_emu::Json json = graph.recorded(options);
        if (aclnn_emu_private_AddGraph(id_, id, json.data(), json.size())) {
            return FAILED;
        }
        std::lock_guard<std::mutex> hold(guard());
        return graphs_[id] = graph.state_, SUCCESS;
    }

    Status RemoveGraph(uint32_t id)
    {
        return aclnn_emu_private_RemoveGraph(id_, id) ? FAILED : SUCCESS;
    }

    Status RunGraph(uint32_t id, const std::vector<Tensor> &inputs, std::vector<Tensor> &outputs)
    {
        aclnn_emu::Json json;
        json.add(inputs);
        const int64_t *next = nullptr;
        if (aclnn_emu_private_RunGraph(id_, id, json.data(), json.size(), &next) || !next) {
            return FAILED;
        }
        outputs = tensors_at(next);
        if (int64_t count = *next++) {
            std::set<uint64_t> folded(next, next + count);
            next += count;
            std::lock_guard<std::mutex> hold(guard());
            if (std::shared_ptr<Graph::State> graph = graphs_[id].lock()) {
                graph->fold(folded, tensors_at(next));
            }
        }
        return SUCCESS;
    }

private:
    static std::mutex &guard()
    {
        static std::mutex of_graphs;
        return of_graphs;
    }

    static std::vector<Tensor> tensors_at(const int64_t *&next)
    {
        std::vector<Tensor> tensors;
        for (int64_t left = *next++; left > 0; --left) {
            Shape shape(std::vector<int64_t>(next + 5, next + 5 + next[4]));
            TensorDesc desc(shape, static_cast<Format>(next[1]), static_cast<DataType>(next[0]));
            desc.SetOriginShape(shape);
            desc.SetOriginFormat(desc.GetFormat());
            desc.SetRealDimCnt(next[4]);
            desc.SetSize(next[3]);
            const uint8_t *data = reinterpret_cast<const uint8_t *>(next[2]);
            tensors.push_back(Tensor(desc, data, static_cast<size_t>(next[3])));
            next += 5 + next[4];
        }
        return tensors;
    }

    uint64_t id_ = 0;
    std::map<uint32_t, std::weak_ptr<Graph::State>> graphs_;
};

}  // namespace ge

#endif
