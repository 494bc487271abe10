"""Where one way of storing a tangent gives way to another. These affect cost, never results."""

SMALL = 2500  # entries up to which a dense tangent beats a factored one, whatever its structure
FEW = 64  # directions up to which a scalar keeps its tangent as a tuple of Python numbers
LOCAL = 16  # entries up to which an array in a larger job is dense over just what it depends on
DENSE_BUFFER = 64  # directions up to which a buffer that is written to keeps a dense tangent
TERMS = 24  # terms that a factored tangent gathers before it is collapsed
TERM_OVERHEAD = 3000  # the cost of visiting a term, in array entries
PAIRS = 16  # pairs of terms that a sum compares, for entries at which they pick the same row
SHORT_AXIS = 8  # a sum over this many positions gives a term for each
LONG_ROW = 16  # entries from which a scalar's sparse row is shared instead of copied
PENDING = 2048  # entries of shared rows that may wait to be added up
SCIPY = 2000  # entries from which SciPy's sparse kernels repay their overhead
RECYCLED = 2**25  # bytes from which the memory of a matrix's copy is kept for the next call
