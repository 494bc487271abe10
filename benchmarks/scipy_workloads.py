"""The jobs of `scipy_jobs/` as workloads, named MODULE.JOB.

That folder must stay off `sys.path`, where its signal.py would hide the standard library's.
"""

import importlib
from pathlib import Path

from workloads import Workload

SCIPY_WORKLOADS = [
    Workload("grad", build, (), tenfold=10, scipy_name=f"{file.stem}.{name}")
    for file in sorted(Path(__file__).with_name("scipy_jobs").glob("*.py"))
    for name, build in importlib.import_module(f"scipy_jobs.{file.stem}").JOBS.items()
]
