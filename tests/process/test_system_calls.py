"""A system call on a protected page that is shared faults, where it would have failed."""

import platform
import shutil
import sys
from pathlib import Path

import pytest
from support.programs import STRICT, execute

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="hooks need glibc")

PRELUDE = """import ctypes, mmap, os, sys, threading, time
from aclnn_emu._base import shim
SIZE = mmap.PAGESIZE
page = shim.map_pages(2 * SIZE, mmap.PROT_READ | mmap.PROT_WRITE) + SIZE
"""
WAYS = (
    "read write stored pread pwrite64 readv pwritev2 recv sendto recvmsg sendmmsg fread "
    "fwrite_unlocked getrandom syscall"
)


def run(script, *arguments):
    outcome = execute([sys.executable, "-c", PRELUDE + script, *arguments])
    assert (outcome.status, outcome.stderr) == (0, "")
    return outcome.stdout.splitlines()


@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-O2 -fno-plt -Wl,-z,relro,-z,now"])
def test_each_way_touches_its_first_byte_on_the_page(tmp_path, flags):
    early, late = tmp_path / "early.so", tmp_path / "late.so"
    source = Path(__file__).with_name("system_calls.c")
    command = ["cc", *STRICT, "-shared", "-fPIC", *flags.split(), source, "-o", early]
    assert execute(command)[::2] == (0, "")
    shutil.copy(early, late)
    script = """
def move(library, way):
    shim.protect_pages(page, SIZE, 0)
    moved = library.move(way.encode(), ctypes.c_void_p(page - 2))
    print(way, moved, ctypes.c_void_p.in_dll(library, "touched").value == page)

for path in sys.argv[2:]:
    library = ctypes.CDLL(path)
    assert shim.hook_system_calls() and shim.share_page(page + 9)
    for way in sys.argv[1].split():
        move(library, way)
shim.unshare_page(page)
move(library, "recv")
"""
    expected = [f"{way} 4 True" for way in WAYS.split()]
    assert run(script, WAYS, early, late) == [*expected, *expected, "recv -1 False"]


def test_a_page_cannot_be_shared_while_a_call_uses_it():
    script = """
assert shim.hook_system_calls()
source, sink = os.pipe()
reader = threading.Thread(target=os.readv, args=(source, [shim.view(page + 8, 4)]))
reader.start()
while f" {source:#x} " not in open(f"/proc/self/task/{reader.native_id}/syscall").read():
    time.sleep(0.001)
print(shim.share_page(page), shim.share_page(page - SIZE))
os.write(sink, b"abcd")
reader.join()
print(shim.share_page(page))
"""
    assert run(script) == ["False True", "True"]


def test_a_full_table_takes_a_page_again_once_one_has_left():
    script = """
count = next(n for n in range(1, 10**4) if not shim.share_page(n * SIZE))
shim.unshare_page(SIZE)
print(count > 1, shim.share_page(count * SIZE))
"""
    assert run(script) == ["True True"]
