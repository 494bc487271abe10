import copy
import pickle

import numpy as np
import pytest
import scipy.spatial
from numpy.testing import assert_array_equal
from oracle import assert_matches_numpy

import dualad
from dualad.scipy.spatial import KDTree, cKDTree

DATA, POINTS = np.split(np.random.default_rng(1).uniform(0.1, 0.9, (7, 2)), [5])


def check(f, *args):
    assert_matches_numpy(f, *args, storages=["default"], tolerance=1e-5)


@pytest.mark.parametrize(
    ("cls", "options"),
    [
        (cKDTree, {}),
        (KDTree, {"k": 2, "p": 1}),
        (cKDTree, {"k": [1, 3], "p": 3}),
        (KDTree, {"p": np.inf}),
    ],
)
def test_query(cls, options):
    check(lambda data, x: cls(data).query(x, **options), DATA, POINTS)
    tree = cls(DATA)
    check(lambda x: tree.query(x, **options)[0], POINTS[0])


def test_a_point_is_its_own_neighbour_at_a_constant_distance():
    check(lambda x: cKDTree(x).query(x, 2), DATA)


def test_missing_neighbours():
    def f(x):
        distances, indices = KDTree(x).query(POINTS, 7, distance_upper_bound=0.4)
        return np.exp(-distances), indices

    check(f, DATA)


def test_periodic_box():
    check(lambda x, box: cKDTree(x, boxsize=box).query(POINTS, 5), DATA, 1.0)
    check(lambda x: cKDTree(x, boxsize=[1, 0]).query(POINTS, 5), DATA)


@pytest.mark.parametrize("cls", [KDTree, cKDTree])
def test_indices_go_by_the_values(cls):
    def answers(cls, x, r):
        tree = cls(x)
        near = tree.query_ball_point(x[0], r), tree.query_ball_tree(tree, r)
        return tree.query_pairs(r), near, tree.count_neighbors(tree, r)

    def f(x):
        assert answers(cls, x, x[0, 0]) == answers(scipy.spatial.KDTree, DATA, DATA[0, 0])
        tree = cls(x)
        return tree.data, tree.mins, tree.maxes

    assert_array_equal(dualad.jvp(f, (DATA,), (DATA,))[1][2], DATA.max(0))


@pytest.mark.parametrize("form", ["dok_matrix", "coo_matrix", "dict"])
def test_sparse_distance_matrix(form):
    def f(data, x):
        matrix = KDTree(data).sparse_distance_matrix(KDTree(x), 0.5, output_type=form)
        return [matrix[key] for key in sorted(matrix)] if form == "dict" else matrix.toarray()

    check(f, DATA, POINTS)


def test_a_tree_keeps_its_own_points_through_copies():
    def f(x):
        tree = cKDTree(x, copy_data=True)
        x[0] = 9.0
        return copy.deepcopy(tree).query(POINTS, 5)[0]

    check(lambda x: f(x.copy()), DATA)
    assert_array_equal(pickle.loads(pickle.dumps(KDTree(DATA))).data, DATA)


def test_refusals():
    tree = KDTree(DATA)
    with pytest.raises(dualad.DerivativeLostError, match="weights"):
        dualad.grad(lambda w: tree.count_neighbors(tree, 0.5, weights=(w, None)))(DATA[:, 0])
    with pytest.raises(dualad.DerivativeLostError, match="coo_matrix"):
        dualad.grad(lambda x: KDTree(x).sparse_distance_matrix(tree, 1, 2, "ndarray"))(DATA)
    with pytest.raises(TypeError, match="VaryingTree"):
        dualad.grad(lambda x: scipy.spatial.KDTree(DATA).sparse_distance_matrix(KDTree(x), 1))(DATA)


def test_the_nodes_of_a_tree_on_varying_points_are_refused():
    with pytest.raises(dualad.DerivativeLostError, match="nodes.*stop_gradient"):
        dualad.grad(lambda x: KDTree(x, 1).tree.split)(np.eye(3))
