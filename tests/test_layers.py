"""Imports run one way: between layers, and from file to file, those inside functions included."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import dualad

LAYERS = ["_errors", "_types", "_tangents", "_dual", "_rules", "_structs", "_transforms"]
LAYERS += ["_smoothness", "_custom", "_taylor", "_laplacian", "_sparsity"]
LAYERS += ["testing", "numpy", "scipy", "_adopt", "_jit"]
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


def test_importing_dualad_loads_neither_scipy_nor_tqdm():
    code = "import sys, dualad; print({'scipy', 'tqdm'} & set(sys.modules))"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent)
    assert output.strip() == b"set()"
