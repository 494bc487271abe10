"""Where one mode or storage gives way to another. These affect cost, and only that.

Tests change them, to reach each way of working at tiny sizes. A number that only tunes one function
stands beside it, and those that govern results are in precision.py.
"""

# Which end the linear steps are multiplied from.
FEW_INPUTS = 10  # up to here a gradient goes forward: it costs little more, and keeps no record
FEW_NESTED_INPUTS = 8  # the same inside another transform, where each direction costs more
VERY_FEW_INPUTS = 4  # and up to here, however large its arrays are
WIDE = 2**19  # entries of a dense tangent from which the other few go backward after all
UNSEEN_INPUTS = 64  # up to here a Jacobian goes forward before its number of outputs is known
FEW_OUTPUTS = 16  # up to here sweeping backwards beats even a sparse pass from the seeds
SEEDS_PER_WINDOW = 2  # that go forward in the time of the run that one more window takes

# Forward mode.
SMALL = 8000  # entries up to which a dense tangent beats a factored one, whatever its structure
FEW = 64  # directions up to which a scalar keeps its tangent as a tuple of Python numbers
LOCAL = 16  # entries up to which an array in a larger job is dense over just what it depends on
DENSE_BUFFER = 64  # directions up to which a buffer that is written to keeps a dense tangent
DENSE_SCATTER = 40_000  # entries up to which a tangent is made dense to be scattered
COMPRESSED = 40_000  # entries up to which a tangent is made dense for a compiled step
GROWTH = 4  # a dense tangent that data movement would enlarge by this much becomes factored
TERMS = 24  # terms that a factored tangent gathers before it is collapsed
TERM_OVERHEAD = 3000  # the cost of visiting a term, in array entries
SHORT_AXIS = 8  # a sum over this many positions gives a term for each
LONG_SUM = 256  # entries in a sum from which a term for each is never worth having
LOW_RANK = 8  # rows that would be copied this many times over are referred to instead
LONG_ROW = 16  # entries from which a scalar's sparse row is shared instead of copied
WAITING = 2048  # entries of shared rows that may wait to be added up
OVERWRITTEN = 2048  # entries that the log of a small buffer may keep after they are overwritten
FILL = 3  # a sparse matrix with one entry in this many takes no less memory than a dense one
FILLED_ROW = 64  # entries from which a sparse row counts against the budget, as a dense one does
SPARSE_COST = 64  # multiplications inside BLAS that take as long as one sparse entry

# Reverse mode.
KEPT_ONCE = 256  # entries from which finding an earlier copy of a constant beats a new one
LARGE_VIEW = 10_000  # entries from which a few are picked from a view without making it a step
FOLLOWED = 2**21  # entries of samples that are kept, in case a later step reads them

# Both.
SCIPY = 2000  # entries from which SciPy's sparse kernels repay their overhead
SMALL_PART = 8  # a part this many times smaller than its array is handled apart from the rest
SERIAL_DOT = 10_000  # entries up to which BLAS takes a dot product without waking its threads
