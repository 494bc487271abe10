"""The threads that share a program: with several callers, asleep, across a fork and at exit."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiling import assert_replays, only_path, points

import dualad

JOB = """
import os, time, numpy as np, dualad
from dualad._jit.native import crew
crew.helper_count = lambda: 3
quick, x = dualad.jit(lambda x: np.sum(np.sin(x))), np.arange(500_000.0)
total = [quick(x) for _ in range(4)][-1]
"""


def assert_ends_well(source):
    command = [sys.executable, "-W", "error", "-c", JOB + source]
    done = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_result_does_not_depend_on_who_helps():
    (data,), w = points(1, (5000, 20), 1), 0.1 * points(1, (20, 30))[0]
    quick = assert_replays(lambda w: np.sum(np.tanh(data @ w) ** 2), dualad.grad, [w] * 3)
    assert only_path(quick).executable.table.is_shared
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(result, quick(w)) for result in pool.map(quick, [w] * 100))


def test_helpers_wake_after_any_pause_and_let_the_process_end():
    assert_ends_well("""
for pause in np.geomspace(1e-5, 1e-2, 100):
    time.sleep(pause)
    assert quick(x) == total
assert len(crew.crew.threads) == 3
""")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_both_sides_of_a_fork_get_new_helpers():
    assert_ends_well("""
for pause in 0, 0.05:
    time.sleep(pause)
    child = os.fork()
    assert quick(x) == total and all(thread.is_alive() for thread in crew.crew.threads)
    if not child:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
""")
