"""Loading a kernel, gathering its arguments and launching it: the steps and their limits."""

import ctypes
import struct
from pathlib import Path

import numpy as np
import pytest
from support.library import Acl
from support.programs import execute

INVALID_PARAM, BAD, DEAD, NOT_NOW = 100000, 107000, 107017, 207000


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    target, source = tmp_path_factory.mktemp("kernel") / "k.o", Path(__file__).with_name("kernel.c")
    assert execute(["cc", "-shared", "-fPIC", "-o", target, source.resolve()]).status == 0
    return bytes(target)


def listing(*pairs):
    """An aclrtLaunchKernelCfg or aclrtBinaryLoadOptions."""
    table = b"".join(struct.pack("2I12x", *each) for each in pairs)
    whole = ctypes.create_string_buffer(bytes(16) + table)
    struct.pack_into("2Q", whole, 0, ctypes.addressof(whole) + 16, len(pairs))
    return whole


class Kernel:
    def __init__(self, acl, path):
        self.acl, self.out = acl, (ctypes.c_uint64 * 1)()
        binary = self.handle("aclrtBinaryLoadFromFile", path, None)
        self.function = self.handle("aclrtBinaryGetFunction", binary, b"fill")
        self.list = self.handle("aclrtKernelArgsInit", self.function)
        self.block = acl.upload(np.int32([0]))

    def handle(self, function, *arguments):
        return self.acl.ask(function, *arguments, kind=ctypes.c_void_p)

    def append(self, data):
        return self.acl.aclrtKernelArgsAppend(self.list, data, len(data), self.out)

    def gather(self, *members):
        members = members or (struct.pack("Q", self.block), struct.pack("i", 7))
        assert not any(map(self.append, members))
        return self

    def finalize(self):
        self.acl.ok("aclrtKernelArgsFinalize", self.list)
        return self

    def launch(self, blocks=1, config=None, reserve=None):
        launch = self.acl.aclrtLaunchKernelWithConfig
        return launch(self.function, blocks, None, config, self.list, reserve)

    def result(self):
        assert (self.launch(), self.acl.aclrtSynchronizeDevice()) == (0, 0)
        return self.acl.download(self.block, 1, np.int32)[0]


@pytest.fixture
def kernel(acl, path):
    return Kernel(acl, path)


def test_a_list_must_be_finalized_and_again_after_an_update(acl, kernel):
    assert kernel.gather().launch() == BAD
    assert kernel.finalize().result() == 7
    acl.ok("aclrtKernelArgsParaUpdate", kernel.list, kernel.out[0], struct.pack("i", 9), 4)
    assert kernel.launch() == BAD
    assert kernel.finalize().result() == 9
    assert kernel.append(b"late") == NOT_NOW


def test_one_member_may_hold_all_arguments(kernel):
    assert kernel.gather(struct.pack("Qi", kernel.block, 5)).finalize().result() == 5


def test_too_few_arguments_are_refused(kernel):
    assert kernel.gather(struct.pack("Q", kernel.block)).finalize().launch() == BAD


def test_buffers_come_after_the_arguments_and_before_the_end(acl, kernel):
    holder = kernel.handle("aclrtKernelArgsAppendPlaceHolder", kernel.list)
    buffer = acl.aclrtKernelArgsGetPlaceHolderBuffer
    assert [buffer(kernel.list, holder, size, kernel.out) for size in (65529, 8)] == [BAD, 0]
    assert kernel.append(b"late") == NOT_NOW
    assert buffer(kernel.finalize().list, holder, 8, kernel.out) == NOT_NOW


def test_a_list_has_128_members_and_64_kib(kernel):
    assert [kernel.append(bytes(size)) for size in (0, 1, 65529)] == [INVALID_PARAM, 0, BAD]
    assert [kernel.append(b"x") for _ in range(128)] == [0] * 127 + [BAD]


def test_a_second_list_replaces_the_threads_first(acl, kernel):
    kernel.gather().finalize().handle("aclrtKernelArgsInit", kernel.function)
    assert kernel.launch() == DEAD
    assert "aclrtKernelArgsInit replaced" in acl.findings[0]["message"]


def test_a_launch_checks_its_configuration(kernel):
    kernel.gather().finalize()
    assert (kernel.launch(blocks=0), kernel.launch(reserve=8)) == (INVALID_PARAM, INVALID_PARAM)
    assert kernel.launch(config=listing((1, 0xAB01), (7, 5))) == 0  # schemMode is one byte
    wrong = bytes(16), listing((1, 2)), listing((10, 0)), listing((7, 1), (8, 1))
    assert [kernel.launch(config=each) for each in wrong] == [BAD] * 4


def test_a_load_checks_its_options_and_needs_no_device(path):
    load, out = Acl(start=False).aclrtBinaryLoadFromFile, (ctypes.c_uint64 * 1)()
    assert load(path, listing((1, 1)), out) == 0
    wrong = bytes(16), listing((1, 2)), listing((2, 0x41415246))
    assert [load(path, each, out) for each in wrong] == [BAD] * 3
