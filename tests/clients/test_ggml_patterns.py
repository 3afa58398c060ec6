"""How ggml's CANN backend treats NZ weights, and the suppressions that are shipped for it."""

import numpy as np
import pytest
from support.library import Acl
from support.programs import REPOSITORY, cli

FRACTAL_NZ = 29
SUPPRESSIONS = REPOSITORY / "samples" / "suppressions" / "ggml.toml"


@pytest.mark.parametrize(
    ("settings", "rules"),
    [({}, ["memory.use-after-free", "stream.race"]), ({"suppress": SUPPRESSIONS}, [])],
)
def test_weights_are_converted_on_the_null_stream_with_no_wait(settings, rules):
    acl = Acl(soc="A2", **settings)
    values = np.arange(32 * 48).reshape(32, 48).astype(np.float16) % 7
    weight, address = acl.tensor(values)
    acl.ok("aclrtFree", acl.launch("aclnnTransMatmulWeight", weight))
    tiled = acl.describe(address, (48, 32), "FLOAT16", (1, 48), 0, [values.size], FRACTAL_NZ)
    row, (out, result) = acl.tensor(np.ones((1, 48), "f4"))[0], acl.tensor(np.zeros((1, 32), "f4"))
    assert acl.run("aclnnMm", row, tiled, out, 2, stream=acl.make("aclrtCreateStream")) == 0
    assert acl.download(result, 32, "f4").tolist() == values.sum(1).tolist()
    assert acl.rules == rules


def test_headers_that_it_only_includes_exist(tmp_path):
    names = ("grouped_matmul_v3", "recurrent_gated_delta_rule")
    source = "".join(f'#include "aclnnop/aclnn_{name}.h"\n' for name in names)
    (tmp_path / "main.cpp").write_text(source + "int main() {}\n")
    assert cli("run", tmp_path / "main.cpp")[:3] == (0, "", "")
