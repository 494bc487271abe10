"""Write docs/api.md from the docstrings of the public names: python docs/make_reference.py"""

import inspect
import re
import textwrap
from pathlib import Path

import dualad
import dualad.numpy
import dualad.scipy
import dualad.testing
from dualad._structs.tangent_vector import TangentVector

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """\
# Reference

These are all the public names. A program that is written against them keeps working in later
releases, and so do stored pickles of hand-made Duals and of `TangentVector`s. `dualad.__version__`
names the release, and the [changelog](../CHANGELOG.md) says what changed in it.
`python docs/make_reference.py` writes this page from the docstrings, which `help` shows too."""

# A heading, its names in reading order, and where to read on. Other names go under "More".
SECTIONS = [
    (
        "Gradients, Jacobians and Hessians",
        "grad value_and_grad jacobian value_and_jacobian hessian sparsity",
        "[Large jobs](large-jobs.md) explains modes, memory, chunks and sparse results.",
    ),
    (
        "Derivatives along given directions",
        "jvp pushforward vjp hvp",
        "These multiply a Jacobian or a Hessian by vectors, without forming it.",
    ),
    (
        "Compiling and batching",
        "jit vmap JitFallbackWarning",
        "Both functions need the extra `jit`, which brings llvmlite. "
        "[Compiling](compiling.md) says what is compiled, and what falls back.",
    ),
    (
        "High orders",
        "derivative taylor laplacian",
        "[High orders](high-orders.md) has their costs and limits.",
    ),
    (
        "Structs and trees",
        "differentiable Cls.TangentVector NoDerivative zero_tangent move ravel",
        "[Structs](structs.md) says which classes and fields work.",
    ),
    (
        "Duals and rules of your own",
        "Dual stop_gradient custom_derivative testing.check_derivatives",
        "[Custom derivatives](custom-derivatives.md) shows how to write a rule.",
    ),
    (
        "Existing code",
        "dualad.numpy dualad.scipy adopt",
        "[Existing code](existing-code.md) and [SciPy](scipy.md) describe these, and "
        "[Coverage](coverage.md) lists every function that they support.",
    ),
    (
        "Errors and warnings",
        "DerivativeLostError NonsmoothWarning limit DenseFallbackWarning",
        "[Errors, warnings and pitfalls](errors.md) shows each with its way out.",
    ),
]


def public():
    return {
        **{name: getattr(dualad, name) for name in dualad.__all__},
        **{f"testing.{name}": getattr(dualad.testing, name) for name in dualad.testing.__all__},
        **{module.__name__: module for module in (dualad.numpy, dualad.scipy)},
        "Cls.TangentVector": TangentVector,
    }


def _call(name, member):
    """The signature without its annotations, for what users call."""
    if not inspect.isfunction(member) and member is not dualad.Dual:
        return []
    given = inspect.signature(member).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in given])
    text = textwrap.fill(f"dualad.{name}{bare}", 100, subsequent_indent="    ")
    return [f"```text\n{text}\n```"]


def _described(member):
    paragraphs = inspect.getdoc(member).split("\n\n")
    return [f"```python\n{text}\n```" if text.startswith(">>>") else text for text in paragraphs]


def _link(name):
    anchor = re.sub(r"\W", "", name.lower())
    return f"[`{name}`](#{anchor})"


def page():
    members = public()
    others = sorted(members.keys() - {name for _, names, _ in SECTIONS for name in names.split()})
    contents, body = ["| Topic | Names |", "|---|---|"], []
    for heading, listed, note in [*SECTIONS, ("More", " ".join(others), "")]:
        if names := [name for name in listed.split() if name in members]:
            contents.append(f"| {heading} | {', '.join(map(_link, names))} |")
            body += [f"## {heading}", textwrap.fill(note, 100, break_on_hyphens=False)]
        for name in names:
            body += [f"### `{name}`", *_call(name, members[name]), *_described(members[name])]
    general = ["## Words and common rules", *_described(dualad)[1:]]
    return "\n\n".join(filter(None, [INTRODUCTION, "\n".join(contents), *general, *body])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
