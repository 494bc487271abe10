import numpy as np
import pytest
from oracle import assert_matches_numpy

import dualad


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (2, 4, 3), (2, 3)])
@pytest.mark.parametrize("unit", [0, 1j])
def test_one_extra_column_follows_numpy(shape, unit, rng):
    a, b = rng.normal(size=(2, *shape))
    order = 2 if a.size < 13 else 1
    assert_matches_numpy(lambda a: np.linalg.qr(a + unit * b, "complete"), a, order=order)


def test_two_extra_columns_are_lost_and_the_others_are_not(rng):
    def rest(a):
        q, r = np.linalg.qr(a, "complete")
        return q[:, :2], r

    a = rng.normal(size=(4, 2))
    dq = dualad.jvp(lambda a: np.linalg.qr(a, "complete"), (a,), (a,))[1].Q
    assert np.isnan(dq[:, 2:]).all()
    assert_matches_numpy(rest, a)


def test_a_dependent_column_loses_only_what_follows_it(rng):
    def first(a):
        q, r = np.linalg.qr(a)
        return q[:, 0], r[0]

    a = rng.normal(size=(4, 3))
    a[:, 1] = 2 * a[:, 0]
    dq, dr = dualad.jvp(np.linalg.qr, (a,), (np.cos(a),))[1]
    assert np.isnan(dq[:, 1:]).all() and np.isnan(dr[1, 1:]).all()
    assert_matches_numpy(first, a, order=1)


def test_a_square_matrix_may_lose_its_last_column(rng):
    a = rng.normal(size=(3, 3))
    a[:, 2] = a[:, 0] - a[:, 1]
    assert_matches_numpy(np.linalg.qr, a)


def test_raw_reflections_are_refused():
    with pytest.raises(dualad.DerivativeLostError, match='mode="reduced"'):
        np.linalg.qr(dualad.Dual(np.eye(2), np.eye(2)), "raw")
