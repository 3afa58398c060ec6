import pytest
from runtime.scene import Scene
from support.library import Acl


@pytest.fixture
def s(schedule):
    """A scene with two devices, under each schedule."""
    return Scene(Acl(schedule=schedule, devices=2))
