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


def backward(name, count, **options):
    def function(grad, x, padding):
        return torch.autograd.grad(pad(x.requires_grad_(), padding, MODES[name]), x, grad)[0]

    given = [
        (T(*pad(torch.zeros(shape), padding).shape), T(*shape), padding)
        for shape, padding in cases(name, count)
    ]
    return oracle(f"aclnn{name}Pad{count}dBackward", function, *given, **options)


def circular_gradient_then_crop(grad, x, padding):
    """The 950 wraps the whole tensor, and crops afterwards."""
    wrapped = pad(x.requires_grad_(), [max(each, 0) for each in padding], "circular")
    return torch.autograd.grad(pad(wrapped, [min(each, 0) for each in padding]), x, grad)[0]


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
    *(forward("Circular", count) for count in (2, 3)),
    backward("Circular", 2),
    backward("Circular", 3, soc="A2"),
    oracle(
        "aclnnCircularPad3dBackward",
        circular_gradient_then_crop,
        (T(2, 1, 6, 3, 8), T(2, 1, 3, 2, 4), [1, 3, 1, 0, 2, 1]),
        (T(2, 5, 4, 6), T(2, 3, 4, 5), [2, -1, -1, 1, 0, 2]),
        (T(1, 2, 2, 5), T(1, 2, 2, 4), [3, -2, 0, 0, 0, 0]),
    ),
)
