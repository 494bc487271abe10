"""Each library's way to take a workload's derivative, as a function of no arguments.

The direction of a Hessian-vector product is the point itself.
"""

import functools
import importlib.util
import itertools

import numpy
import scipy

import dualad
import dualad.scipy


def plain(workload, size):
    """The function and the point, with no library of derivatives."""
    f, x = workload.built(scipy if workload.scipy_name else numpy, size)
    return (lambda rows: numpy.stack([f(row) for row in rows])) if workload.is_batch else f, x


def with_dualad(workload, size, compiled=False):
    f, x = workload.built(dualad.scipy if workload.scipy_name else numpy, size)
    transform = getattr(dualad, workload.task.removeprefix("sparse_"))
    g = transform(f, sparse=True) if workload.task.startswith("sparse") else transform(f)
    if compiled:
        g = dualad.vmap(g) if workload.is_batch else dualad.jit(g)
    if compiled and workload.scipy_name:  # or else a program would keep its last factorization
        points = itertools.cycle([x, x * (1 + 2**-50)])
        return lambda: g(next(points))
    return (lambda: g(x, x)) if workload.task == "hvp" else (lambda: g(x))


def with_autograd(workload, size):
    import autograd
    import autograd.numpy

    f, x = workload.built(autograd.numpy, size)
    if workload.task == "hvp":
        return lambda: autograd.hessian_vector_product(f)(x, x)
    if workload.task == "jacobian" and outputs_per_input(workload, size) > 1:
        seeds = numpy.eye(x.size)
        return lambda: numpy.stack([autograd.make_jvp(f)(x)(v)[1] for v in seeds], -1)
    g = getattr(autograd, workload.task)(f)
    return lambda: g(x)


def with_torch(workload, size):
    import torch

    torch.set_default_dtype(torch.float64)
    f, x = workload.built(torch, size)
    x, name = torch.asarray(x), workload.task
    if name == "grad":  # torch.func.grad adds a cost to every operation
        x.requires_grad_()
        return lambda: torch.autograd.grad(f(x), x)[0].numpy()
    if name == "hvp":
        return lambda: torch.autograd.functional.vhp(f, x, x)[1].numpy()
    if name == "jacobian":
        name = "jacfwd" if outputs_per_input(workload, size) > 1 else "jacrev"
    g = getattr(torch.func, name)(f)
    return lambda: g(x).numpy()


def with_jax(workload, size):
    import jax

    jax.config.update("jax_enable_x64", True)
    if workload.is_ode:
        importlib.import_module("diffrax")  # so that the time to start leaves this out
    f, x = workload.built(jax.numpy, size)
    x, name = jax.numpy.asarray(x), workload.task
    if name == "jacobian":  # JAX has no reverse mode for the `while` loop in a batch
        is_tall = workload.is_batch or outputs_per_input(workload, size) >= 1
        name = "jacfwd" if is_tall else "jacrev"
    compiled = []

    def transformed():
        if name.startswith("sparse"):
            import asdex

            return getattr(asdex, name.removeprefix("sparse_"))(f, x)
        if name == "hvp":
            return lambda x: jax.jvp(jax.grad(f), (x,), (x,))[1]
        g = getattr(jax, name)(f)
        return jax.vmap(g) if workload.is_batch else g

    def job():
        if not compiled:  # the first call pays for finding the pattern and for compiling
            compiled.append(jax.jit(transformed()))
        return jax.block_until_ready(compiled[0](x))

    return job


def outputs_per_input(workload, size):
    """Above 1, forward mode is the better choice for a library that has both."""
    f, x = plain(workload, size)
    return numpy.size(f(x)) / x.size


LIBRARIES = {
    "dualad": with_dualad,
    "jit": functools.partial(with_dualad, compiled=True),
    "autograd": with_autograd,
    "torch": with_torch,
    "jax": with_jax,
}
TITLES = dict(zip(LIBRARIES, ["dualad", "dualad.jit", "autograd", "PyTorch", "JAX"]))
OURS, COMPILERS = ("dualad", "jit"), ("jit", "jax")


def installed(workload):
    """The libraries that are here and can run this workload. A batch needs a compiler."""
    extras = ["asdex"] * ("sparse" in workload.task) + ["diffrax"] * workload.is_ode
    needs = {"jit": ["llvmlite"], "jax": ["jax", *extras]}

    def found(name):
        return all(map(importlib.util.find_spec, needs.get(name, [name])))

    return ["dualad"] * (not workload.is_batch) + [*filter(found, ["jit", *workload.peers])]
