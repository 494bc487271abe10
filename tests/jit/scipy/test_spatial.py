"""Euclidean distances, where points coincide too."""

from lowerings import assert_compiles, cases

from dualad.scipy.spatial import distance


@cases("""
    distance.pdist(m), distance.pdist(f.T, "sqeuclidean")
    distance.cdist(m.T, g), distance.cdist(g, g, metric="sqeuclidean")
""")
def test_native(source):
    assert_compiles(source, distance=distance)


@cases("""
    distance.cdist(g, g), distance.pdist(m, "cosine"), distance.pdist(m[:1])
""")
def test_others(source):
    assert_compiles(source, distance=distance, native=False, points=("usual", "signed"))
