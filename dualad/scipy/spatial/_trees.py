"""k-d trees. SciPy finds the neighbours from the values, and their distances are measured again."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree as _KDTree
from scipy.spatial import cKDTree as _cKDTree

from dualad._dual import value_of
from dualad._dual.context import capturable
from dualad._errors import VALUE_ADVICE, DerivativeLostError
from dualad._tangents.numeric import Array
from dualad.scipy import sparse
from dualad.scipy._shared.results import revalued
from dualad.scipy._shared.wrapping import any_varies, called_on_values, in_double

Method = Callable[..., object]
_SIGNATURES = {
    name: inspect.signature(getattr(_KDTree, name))
    for name in ("__init__", "query", "count_neighbors", "sparse_distance_matrix")
}


def _arguments(name: str, /, *args: object, **kwargs: object) -> dict[str, Any]:
    bound = _SIGNATURES[name].bind(None, *args, **kwargs)
    bound.apply_defaults()
    del bound.arguments["self"]
    return bound.arguments


class VaryingTree:
    """One of SciPy's trees, and those of its attributes that vary.

    It is no subclass, since SciPy's compiled methods would take it as `other` and read its values.
    """

    def __init__(self, tree: _cKDTree, **given: object) -> None:
        self._tree, self._varies = tree, bool(given)
        if "data" in given:
            self.data = in_double(given["data"]).copy()
        if "boxsize" in given:
            self.boxsize = np.broadcast_to(in_double(given["boxsize"]).copy(), tree.m)

    @classmethod
    def of(cls, tree: object) -> "VaryingTree":
        return tree if type(tree) is cls else cls(tree)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "tree" and self._varies:
            raise DerivativeLostError(
                "The nodes of a k-d tree hold plain copies of its data, and splits that have no "
                "derivative. Build the tree on dualad.stop_gradient(points) to look at them."
            )
        if name.startswith("query_"):  # these give indices
            return functools.partial(self._by_scipy, name)
        return getattr(self._tree, name)

    @property
    def mins(self) -> Array:
        return self.data.min(0)

    @property
    def maxes(self) -> Array:
        return self.data.max(0)

    def _by_scipy(self, name: str, /, *args: object, **kwargs: object) -> Any:
        def bare(x: object) -> object:
            return x._tree if type(x) is VaryingTree else x

        kind = _KDTree if isinstance(self._tree, _KDTree) else _cKDTree
        options = {key: bare(x) for key, x in kwargs.items()}
        return called_on_values(getattr(kind, name), self._tree, *map(bare, args), **options)

    def _lengths(self, gaps: Array, p: float) -> Array:
        box = self.boxsize
        with np.errstate(all="ignore"):
            if box is not None:  # an axis of size 0 or inf does not wrap
                wraps = (value_of(box) > 0) & (value_of(box) < np.inf)
                turns = np.where(wraps, np.rint(value_of(gaps) / value_of(box)), 0)
                gaps = gaps - turns * np.where(wraps, box, 0)
            return np.linalg.norm(gaps, None if not any_varies(p) and p == 2 else p, -1)

    def query(self, *args: object, **kwargs: object) -> tuple[Array, Array]:
        distances, indices = self._by_scipy("query", *args, **kwargs)
        varying = self._varies or any_varies(*args, *kwargs.values())
        if not (varying and self.n and np.size(indices)):
            return distances, indices
        given = _arguments("query", *args, **kwargs)
        x = in_double(given["x"])
        nearest = np.reshape(indices, (*x.shape[:-1], -1))
        found = nearest < self.n
        gaps = x[..., None, :] - self.data[np.where(found, nearest, 0)]
        if found.all():
            return revalued(self._lengths(gaps, given["p"]), distances), indices
        lengths = self._lengths(np.where(found[..., None], gaps, 1), given["p"])
        return revalued(np.where(found, lengths, 0), distances), indices  # the rest stay at inf

    def count_neighbors(
        self, other: object, r: ArrayLike, *args: object, **kwargs: object
    ) -> Array:
        weights = _arguments("count_neighbors", other, r, *args, **kwargs)["weights"]
        if any_varies(*weights) if isinstance(weights, tuple) else any_varies(weights):
            raise DerivativeLostError(
                "count_neighbors has no derivative in `weights`. Sum their products over the pairs "
                f"from query_pairs or query_ball_tree. {VALUE_ADVICE}"
            )
        return self._by_scipy("count_neighbors", other, r, *args, **kwargs)

    def sparse_distance_matrix(self, *args: object, **kwargs: object) -> object:
        by_scipy = functools.partial(self._by_scipy, "sparse_distance_matrix")
        other, reach, p, form = _arguments("sparse_distance_matrix", *args, **kwargs).values()
        other = VaryingTree.of(other)
        if not (self._varies or other._varies or any_varies(p)):
            return by_scipy(*args, **kwargs)
        if form != "dict" and not form.startswith(("coo_", "dok_")):
            by_scipy(*args, **kwargs)
            raise DerivativeLostError(
                f"The record array of output_type={form!r} cannot hold derivatives. Use "
                "output_type='coo_matrix', and read its row, col and data."
            )
        pairs = by_scipy(other, reach, p, "ndarray")
        i, j = pairs["i"], pairs["j"]
        lengths = revalued(self._lengths(self.data[i] - other.data[j], p), pairs["v"].copy())
        if form == "dict":
            return dict(zip(zip(i.tolist(), j.tolist()), lengths))
        matrix = getattr(sparse, f"coo{form[3:]}")((lengths, (i, j)), (self.n, other.n))
        return matrix if form.startswith("coo") else matrix.tocsr()


class _TreeClass(type):
    """Makes a VaryingTree from data that vary, and counts it and SciPy's trees as instances."""

    @capturable
    def __call__(cls, *args: object, **kwargs: object) -> object:
        if cls not in (KDTree, cKDTree):
            return super().__call__(*args, **kwargs)
        if not any_varies(*args, *kwargs.values()):
            return called_on_values(super().__call__, *args, **kwargs)
        given = _arguments("__init__", *args, **kwargs)
        tree = called_on_values(cls.__bases__[-1], **given | {"copy_data": True})
        return VaryingTree(tree, **{name: x for name, x in given.items() if any_varies(x)})

    def __instancecheck__(cls, obj: object) -> bool:
        if cls not in (KDTree, cKDTree):
            return super().__instancecheck__(obj)
        return isinstance(VaryingTree.of(obj)._tree, cls.__bases__[-1])


def _query(name: str) -> Method:
    @capturable
    @functools.wraps(getattr(_KDTree, name), assigned=("__name__",))
    def method(self: object, /, *args: object, **kwargs: object) -> object:
        return getattr(VaryingTree(self), name)(*args, **kwargs)

    return method


class _Queries:
    """For a tree of plain data, whose arguments may vary."""

    query = _query("query")
    query_ball_point = _query("query_ball_point")
    query_ball_tree = _query("query_ball_tree")
    query_pairs = _query("query_pairs")
    count_neighbors = _query("count_neighbors")
    sparse_distance_matrix = _query("sparse_distance_matrix")

    @classmethod
    def _from_scipy(cls, tree: object) -> VaryingTree:
        return VaryingTree(tree)


class cKDTree(_Queries, _cKDTree, metaclass=_TreeClass):
    """`scipy.spatial.cKDTree`. Indices go by the values, and distances vary.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.spatial import cKDTree
    >>> def nearest(points):
    ...     return cKDTree(points).query([0.0, 0.0])[0]
    >>> dualad.grad(nearest)(np.array([[3.0, 4.0], [9.0, 9.0]]))
    array([[0.6, 0.8],
           [0. , 0. ]])
    """


class KDTree(_Queries, _KDTree, metaclass=_TreeClass):
    """`scipy.spatial.KDTree`. Distances vary with the data, the query points and `boxsize`.

    >>> import dualad, numpy as np
    >>> from dualad.scipy.spatial import KDTree
    >>> tree = KDTree([[3.0, 4.0], [9.0, 9.0]])
    >>> dualad.grad(lambda x: tree.query(x)[0])(np.zeros(2))
    array([-0.6, -0.8])
    """
