"""Linear systems and factorizations."""

from typing import Any

import numpy as np

from dualad._rules.kinds import composed, primitive


@primitive(np.linalg.solve, inputs=2)
def _solve(a: Any, b: Any) -> Any:
    x = np.linalg.solve(a, b)

    def tangent_of(da: Any, db: Any) -> Any:
        if b.ndim > 1:
            return np.linalg.inv(a) @ (db - (da and da @ x))
        return (np.linalg.inv(a) @ ((db and db[:, None]) - (da and da @ x[..., None])))[..., 0]

    return x, tangent_of


@primitive(np.linalg.inv)
def _inv(a: Any) -> Any:
    y = np.linalg.inv(a)
    return y, lambda da: -(y @ da @ y)


@primitive(np.linalg.det)
def _det(a: Any) -> Any:
    y = np.linalg.det(a)
    return y, lambda da: (da * np.linalg.inv(a).mT).sum((-2, -1)) * y


@primitive(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    y = np.linalg.slogdet(a)

    def tangent_of(da: Any) -> Any:
        d = (da * np.linalg.inv(a).mT).sum((-2, -1))
        return d.imag * (1j * y[0]) if a.dtype.kind == "c" else None, d.real

    return y, tangent_of


def _as_read(da: Any, upper: bool) -> Any:
    tri = np.tri(da.shape[-1], k=-1, dtype=bool)
    off = da.mask(tri.T if upper else tri)
    return off + off.mT.conj() + da.real.mask(np.eye(len(tri), dtype=bool))


@primitive(np.linalg.cholesky)
def _cholesky(a: Any, /, *, upper: bool = False) -> Any:
    y = np.linalg.cholesky(a, upper=upper)

    def tangent_of(da: Any) -> Any:
        low = y.mT.conj() if upper else y
        w, n = np.linalg.inv(low), a.shape[-1]
        d = low @ ((w @ _as_read(da, upper) @ w.mT.conj()) * (np.tri(n) - np.eye(n) / 2))
        return d.mT.conj() if upper else d

    return y, tangent_of


@primitive(np.linalg.eigh)
def _eigh(a: Any, UPLO: str = "L") -> Any:
    w, v = result = np.linalg.eigh(a, UPLO)

    def tangent_of(da: Any) -> Any:
        p = v.mT.conj() @ _as_read(da, UPLO.upper() == "U") @ v
        i = np.arange(a.shape[-1])
        off = i != i[:, None]
        return p[..., i, i].real, v @ (p.mask(off) / (w[..., None, :] - w[..., None] + ~off))

    return result, tangent_of


composed(np.linalg.eigvalsh)(lambda a, UPLO="L": np.linalg.eigh(a, UPLO)[0])


@primitive(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is not None:
        raise NotImplementedError
    y = np.linalg.norm(x, ord, axis, True)
    slope = np.conj(x) / np.where(y == 0, 1, y)
    return np.linalg.norm(x, ord, axis, keepdims), lambda dx: (dx * slope).sum(axis, keepdims)
