import types

import numpy as np
import scipy.spatial
from oracle import assert_matches_numpy
from scipy.spatial.transform import Rotation

import dualad

X = np.random.default_rng(2).uniform(0.1, 0.9, (3, 3))
PACKAGE = """
import numpy as np
from scipy.spatial import cKDTree, distance
from scipy.spatial.transform import Rotation as R

def energy(x):
    tree = cKDTree(np.asarray(x, dtype=float), boxsize=2.0)
    assert isinstance(tree, cKDTree)
    i, j = tree.query_pairs(1.5, output_type="ndarray").T
    turned = R.from_euler("xyz", x[0]).apply(x)
    return np.sum(turned[i] * x[j]) + tree.query(x, 2)[0].sum() + distance.pdist(x).sum()
"""


def test_a_neighbour_list_in_other_peoples_code():
    package = types.ModuleType("package")
    exec(PACKAGE, vars(package))
    with dualad.adopt(package):
        assert_matches_numpy(package.energy, X, storages=["default"])


def test_scipys_own_objects_take_varying_arguments():
    tree, fixed = scipy.spatial.KDTree(X**2), Rotation.from_rotvec(X[0])

    def f(x):
        moving = scipy.spatial.transform.Rotation.from_rotvec(x[1])
        return tree.query(x)[0], (fixed * moving).as_quat()

    with dualad.adopt(scipy.spatial):
        assert_matches_numpy(f, X, order=1, storages=["default"])
