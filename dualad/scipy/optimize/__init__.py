"""`scipy.optimize` for Duals. The names in `__all__` are right or raise; the rest are SciPy's."""

import scipy.optimize as _scipy

from dualad.scipy._shared import calls as _calls
from dualad.scipy._shared.wrapping import passing_through as _passing_through
from dualad.scipy.optimize import _constraints, _fits, _minima, _roots
from dualad.scipy.optimize._refused import refusing as _refusing

_DOCSTRING = """`scipy.optimize.{name}`, {summary}.

    >>> print(f"{{dualad.grad(lambda a: {name}{example})(8.0):.4f}}")
    {output}
    """


def _solver(
    name: str,
    rule: _calls.Rule,
    example: str,
    output: str = "0.0833",
    summary: str = "differentiated at its solution",
) -> _calls.Function:
    """`example` follows the name, in an expression in `a` whose slope at 8 is `output`."""
    doc = _DOCSTRING.format(name=name, summary=summary, example=example, output=output)
    return _calls.replacing(_scipy, name, doc)(rule)


# Each solver has its rule, and an example for its docstring. Most examples find the cube root of a.
_F, _GENTLE = "lambda x: x**3 - a", "(lambda x: (a - x**3) / 9, [1.9])[0]"
root = _solver("root", _roots.root, f"({_F}, [1.0]).x[0]")
fsolve = _solver("fsolve", _roots.fsolve, f"({_F}, 1.0)[0]")
root_scalar = _solver("root_scalar", _roots.root_scalar, f"({_F}, x0=1.0).root")
newton = _solver("newton", _roots.newton, f"({_F}, 1.0)")
fixed_point = _solver("fixed_point", _roots.fixed_point, "(lambda x: (a / x) ** 0.5, 1.0)")
bisect = _solver("bisect", _roots.in_a_bracket, f"({_F}, 0, 9)")
brenth = _solver("brenth", _roots.in_a_bracket, f"({_F}, 0, 9)")
brentq = _solver("brentq", _roots.in_a_bracket, f"({_F}, 0, 9)")
ridder = _solver("ridder", _roots.in_a_bracket, f"({_F}, 0, 9)")
toms748 = _solver("toms748", _roots.in_a_bracket, f"({_F}, 0, 9)")
anderson = _solver("anderson", _roots.quasi_newton, _GENTLE)
broyden1 = _solver("broyden1", _roots.quasi_newton, _GENTLE)
broyden2 = _solver("broyden2", _roots.quasi_newton, _GENTLE)
diagbroyden = _solver("diagbroyden", _roots.quasi_newton, _GENTLE)
excitingmixing = _solver("excitingmixing", _roots.quasi_newton, _GENTLE)
linearmixing = _solver("linearmixing", _roots.quasi_newton, _GENTLE)
newton_krylov = _solver("newton_krylov", _roots.quasi_newton, _GENTLE)

_G, _H = "lambda x: x**4 / 4 - a * x", "lambda x: x[0] ** 4 / 4 - a * x[0]"
minimize = _solver("minimize", _minima.minimize, f"({_H}, [1.0], bounds=[(0, a)]).x[0]")
differential_evolution = _solver(
    "differential_evolution", _minima.minimize, f"({_H}, [(0, 3)]).x[0]"
)
dual_annealing = _solver("dual_annealing", _minima.minimize, f"({_H}, [(0, 3)], maxiter=9).x[0]")
direct = _solver("direct", _minima.minimize, f"({_H}, [(0, 3)], len_tol=1e-3).x[0]")
minimize_scalar = _solver("minimize_scalar", _minima.minimize_scalar, f"({_G}).x")
brent = _solver("brent", _minima.bracketed, f"({_G})")
golden = _solver("golden", _minima.bracketed, f"({_G})")
fminbound = _solver("fminbound", _minima.bracketed, f"({_G}, 0, a)")
fmin = _solver("fmin", _minima.fmin, f"({_H}, [1.0], disp=False)[0]")
fmin_powell = _solver("fmin_powell", _minima.fmin, f"({_H}, [1.0], disp=False)[0]")
fmin_cg = _solver("fmin_cg", _minima.fmin, f"({_H}, [1.0], disp=False)[0]")
fmin_bfgs = _solver("fmin_bfgs", _minima.fmin, f"({_H}, [1.0], disp=False)[0]")
fmin_ncg = _solver("fmin_ncg", _minima.fmin, f"({_H}, [1.0], {_F}, disp=False)[0]")
LinearConstraint = _constraints.LinearConstraint

least_squares = _solver("least_squares", _fits.least_squares, f"({_F}, [1.0]).x[0]")
lsq_linear = _solver("lsq_linear", _fits.lsq_linear, "([[1], [2]], [a, 15], (0, a)).x[0]", "0.2000")
nnls = _solver("nnls", _fits.nnls, "([[1], [2]], [a, 15])[0][0]", "0.2000")
leastsq = _solver("leastsq", _fits.leastsq, f"({_F}, [1.0])[0][0]")
curve_fit = _solver(
    "curve_fit",
    _fits.curve_fit,
    "(lambda t, k: k * t, [1, 2], [a, 15])[0][0]",
    "0.2000",
    "in `xdata`, `ydata`, `sigma`, the bounds and whatever the model closes over",
)

fmin_l_bfgs_b = _refusing("fmin_l_bfgs_b", f"{_H}, [a]")
fmin_tnc = _refusing("fmin_tnc", f"{_H}, [a]")
fmin_slsqp = _refusing("fmin_slsqp", f"{_H}, [a]")
fmin_cobyla = _refusing("fmin_cobyla", f"{_H}, [a], []")
basinhopping = _refusing("basinhopping", f"{_H}, [0.0]")
brute = _refusing("brute", f"{_H}, [(0, 9)]")
shgo = _refusing("shgo", f"{_H}, [(0, a)]")
linprog = _refusing("linprog", "[a]")
milp = _refusing("milp", "[a]")
bracket = _refusing("bracket", _G)
line_search = _refusing("line_search", "lambda x: x**2, lambda x: 2 * x, a, -1.0")

__all__ = [name for name in dir() if not name.startswith("_")]
__getattr__ = _passing_through(__name__)
