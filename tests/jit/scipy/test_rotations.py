"""Rotations from data that can change, and constant ones of such vectors."""

import numpy as np
from compiling import assert_replays, only_path, points
from lowerings import assert_compiles, cases

import dualad
from dualad.scipy.spatial.transform import Rotation

NAMES = {"R": Rotation, "fixed": Rotation.from_rotvec([0.3, -2, 1])}
POINTS = "usual", "signed", "tied", "equal", "nan"


@cases("""
    R.from_rotvec(v).apply(m.T), R.from_rotvec(g, degrees=True).apply([1, 2, 3], inverse=True)
    (R.from_quat(x[:4]) * fixed).as_matrix(), (fixed * R.from_quat(c[0]).inv())[1:].as_matrix()
    R.from_euler("zyx", v).as_matrix(), R.from_euler("XY", g[:, :2], True).apply(g), fixed.apply(v)
    (R.from_rotvec(v) * R.from_rotvec(g)).as_rotvec(), len(R.from_rotvec(g))
""")
def test_common_methods(source):
    assert_compiles(source, native=False, points=POINTS, **NAMES)


@cases("""
    r = R.from_rotvec(v); v[0] = 2; r.as_quat(), r.as_euler("xyz"), (r**2).apply(v), r.single
    R.concatenate([R.from_rotvec(v), fixed]).magnitude(), R.from_euler("x", n).apply(v)
    R.from_rotvec(h[:3]).apply(v), [r.apply(v) for r in R.from_rotvec(g)]
""")
def test_others(source):
    assert_compiles(source, native=False, points=POINTS, **NAMES)


def test_a_chain_needs_no_interpreter_at_the_identity_either():
    def reach(x):
        turn = Rotation.from_rotvec(x[:3]) * Rotation.from_euler("xy", x[3:])
        return np.sum(turn.apply([1.0, 2, 3]) ** 3)

    quick = assert_replays(reach, dualad.hessian, [*points(), *[np.zeros(5)] * 3])
    assert not only_path(quick).needs_the_interpreter
