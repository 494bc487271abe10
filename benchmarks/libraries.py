"""Each library's way to take a workload's derivative, as a function of no arguments."""

import importlib.util

import numpy

import dualad


def with_dualad(workload, *size):
    f, x = workload.build(numpy, *size)
    transform = getattr(dualad, workload.task.removeprefix("sparse_"))
    g = transform(f, sparse=True) if workload.task.startswith("sparse") else transform(f)
    return lambda: g(x)


def with_autograd(workload, *size):
    import autograd
    import autograd.numpy

    f, x = workload.build(autograd.numpy, *size)
    if is_tall(workload, *size):
        seeds = numpy.eye(x.size)
        return lambda: numpy.stack([autograd.make_jvp(f)(x)(v)[1] for v in seeds], -1)
    g = getattr(autograd, workload.task)(f)
    return lambda: g(x)


def with_torch(workload, *size):
    import torch

    f, x = workload.build(torch, *size)
    name = workload.task
    if name == "jacobian":
        name = "jacfwd" if is_tall(workload, *size) else "jacrev"
    g = getattr(torch.func, name)(f)
    return lambda: g(torch.asarray(x)).numpy()


def with_jax(workload, *size):
    import jax

    jax.config.update("jax_enable_x64", True)
    f, x = workload.build(jax.numpy, *size)
    x = jax.numpy.asarray(x)
    compiled = []

    def job():
        if not compiled:  # the first call pays for finding the pattern and for compiling
            if workload.task.startswith("sparse"):
                import asdex

                g = getattr(asdex, workload.task.removeprefix("sparse_"))(f, x)
            else:
                g = getattr(jax, workload.task.replace("jacobian", "jacfwd"))(f)
            compiled.append(jax.jit(g))
        return jax.block_until_ready(compiled[0](x))

    return job


def is_tall(workload, *size):
    """Whether forward mode is the better choice for a library that has both."""
    f, x = workload.build(numpy, *size)
    return numpy.size(f(x)) > x.size


LIBRARIES = {"dualad": with_dualad, "autograd": with_autograd, "torch": with_torch, "jax": with_jax}


def installed(workload):
    """The libraries that are here and can run this workload."""

    def found(name):
        needs = [name, "asdex"] if name == "jax" and "sparse" in workload.task else [name]
        return all(map(importlib.util.find_spec, needs))

    return ["dualad", *filter(found, workload.peers)]
