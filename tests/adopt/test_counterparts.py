"""Adoption serves whatever the modules of dualad.scipy list, so these tests list their own."""

import importlib
import pickle
import pkgutil

import numpy as np
import pytest
import scipy.sparse
import scipy.spatial
import scipy.stats

import dualad
from dualad._adopt import counterparts, replacements

SOURCE = """
import scipy.stats as st
from scipy.sparse import dok_array as Table
from scipy.spatial.transform import Rotation as Turn
from scipy.stats import anglit as law, tmean as mean

density, turned = law.pdf, Turn.from_mrp
"""


class Ours:
    def __init__(self, *args):
        self.args = args

    @classmethod
    def from_mrp(cls, *args):
        return cls(*args)

    _from_scipy = from_mrp

    def setdiag(self, values):
        return "ours"


class Law:
    def __call__(self, *args):
        return Ours(*args)

    pdf = __call__


@pytest.fixture
def module(library, monkeypatch):
    monkeypatch.setattr(replacements, "_made", dict(list(replacements._made.items())[:5]))
    listed = {"sparse.dok_array": Ours, "spatial.transform.Rotation": Ours}
    for place, ours in {**listed, "stats.anglit": Law(), "stats.tmean": Law()}.items():
        path, _, name = place.rpartition(".")
        home = vars(importlib.import_module(f"dualad.scipy.{path}"))
        monkeypatch.setitem(home, "__all__", [*home["__all__"], name])
        monkeypatch.setitem(home, name, ours)
    return library(SOURCE)


def inside(call):
    results = []
    dualad.grad(lambda x: results.append(call()) or x)(1.0)
    return results[0]


def test_every_kind_of_name_switches(module):
    calls = [
        lambda: module.Table(np.eye(2)),
        lambda: module.Turn.from_mrp([0, 0, 1]),
        lambda: module.turned([0, 0, 1]),
        lambda: module.law(1.0),
        lambda: module.law.pdf(0.5),
        lambda: module.st.anglit.pdf(0.5),
        lambda: module.density(0.5),
        lambda: module.mean([1, 2]),
    ]
    kinds = [type(call()) for call in calls]
    with dualad.adopt(module):
        assert [type(call()) for call in calls] == kinds
        assert {type(inside(call)) for call in calls} == {Ours}
        assert isinstance(Ours(), module.Turn) and isinstance(module.Turn.identity(), module.Turn)
        assert isinstance(module.law, scipy.stats.rv_continuous)
        assert inside(lambda: module.law.cdf(0.0)) == pytest.approx(0.5)


def test_scipy_itself(module):
    with dualad.adopt(scipy):
        assert type(inside(lambda: scipy.sparse.dok_array(np.eye(2)))) is Ours
        assert type(inside(lambda: scipy.spatial.transform.Rotation.from_mrp(1))) is Ours
        density = scipy.stats.anglit.pdf  # taken outside the transform
        assert type(inside(lambda: density(0.5))) is Ours
        for x in scipy.sparse.dok_array(np.eye(2)), scipy.spatial.transform.Rotation.identity():
            assert type(pickle.loads(pickle.dumps(x))) is type(x)


def test_every_module_is_listed():
    found = pkgutil.walk_packages(importlib.import_module("dualad.scipy").__path__, "dualad.scipy.")
    names = {module.name for module in found if "._" not in module.name}
    assert names == {f"dualad.scipy.{path}" for path in counterparts.PATHS}


def test_every_listed_name_is_served():
    for path in counterparts.PATHS:
        ours, theirs = (importlib.import_module(f"{p}.{path}") for p in ("dualad.scipy", "scipy"))
        for name in set(ours.__all__) & set(vars(theirs)):
            x = getattr(theirs, name)
            assert getattr(ours, name) is x or replacements.replacement(x) is not x, name


def test_scipys_own_instance_takes_varying_arguments(module):
    table, before = scipy.sparse.dok_array((2, 2)), dict(vars(scipy.sparse.dok_array))
    with dualad.adopt(scipy), dualad.adopt(module):
        assert inside(lambda: table.setdiag(dualad.Dual(1.0, 1.0))) == "ours"
        assert inside(lambda: table.setdiag(1.0)) is None
    assert vars(scipy.sparse.dok_array) == before


def test_an_instance_that_was_made_through_a_module(library):
    module = library("""
        import scipy.interpolate as si
        tables = [si.PchipInterpolator([0, 1, 2], [0, 3, 6])]
    """)
    with dualad.adopt(module):
        assert dualad.grad(lambda x: module.tables[0](x))(0.5) == pytest.approx(3)


def test_a_function_that_is_rebound_in_its_own_module_pickles():
    with dualad.adopt(scipy.spatial):
        function = scipy.spatial.distance.pdist
        assert pickle.loads(pickle.dumps(function)) is function
