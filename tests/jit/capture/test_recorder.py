"""The constants of a capture are copies, made when each step is recorded."""

import numpy as np
from lowerings import assert_compiles, cases

TABLE = np.arange(30.0).reshape(5, 6)


@cases("""
    q = np.ones(5); u = x * q; q[0] = 7; u, x * q
    x * TABLE[:, 1], x * TABLE[::-1, 2], TABLE.T @ x, x * TABLE.view(np.int64)[:, 0]
    x * np.broadcast_to(2.0, (3, 5)), x * TABLE.astype(">f8")[:, 1], x * range(5)
    1 / (x * 0.0), 1 / (x * -0.0), x + True, i + 1, x + 1, x * np.nan
    q = np.array([0, 2, 3]); u = x[q]; q[0] = 4; u, x[q]
""")
def test_constants(source):
    assert_compiles(source, TABLE=TABLE, points=("usual", "signed"), order=0)
