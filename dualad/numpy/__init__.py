"""NumPy whose arrays can hold derivatives. Change one import: `import dualad.numpy as np`.

It has all of NumPy's names. Inside a transform, constructors and converters such as `zeros` and
`asarray` take Duals, and give arrays that Duals can be written into. Draws from the location and
scale families of `random`, such as `normal`, move with their parameters.

Outside a transform, every function returns exactly what NumPy returns, except that a random
`Generator` is of a subclass. This module is also the Array API namespace of a Dual.

>>> import dualad, dualad.numpy as np
>>> def f(x):
...     out = np.zeros(2)
...     out[0] = np.linalg.norm([x[0], x[1]])
...     return out
>>> dualad.jacobian(f)(np.array([3.0, 4.0]))
array([[0.6, 0.8],
       [0. , 0. ]])
"""

from dualad.numpy._mirrors import install

install(__name__)
del install
