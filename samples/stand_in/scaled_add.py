"""The body of the operator that scaled_add.json defines."""


def scaled_add(x, y, alpha):
    return x + alpha * y
