"""With NumPy 1 the runtime works, and an operator is refused. .ci/lowest-versions runs this."""

import subprocess
import sys

import acl
import numpy as np

assert np.__version__.startswith("1.")
values, back = np.arange(4, dtype=np.float32), np.zeros(4, np.float32)
assert (acl.init(), acl.rt.set_device(0)) == (0, 0)
block, _ = acl.rt.malloc(16, 0)
assert acl.rt.memcpy(block, 16, values.ctypes.data, 16, 1) == 0
assert acl.rt.memcpy(back.ctypes.data, 16, block, 16, 2) == 0
assert back.tolist() == [0, 1, 2, 3]
assert acl.rt.free(block) == acl.rt.reset_device(0) == acl.finalize() == 0

call = "import ctypes; print(ctypes.CDLL('libopapi.so').aclnnAbs(0, 0, 0, 0))"
refused = subprocess.run([sys.executable, "-c", call], capture_output=True, text=True)
assert refused.stdout == "561000\n" and "need NumPy 2" in refused.stderr, refused
