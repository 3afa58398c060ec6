import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Not the user's cache, and not the checkout, whose path may have spaces.
os.environ["XDG_CACHE_HOME"] = str(Path(tempfile.gettempdir(), f"aclnn-emu-tests-{os.geteuid()}"))
os.environ["_ACLNN_EMU_STRICT"] = "1"

from support import draws
from support.library import Acl

collect_ignore = ["torch_npu"]  # unless named: it needs an environment of its own

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def same_draws_in_any_order():
    draws.restart()


@pytest.fixture
def acl():
    """A fresh default machine, initialised, with device 0 set. For others, call Acl."""
    return Acl()


@pytest.fixture(params=["eager", "late", "random:7"])
def schedule(request):
    return request.param


def pytest_sessionfinish():
    """Tests need not clean up, so the last machine's leaks are not news."""
    Acl(start=False)
