"""Imports run one way: between layers, and from file to file, those inside functions included."""

import ast
import graphlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import dualad

LAYERS = ["_frames", "_errors", "_types", "_tangents", "_dual", "_rules", "_structs", "_transforms"]
LAYERS += ["_smoothness", "_custom", "_taylor", "_laplacian", "_sparsity"]
LAYERS += ["numpy", "scipy", "testing", "_adopt", "_jit"]
PACKAGE = Path(dualad.__file__).parent
FILES = {
    ".".join(("dualad", *path.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module):
    found = set()
    for node in ast.walk(ast.parse(FILES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level
            for alias in node.names:
                child = f"{node.module}.{alias.name}"
                found.add(child if child in FILES else node.module)
    return found & FILES.keys()


IMPORTS = {module: imports_of(module) for module in FILES}


def test_no_file_is_in_a_cycle():
    assert len(list(graphlib.TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_no_layer_imports_a_later_one():
    def rank(module):
        return LAYERS.index(module.split(".")[1]) if "." in module else len(LAYERS)

    assert [(a, b) for a in FILES for b in IMPORTS[a] if rank(b) > rank(a)] == []


def test_only_the_engine_names_a_storage():
    outside = [module for module in FILES if not module.startswith("dualad._tangents")]
    storages = "dualad._tangents.forward", "dualad._tangents.reverse"
    assert [(a, b) for a in outside for b in IMPORTS[a] if b.startswith(storages)] == []


def attributes_in(module):
    tree = ast.parse(FILES[module].read_text("utf-8"))
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def test_one_module_looks_at_the_stack():
    lookers = {x for x in FILES if attributes_in(x) & {"_getframe", "currentframe", "f_back"}}
    assert {x for x in lookers if not x.startswith("dualad._jit")} == {"dualad._frames"}


def test_the_private_attributes_of_duals_stay_in_their_package():
    private = {"_layers", "_tags", "_lower", "_cell", "_route", "_look", "_as_array", "_derived"}
    inside = "dualad._dual", "dualad._tangents.carrier", "dualad._jit"  # which stands in for Duals
    assert [x for x in FILES if not x.startswith(inside) and attributes_in(x) & private] == []


def test_importing_dualad_loads_neither_scipy_nor_tqdm():
    code = "import sys, dualad; print({'scipy', 'tqdm'} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent)
    assert output.strip() == b"set()"


ADD_ONS = ["_smoothness", "_custom", "_taylor", "_laplacian", "_sparsity", "_jit"]
USE_OF_THE_CORE = """
import numpy as np, dualad
assert dualad.__file__.startswith({folder!r})

def f(x):
    y = np.zeros_like(x)
    y[1:] = np.maximum(x[1:], 0) ** 3
    return y.sum() + (x[0] * x[1] if x[0] > 0 else 0.0)

x = np.array([1.0, 2.0, -3.0])
for mode in "forward", "reverse":
    assert dualad.grad(f, mode=mode)(x).tolist() == [2, 13, 0]
    assert dualad.hessian(f, mode=mode)(x).tolist() == [[0, 1, 0], [1, 12, 0], [0, 0, 0]]
assert dualad.jvp(f, (x,), (x,))[1] == 28 == dualad.vjp(f, x)[1](1.0)[0] @ x
"""


@pytest.mark.parametrize("deleted", [*([name] for name in ADD_ONS), ADD_ONS], ids="+".join)
def test_the_core_works_without_an_add_on(deleted, tmp_path):
    """Its folder goes, and the lines that export its public functions."""
    copy = shutil.copytree(PACKAGE, tmp_path / "dualad", ignore=shutil.ignore_patterns(*deleted))
    gone = [f"dualad.{name}" for name in (*deleted, "_jit")]  # which compiles the other add-ons
    top = ast.parse((copy / "__init__.py").read_text("utf-8"))
    top.body = [x for x in top.body if not any(name in ast.unparse(x) for name in gone)]
    (copy / "__init__.py").write_text(ast.unparse(top), "utf-8")
    code = USE_OF_THE_CORE.format(folder=str(tmp_path))
    subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=tmp_path, check=True)
