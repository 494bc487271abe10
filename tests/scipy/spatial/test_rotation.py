import copy
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import assert_matches_numpy
from scipy.spatial.transform import Rotation as Theirs
from scipy.spatial.transform import Slerp

import dualad
from dualad.scipy.spatial.transform import Rotation

W = np.array([[0.7, -1.3, 0.4], [0.1, 0.2, -0.15], [2.0, 2.5, -3.0]])
FIXED = Theirs.from_rotvec(W[0])


def check(f, *args):
    assert_matches_numpy(f, *args, storages=["default"])


def forms(r):
    return r.as_quat(), r.as_matrix(), r.as_rotvec(), r.as_euler("xyz"), r.as_mrp(), r.apply(W[1])


CONSTRUCTORS = {
    "rotvec": lambda w: Rotation.from_rotvec(w),
    "degrees": lambda w: Rotation.from_rotvec(50 * w, degrees=True),
    "mrp": lambda w: Rotation.from_mrp(w),
    "quat": lambda w: Rotation.from_quat([-2, *w], scalar_first=True),
    "init": lambda w: Rotation([*w, 2]),
    "euler": lambda w: Rotation.from_euler("zyx", w) * Rotation.from_euler("X", 9 * w[0], True),
    "matrix": lambda w: Rotation.from_matrix(np.eye(3) + W * w / 4),
}


@pytest.mark.parametrize("w", [W[0], np.zeros(3)], ids=["turned", "identity"])
@pytest.mark.parametrize("name", CONSTRUCTORS)
def test_conversions(name, w):
    check(lambda w: forms(CONSTRUCTORS[name](w)), w)


def test_stacks():
    def f(w):
        r = Rotation.from_matrix(Rotation.from_rotvec(w).as_matrix())
        joined = Rotation.concatenate([r[0], FIXED, r[1:].inv()])
        joined[1] = r[2]
        products = (FIXED * r).as_quat(True), (r * r[0]).as_quat(scalar_first=True)
        turned = r.apply(w, inverse=True), r[0].apply(w), r.apply(w[0])
        return joined.as_rotvec(), products, turned, [s.magnitude() for s in r], len(r)

    check(f, W)


@pytest.mark.parametrize("seq", ["xzy", "ZYX", "YXZ", "zxz", "YZY"])
def test_euler_angles(seq):
    check(lambda w: Rotation.from_rotvec(w).as_euler(seq, degrees=True) / 50, W[0])
    check(lambda w: Rotation.from_euler(seq, w).as_quat(), W[:2])


def test_power():
    check(lambda w: (Rotation.from_rotvec(w) ** 0.25).as_matrix(), W[0])
    assert_allclose(
        dualad.jacobian(lambda n: (Rotation(FIXED.as_quat()) ** n).as_rotvec())(1.0), W[0]
    )


@pytest.mark.parametrize("size", [0, 1e-200, 1e-8, 1e-3, 0.8, 1.5, 1.95])
def test_the_round_trip_is_the_identity_to_rounding(size):
    def f(w):
        r = Rotation.from_rotvec(w)
        return Rotation.from_matrix(r.as_matrix()).as_rotvec()

    assert_allclose(dualad.jacobian(f)(size * W[0]), np.eye(3), atol=1e-14)
    assert_allclose(dualad.hessian(f)(size * W[0]), 0, atol=1e-13)


@pytest.mark.parametrize(("seq", "middle"), [("zxz", 0), ("ZXZ", np.pi), ("xyz", np.pi / 2)])
def test_a_turn_within_gimbal_lock(seq, middle):
    def f(first):
        return Rotation.from_euler(seq, [first, middle, 0]).as_euler(seq)[::2]

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # SciPy's own
        assert_allclose(dualad.jacobian(f)(0.3), [1, 0], atol=1e-12)


def test_a_plain_rotation_is_scipys_and_takes_varying_vectors():
    r = pickle.loads(pickle.dumps(Rotation.from_rotvec(W)))
    assert isinstance(r, Theirs) and isinstance(FIXED, Rotation)
    assert_array_equal(r.as_quat(), Theirs.from_rotvec(W).as_quat())
    assert Slerp([0, 1, 2], r)(0).approx_equal(FIXED)
    for made in r.mean(), Rotation.identity(), Rotation.align_vectors(W, W**2)[0]:
        assert_allclose(dualad.jacobian(made.apply)(W[0]), made.as_matrix(), atol=1e-15)


def test_copies_keep_the_derivative():
    check(lambda w: copy.deepcopy(Rotation.from_rotvec(w)).as_quat(), W[0])


def test_other_methods_refuse():
    with pytest.raises(dualad.DerivativeLostError, match="Rotation.mean"):
        dualad.jacobian(lambda w: Rotation.from_rotvec(w).mean().as_quat())(W)
    with pytest.raises(dualad.DerivativeLostError, match="align_vectors"):
        dualad.jacobian(lambda w: Rotation.align_vectors(w, W)[1])(W)
    with pytest.raises((TypeError, ValueError)):
        dualad.jacobian(lambda w: Slerp([0, 1, 2], Rotation.from_rotvec(w))(0.5).as_quat())(W)


def test_a_quaternion_that_is_not_normalized_varies_in_its_length():
    def f(q):
        r = Rotation(q, normalize=False)
        return forms(r), r.magnitude(), [(r**n).as_quat() for n in (1, -1, 0.3)]

    check(f, FIXED.as_quat())


@pytest.mark.parametrize("n", [1.0, -1.0])
def test_a_power_that_varies_keeps_the_length_of_a_quaternion_at_one_point_only(n):
    def f(q, n):
        return (Rotation(q, normalize=False) ** n).as_quat()

    with pytest.warns(dualad.NonsmoothWarning):
        in_q, _ = dualad.jacobian(f, (0, 1))(np.array([0.3, -0.5, 0.8, 1.4]), n)
    np.testing.assert_allclose(in_q, np.diag([n, n, n, 1]))
    in_n = dualad.jacobian(f, 1)(np.array([0.6, 0, 0, 0.8]), n)
    np.testing.assert_allclose(in_n, np.arcsin(0.6) * np.array([0.8, 0, 0, -0.6 * n]), 1e-13)
