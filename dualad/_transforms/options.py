"""The options that say how a job may be run, and the memory that the machine has for it."""

import contextlib
import dataclasses
import functools
import operator
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Literal

import numpy as np

if os.name == "posix":
    import resource

Mode = Literal["forward", "reverse"] | None

_DENSE_TANGENT = 2**28
_CONTAINER_LIMITS = "/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"


@dataclasses.dataclass(frozen=True)
class Options:
    mode: Mode = None
    chunk_size: int | None = None
    max_memory: float | None = None
    executor: Executor | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.mode not in (None, "forward", "reverse"):
            raise ValueError(f'mode must be "forward", "reverse" or None, not {self.mode!r}')
        size, memory = self.chunk_size, self.max_memory
        if size is not None:
            if not (hasattr(size, "__index__") and operator.index(size) > 0):
                raise ValueError(f"chunk_size must be a positive int or None, not {size!r}")
            object.__setattr__(self, "chunk_size", int(size))
        if memory is not None:
            if not (isinstance(memory, int | float | np.number) and memory > 0):
                raise ValueError(f"max_memory must be a positive number, not {memory!r}")
            object.__setattr__(self, "max_memory", np.asarray(memory).item())
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise TypeError(
                "executor must be a concurrent.futures.Executor, such as Dask's "
                f"client.get_executor(), not {type(self.executor).__name__}"
            )

    @functools.cached_property
    def dense_budget(self) -> float:
        """Bytes for one dense tangent."""
        return self.max_memory or _DENSE_TANGENT

    @property
    def record_budget(self) -> float:
        """Bytes for the kept linear steps."""
        return self.max_memory or usable_memory() / 4

    @contextlib.contextmanager
    def progress_bar(self, total: int, unit: str) -> Iterator[Callable[[int], object]]:
        """Show a progress bar if one is wanted, and yield the function that moves it on."""
        if not self.progress:
            yield lambda count: None
            return
        from tqdm.auto import tqdm

        with tqdm(total=total, unit=unit) as bar:
            yield bar.update


def usable_memory() -> float:
    """Bytes that the machine, its container and this process's own limit all allow."""
    if os.name != "posix":
        return 2**33
    own = resource.getrlimit(resource.RLIMIT_AS)[0]
    return _machine_memory() if own == resource.RLIM_INFINITY else min(_machine_memory(), own)


@functools.cache
def _machine_memory() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # there is none, or it says "max"
            limits.append(int(Path(path).read_bytes()))
    return min(limits)


def is_huge(nbytes: float) -> bool:
    """Whether a result cannot fit. Where the memory is not known, NumPy's allocation fails."""
    return os.name == "posix" and nbytes > 2**28 and nbytes > usable_memory()


def refuse_if_huge(rows: int, columns: int) -> None:
    if is_huge(8 * rows * columns):
        raise MemoryError(
            f"A dense result of {rows} by {columns} takes {rows * columns / 2**27:.0f} GiB, more "
            "than this machine has. Pass sparse=True, or use jvp, vjp or hvp for products with it."
        )


def refuse_if_full(entries: float) -> None:
    """Refuse a sparse result too large to hold. Each entry has an index, and is copied once."""
    if is_huge(24 * entries):
        raise MemoryError(
            f"Even with sparse=True the result has about {entries:.2g} entries, more than this "
            "machine can hold. Use jvp, vjp or hvp for products with it."
        )
