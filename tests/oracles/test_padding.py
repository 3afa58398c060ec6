import torch
from support.differential import T, differential, oracle
from support.movement import via_int64
from torch.nn.functional import pad

LACKING = (torch.bool, torch.uint16, torch.uint32, torch.uint64)
MODES = {"Reflection": "reflect", "Replication": "replicate", "Circular": "circular"}
CASES = {
    1: [((2, 3, 5), [2, 4]), ((2, 4), [0, 1]), ((2, 5), [-1, 2]), ((0, 2, 3), [1, 1])],
    2: [((2, 2, 3, 4), [1, 3, 2, 0]), ((1, 3, 4), [0, 1, 1, 2])],
    3: [((2, 1, 3, 2, 4), [1, 3, 1, 0, 2, 1]), ((2, 3, 4, 5), [2, -1, -1, 1, 0, 2])],
}
BEYOND_THE_SIZE = {1: [((2, 2), [5, 3])], 2: [((1, 2, 1), [3, 0, 4, 2])], 3: []}


def cases(name, count):
    return CASES[count] + BEYOND_THE_SIZE[count] * (name == "Replication")


def forward(name, count):
    function = via_int64(lambda x, padding: pad(x, padding, MODES[name]), LACKING)
    given = [(T(*shape), padding) for shape, padding in cases(name, count)]
    return oracle(f"aclnn{name}Pad{count}d", function, *given)


def backward(name, count):
    def function(grad, x, padding):
        return torch.autograd.grad(pad(x.requires_grad_(), padding, MODES[name]), x, grad)[0]

    given = [
        (T(*pad(torch.zeros(shape), padding).shape), T(*shape), padding)
        for shape, padding in cases(name, count)
    ]
    return oracle(f"aclnn{name}Pad{count}dBackward", function, *given)


test = differential(
    oracle(
        "aclnnConstantPadNd",
        via_int64(torch.constant_pad_nd),
        (T(2, 3, 4), [1, 2, 0, 3], 5),
        (T(3, 4), [-1, 2, 1, -2], 1),
        (T(3, 4), [-1, -1], 1),
        (T(), [], 2),
    ),
    oracle("aclnnConstantPadNd", via_int64(torch.constant_pad_nd), (T(2, 0), [1, 1], 2), soc="A2"),
    oracle("aclnnConstantPadNd", torch.constant_pad_nd, (T(3), [1, 1], -1.3), dtypes="FLOAT BF16"),
    *(
        each(name, count)
        for each in (forward, backward)
        for name in ("Reflection", "Replication")
        for count in (1, 2, 3)
    ),
    *(each("Circular", count) for each in (forward, backward) for count in (2, 3)),
)
