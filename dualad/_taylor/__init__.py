"""Truncated Taylor series, from the first-order rules.

A series is a Dual whose direction k holds the coefficient of degree k + 1, so a linear step needs
nothing new. For any other step, y' = rule(x, y) x' gives a coefficient of y from lower ones. The
rule is run once, on series whose coefficients are found on demand (Griewank and Walther,
"Evaluating Derivatives", chapter 13, give the recurrences that this amounts to).
"""

from dualad._taylor.tag import SeriesTag
