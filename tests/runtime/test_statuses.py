"""Runs statuses.txt, and gives every function arguments that make no sense."""

import ctypes
import random
import re
from pathlib import Path

import pytest
from runtime.scene import Scene
from support.library import Acl

from aclnn_emu._base.prototypes import UNEXPORTED_HEADER, runtime_prototypes


def cases():
    for line in Path(__file__).with_name("statuses.txt").read_text().splitlines():
        if line.startswith("["):
            settings = eval(f"dict({line[1:-1]})")
        elif line[:1].isdigit():
            status, calls = line.split(maxsplit=1)
            yield pytest.param(settings, calls.split("; "), int(status), id=calls)


def evaluate(scene, text):
    names = [name for name in re.findall(r"\w+", text) if hasattr(scene, name)]
    return eval(text, {name: getattr(scene, name) for name in names})


@pytest.mark.parametrize(("settings", "calls", "status"), list(cases()))
def test_status(settings, calls, status, tmp_path):
    for schedule in ("eager", "late"):
        scene = Scene(Acl(schedule=schedule, **settings), tmp_path)
        for text in calls[:-1]:
            result = evaluate(scene, text)
            assert text.isidentifier() or not result, text
        assert evaluate(scene, calls[-1]) == status, schedule
        assert "emulator.internal" not in scene.rules


# These would wait for ever, call into the garbage, or change the test's own machine.
_UNSAFE = re.compile(r"LaunchCallback|LaunchHostFunc|ExceptionInfoCallback|Json|^aclnn_emu")
_HANDLES = ["stream", "event", "ex", "notify", "primary", "tensor", "tensors", "executor", "model"]
_ADDRESSES = ["block", "pinned", "host", "reserved", "physical"]


def test_no_argument_breaks_the_emulator():
    chance = random.Random(5)
    for prototype in runtime_prototypes():
        if prototype.header == UNEXPORTED_HEADER or _UNSAFE.search(prototype.name):
            continue
        scene = Scene(Acl(checks="emulator.internal"))
        pointers = [0, 8, 2**64 - 8, *(getattr(scene, name) for name in _HANDLES + _ADDRESSES)]
        function = getattr(scene.library, prototype.name)
        for _ in range(25):
            arguments = []
            for (c_type, _), kind in zip(prototype.parameters, function.argtypes, strict=True):
                if "*" in c_type or (kind is ctypes.c_void_p and chance.random() < 0.6):
                    pointer = chance.choice([scene.host] * 8 + pointers)
                    arguments.append(ctypes.cast(pointer, kind))
                else:
                    arguments.append(chance.choice([0, 1, 1, 2, 3, 8, 8, -2, -(2**31)]))
            is_huge = any(isinstance(each, int) and each < 0 for each in arguments)
            if is_huge and prototype.name.startswith("aclrtMemcpy"):
                continue  # pageable memory has no bounds that the emulator could know
            function(*arguments)
        assert scene.findings == [], prototype.name
