"""Where one way of working gives way to another. These affect cost, and only that."""

# Which end the linear steps are multiplied from.
FEW_INPUTS = 10  # up to here a gradient goes forward: it costs little more, and keeps no record
VERY_FEW_INPUTS = 4  # and up to here, however large its arrays are
WIDE = 2**19  # entries of a dense tangent from which the other few go backward after all
UNSEEN_INPUTS = 64  # up to here a Jacobian goes forward before its number of outputs is known
FEW_OUTPUTS = 16  # up to here sweeping backwards beats even a sparse pass from the seeds
SEEDS_PER_WINDOW = 2  # that go forward in the time of the run that one more window takes
SWEEP_ENTRIES = 2**20  # of a stack of cotangents: room for BLAS, and no more than stays in cache

# Eager storages.
SMALL = 2500  # entries up to which a dense tangent beats a factored one, whatever its structure
FEW = 64  # directions up to which a scalar keeps its tangent as a tuple of Python numbers
LOCAL = 16  # entries up to which an array in a larger job is dense over just what it depends on
DENSE_BUFFER = 64  # directions up to which a buffer that is written to keeps a dense tangent
TERMS = 24  # terms that a factored tangent gathers before it is collapsed
TERM_OVERHEAD = 3000  # the cost of visiting a term, in array entries
PAIRS = 16  # pairs of terms that a sum compares, for entries at which they pick the same row
SHORT_AXIS = 8  # a sum over this many positions gives a term for each
LONG_SUM = 256  # entries in a sum from which a term for each is never worth having
LONG_ROW = 16  # entries from which a scalar's sparse row is shared instead of copied
WAITING = 2048  # entries of shared rows that may wait to be added up
SCIPY = 2000  # entries from which SciPy's sparse kernels repay their overhead
LOW_RANK = 8  # rows that would be copied this many times over are referred to instead
GROWTH = 4  # a dense tangent that data movement would enlarge by this much becomes factored
FILL = 3  # a sparse matrix with one entry in this many takes no less memory than a dense one
SPARSE_COST = 64  # multiplications inside BLAS that take as long as one sparse entry
TINY_PRODUCT = 64  # entries up to which planning a matrix product costs more than doing it
FEW_TAPS = 4  # a band this narrow costs no more than a call to NumPy for each direction
INFINITE_DEPTH = 16  # infinite slopes that may wait on top of each other to be worked out
MODERATE = 1e15  # a number kept apart from an array stays below this, so as not to overflow first
WAITING_STEPS = 16  # of a Laplacian's rule whose gradients may be put off, and keep memory alive

# The pending storage.
STEEP = 1e6  # a slope this large, beside its neighbours, would magnify what should cancel
SUSPECT = 4e3  # in such a step, the slopes from which a tangent that cancels is taken out first
EXTREME = 1e100  # a product of three slopes this large may leave the range of floats
STEP_BYTES = 300  # what Python takes for one step, with its arrays left out
STEPS_UNCOUNTED = 1024  # scalar steps between two looks at the memory
KEPT_ONCE = 256  # entries from which finding an earlier copy of a constant beats a new one
VIEW_DEPTH = 6  # slices and transposes that pile up before they become a step
SMALL_PART = 8  # a part this many times smaller than its array is handled apart from the rest
FOLLOWED = 2**21  # entries of samples that are kept, in case a later step reads them
GAUGED = 2**13  # entries of the largest tangent by which a solver judges its errors
FEW_GAUGES = 6  # the directions that it may have even so
OUTER_PRODUCTS = 64  # that wait for a matrix's cotangent, to be added in one BLAS call

# Both.
BLOCK = 2**15  # entries of a temporary that stays in the cache
SERIAL_DOT = 10_000  # entries up to which BLAS takes a dot product without waking its threads
KEPT_RANGE = 2**21  # a longer array of position numbers lives only as long as its views
