"""Keeps some operands of an oracle's strided runs dense, where a card refuses them otherwise."""

import pytest

from support.operands import Call


def keeping_dense(aliases_by_operator):
    """A fixture, for a test module to bind to a name."""

    @pytest.fixture(autouse=True)
    def fixture(monkeypatch):
        place = Call._argument

        def argument(call, acl, parameter, value, is_strided):
            is_dense = parameter.alias in aliases_by_operator.get(call.operator.name, ())
            return place(call, acl, parameter, value, is_strided and not is_dense)

        monkeypatch.setattr(Call, "_argument", argument)

    return fixture
