import ast
import subprocess
import sys
from pathlib import Path

import dualad

LAYERS = ["_errors", "_tangents", "_dual", "_rules", "_structs", "_transforms"]
PACKAGE = Path(dualad.__file__).parent


def test_imports_run_one_way_through_the_layers():
    upward = []
    for rank, layer in enumerate(LAYERS):
        for path in (PACKAGE / layer).rglob("*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module.startswith("dualad"):
                    if node.module.partition(".")[2].split(".")[0] not in LAYERS[: rank + 1]:
                        upward.append((path.name, node.module))
    assert upward == []


def test_importing_dualad_loads_neither_scipy_nor_tqdm():
    code = "import sys, dualad; print({'scipy', 'tqdm'} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=PACKAGE.parent).strip()
        == b"set()"
    )
