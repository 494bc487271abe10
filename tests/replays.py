"""Capturing a function at one point and replaying its program at others."""

import contextlib
import gc
import importlib.util
import math
import os
import warnings
import zlib
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dualad

HAS_COMPILER = importlib.util.find_spec("llvmlite") is not None


def is_sampled(one_in):
    """Whether this test is among the fixed share that compiles. DUALAD_COMPILE=all takes all."""
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition("/")[2]
    everything = os.environ.get("DUALAD_COMPILE") == "all"
    return HAS_COMPILER and (everything or not zlib.crc32(test.encode()) % one_in)


@contextlib.contextmanager
def _without_collections():
    """Hypothesis reads a clock at each, which would count against the function."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


class Replay:
    """`jit(f)`, after the calls with these arguments that it takes to capture it.

    `ran` says whether the last call went to f itself, and not to a program.
    """

    def __init__(self, f, *args):
        self._quick = dualad.jit(f)
        for _ in range(3):
            if not self._paths():
                with contextlib.suppress(dualad.DerivativeLostError):
                    self(*map(fresh, args))

    def __call__(self, *args):
        compiled = self._quick._compiled
        with (
            mock.patch.object(compiled, "run", wraps=compiled.run) as run,
            mock.patch("dualad._jit.replay.timing._SLOWER", math.inf),  # no clock may decide
            _without_collections(),
        ):
            try:
                return self._quick(*args)
            finally:
                self.ran = run.called

    def _paths(self):
        return [path for entry in self._quick._compiled.entries.values() for path in entry.paths]

    def stop_learning(self):
        """Leave to f itself whatever the programs so far decline, which saves compiling more."""
        compiled = self._quick._compiled
        compiled._learn = lambda given, *_: compiled.run(given)

    @property
    def has_program(self):
        return bool(self._paths())

    @property
    def is_native(self):
        """Whether there is a program, and none makes a call from Python."""
        return self.has_program and not any(path.executable.calls for path in self._paths())


def fresh(x):
    """A copy with the same strides."""
    from dualad._jit.replay.arguments import copies

    return copies([x])[0]


def assert_replays(f, first, *later, tolerance=1e-9):
    """Captured at the point `first`, f gives the same arrays or the same error at the others."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dualad.JitFallbackWarning)
        quick = Replay(f, first)
        for x in later:
            try:
                expected = f(x.copy())
            except Exception as error:
                with pytest.raises(type(error)):
                    quick(x.copy())
                continue
            for got, wanted in zip(quick(x.copy()), expected, strict=True):
                size = abs(wanted[np.isfinite(wanted)]).max(initial=1)
                assert_allclose(got, wanted, 0, tolerance * size, strict=True)
    return quick
