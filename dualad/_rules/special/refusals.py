"""The ufuncs of scipy.special that have no rule, and why."""

from dualad._rules.special.table import refuse

refuse(
    "it solves for a shape parameter or a count, and there is no closed form for the derivative "
    "of the distribution in that.",
    "chndtridf ncfdtridfd ncfdtridfn nctdtridf",
)
refuse(
    "its density is a series, for which dualad has no rule. scipy.stats computes that density.",
    "ncfdtr ncfdtri ncfdtrinc nctdtr nctdtrinc nctdtrit kolmogorov kolmogi smirnov smirnovi",
)
refuse(
    "SciPy finds it by bisection, too coarsely in the tails to give a slope. Its inverse is "
    "boxcox(p, lmbda) - boxcox1p(-p, lmbda), which dualad.scipy.optimize.brentq can solve.",
    "tklmbda",
)
refuse(
    "there is no closed form for the derivative of Riemann's zeta function. "
    "zeta(s, q) can be differentiated in q.",
    "zetac _riemann_zeta",
)
refuse(
    "it is an eigenvalue, and there is no closed form for its derivative.",
    "mathieu_a mathieu_b obl_cv pro_cv",
)
refuse(
    "dualad has no rule for spheroidal wave functions. Their second output is the slope in x.",
    " ".join(
        f"{shape}_{kind}{given}"
        for shape in ("obl", "pro")
        for kind in ("ang1", "rad1", "rad2")
        for given in ("", "_cv")
    ),
)
refuse("it is deprecated. Use scipy.special.sph_harm_y on values, or lpmv.", "sph_harm")
