"""The bounds that keep tangents in range, and rounding out of them. These govern results."""

MODERATE = 1e15  # a number kept apart from an array stays below this, so as not to overflow first
EXTREME = 1e100  # a product of three slopes this large may leave the range of floats
STEEP = 1e6  # a slope this large, beside its neighbours, would magnify what should cancel
MAGNIFYING = 4e3  # in a steep step, the slopes from which a tangent that cancels is taken out first
PAIRS = 16  # pairs of terms that a sum compares, for entries at which they pick the same row
NUDGED_ZERO = 1e-100  # what a sample takes for a slope that is zero only at this point


def most_to_cancel(size: int) -> int:
    """How many entries may be multiplied out to see what cancels in a sum of this size."""
    return 4 * size + 2**16
