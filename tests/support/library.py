"""The toolkit's library through ctypes, on a fresh machine."""

import ctypes
import functools

import numpy as np

from aclnn_emu._base.dtypes import DType
from aclnn_emu._base.prototypes import UNEXPORTED_HEADER, runtime_prototypes
from aclnn_emu._capi.process import process
from aclnn_emu._ops import all_operators
from aclnn_emu._toolkit.library import ctype_of
from aclnn_emu._toolkit.root import toolkit_root

H2H, H2D, D2H, D2D = range(4)
ND = 2
BY_NUMPY_NAME = {np.dtype(each.storage).name: each for each in reversed(DType) if 0 <= each < 18}
BY_NUMPY_NAME |= {"bfloat16": DType.BF16, "float8_e5m2": DType.FLOAT8_E5M2}


def _ctype(name):
    """Tests also pass addresses as numbers, which c_char_p refuses."""
    return ctypes.c_void_p if name == "char *" else ctype_of(name)


@functools.cache
def load_library():
    library = ctypes.CDLL(str(toolkit_root() / "lib64" / "libascendcl.so"))
    prototypes = [each for each in runtime_prototypes() if each.header != UNEXPORTED_HEADER]
    prototypes += [each for op in all_operators().values() for each in op.functions()]
    for prototype in prototypes:
        function = getattr(library, prototype.name)
        function.restype = _ctype(prototype.result)
        function.argtypes = [_ctype(c_type) for c_type, _ in prototype.parameters]
    return library


def variables_for(settings):
    return {
        name if name.isupper() else "ACLNN_EMU_" + name.upper(): str(value)
        for name, value in settings.items()
    }


def int64s(values):
    return (ctypes.c_int64 * len(values))(*values)


class Acl:
    """`acl.aclrtXxx(...)` is the C function itself. The other methods insist on success.

    Settings go by name, as in `Acl(soc="A2")`; an upper-case name is a variable of its own.
    """

    def __init__(self, start=True, **settings):
        self.library = load_library()
        process.new_machine(variables_for({"fail_on": "never", **settings}))
        if start:
            self.ok("aclInit", None)
            self.ok("aclrtSetDevice", 0)

    def __getattr__(self, name):
        return getattr(self.library, name)

    @property
    def findings(self):
        """The records so far, as a report holds them."""
        return list(process.run.reporter.records)

    @property
    def rules(self):
        return [record["rule"] for record in self.findings]

    def finish(self):
        """Ends the run as an exit would, and returns the rules reported."""
        with process.machine.lock:
            process.run.report_leaks()
        return self.rules

    def ok(self, name, *arguments):
        status = getattr(self.library, name)(*arguments)
        assert status == 0, (name, status, self.library.aclGetRecentErrMsg())

    def make(self, name, *arguments):
        """Calls a function whose first argument receives a pointer or a handle."""
        result = ctypes.c_void_p()
        self.ok(name, ctypes.byref(result), *arguments)
        return result.value

    def ask(self, name, *arguments, kind=ctypes.c_int32):
        """Calls a function whose last argument receives a value."""
        result = kind()
        self.ok(name, *arguments, ctypes.byref(result))
        return result.value

    def malloc(self, size):
        return self.make("aclrtMalloc", size, 0)

    def upload(self, array):
        """A new device block with the array's bytes; 0 for an empty one."""
        array = np.ascontiguousarray(array)
        address = self.malloc(array.nbytes) if array.nbytes else 0
        self.ok("aclrtMemcpy", address, array.nbytes, array.ctypes.data, array.nbytes, H2D)
        return address

    def download(self, address, shape, dtype):
        array = np.empty(shape, dtype)
        self.ok("aclrtMemcpy", array.ctypes.data, array.nbytes, address, array.nbytes, D2H)
        return array

    def describe(self, address, shape, dtype, strides=None, offset=0, storage=None, form=ND):
        storage = shape if storage is None else storage
        steps = None if strides is None else int64s(strides)
        code = DType[dtype] if isinstance(dtype, str) else dtype
        return self.aclCreateTensor(
            int64s(shape),
            len(shape),
            code,
            steps,
            offset,
            form,
            int64s(storage),
            len(storage),
            address,
        )

    def tensor(self, array, dtype=None):
        """Uploads a dense array. Returns its descriptor and its address."""
        array = np.asarray(array)
        address = self.upload(array)
        dtype = BY_NUMPY_NAME[array.dtype.name] if dtype is None else dtype
        return self.describe(address, array.shape, dtype), address

    def scalar(self, value):
        value = np.array(value)
        return self.aclCreateScalar(value.ctypes.data, BY_NUMPY_NAME[value.dtype.name])

    def tensor_list(self, tensors):
        return self.aclCreateTensorList((ctypes.c_void_p * len(tensors))(*tensors), len(tensors))

    def prepare(self, operator, *arguments):
        """Phase 1. Returns the status, the workspace size and the executor."""
        size, executor = ctypes.c_uint64(), ctypes.c_void_p()
        first_phase = getattr(self.library, operator + "GetWorkspaceSize")
        status = first_phase(*arguments, ctypes.byref(size), ctypes.byref(executor))
        return status, size.value, executor.value

    def launch(self, operator, *arguments, stream=None):
        """Both phases. Returns the workspace, or 0, for the caller to free."""
        status, size, executor = self.prepare(operator, *arguments)
        assert status == 0, (operator, status, self.library.aclGetRecentErrMsg())
        workspace = self.malloc(size) if size else 0
        self.ok(operator, workspace, size, executor, stream)
        return workspace

    def run(self, operator, *arguments, stream=None):
        """Both phases and the wait. Returns the status of the wait."""
        workspace = self.launch(operator, *arguments, stream=stream)
        status = self.aclrtSynchronizeStream(stream)
        if workspace:
            self.ok("aclrtFree", workspace)
        return status
