from numpy.exceptions import *  # noqa: F403
