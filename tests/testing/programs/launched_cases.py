"""Tests that use no fixture of the plugin, for `aclnn-emu run pytest`."""

import acl
import pytest

acl.init()
acl.rt.set_device(0)
acl.rt.set_device(98)


def test_clean():
    assert acl.rt.free(acl.rt.malloc(8, 0)[0]) == 0


@pytest.mark.parametrize("time", [1, 2])
def test_bad_free(time):
    acl.rt.free(64)


def test_fails_anyway():
    assert acl.rt.free(64) == 0


@pytest.fixture
def bad_teardown():
    yield
    acl.rt.free(64)


def test_teardown(bad_teardown):
    assert acl.rt.synchronize_device() == 0


def test_note():
    assert acl.rt.set_device(99)
