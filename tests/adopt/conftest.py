import sys
import textwrap
import types

import pytest


@pytest.fixture
def library(monkeypatch):
    """Makes an importable module from source."""

    def make(source, name="library"):
        module = types.ModuleType(name)
        monkeypatch.setitem(sys.modules, name, module)
        exec(textwrap.dedent(source), vars(module))
        return module

    return make
