"""Every snippet in the manual runs, every docstring's example is right, and every link leads on."""

import doctest
import importlib
import importlib.metadata
import pkgutil
import re
import runpy
import sys
import tomllib
import types
from pathlib import Path

import pandas as pd
import pint
import pytest
import xarray as xr

import dualad
import dualad.testing

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
MODULES = ["dualad", *(m.name for m in pkgutil.walk_packages(dualad.__path__, "dualad."))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page, monkeypatch):
    """The blocks of a page share one module. A block with >>> must also print what it shows."""
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    runner = doctest.DocTestRunner(optionflags=FLAGS)
    for block in re.findall(
        r"^```(?:python|pycon)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S
    ):
        if ">>>" in block:
            test = doctest.DocTestParser().get_doctest(block, {}, page.name, str(page), 0)
            test.globs = vars(module)
            assert not runner.run(test, clear_globs=False).failed
        else:
            exec(compile(block, page.name, "exec", dont_inherit=True), vars(module))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", text):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (path, anchor)


def test_docstring_examples():
    runner = doctest.DocTestRunner(optionflags=FLAGS)
    found = [(name, getattr(dualad, name)) for name in dualad.__all__]
    found += [(name, importlib.import_module(name)) for name in MODULES]
    for name, owner in found:
        for test in doctest.DocTestFinder().find(owner, name):
            runner.run(test)
    assert runner.tries > 100 and not runner.failures


def test_every_public_name_is_listed():
    for module in dualad, dualad.testing:
        public = {name for name in vars(module) if not name.startswith("_")}
        assert public - {"numpy", "scipy", "testing"} == set(module.__all__)


def test_the_reference_is_current_and_has_an_example_of_every_name():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    written = script["PAGE"].read_text("utf-8")
    assert written == script["page"](), "run python docs/make_reference.py"
    for name, member in script["public"]().items():
        assert ">>>" in member.__doc__ and f"### `{name}`" in written, name


def test_the_version_is_that_of_the_installed_package():
    assert dualad.__version__ == importlib.metadata.version("dualad")


def test_the_changelog_starts_with_this_release():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    releases = re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)
    assert releases[0] == project["version"]


@pytest.mark.parametrize(
    "x", [pint.Quantity(2.0, "km"), xr.DataArray([1.0]), pd.Series([1.0]), pd.DataFrame([1.0])]
)
def test_a_labelled_argument_is_refused_with_the_line_of_the_recipe(x):
    with pytest.raises(TypeError) as caught:
        dualad.grad(sum)(x)
    line = str(caught.value).partition("function: ")[2].rstrip(".")
    assert line.startswith("grad(") and line in (ROOT / "docs" / "recipes.md").read_text("utf-8")
