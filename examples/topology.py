"""Find the stiffest layout of a beam from half of the material: the MBB problem.

Half of a simply supported beam is cut into square elements, each with a density between 0 and 1.
The model is ordinary finite-element code: filter the densities, assemble the stiffness matrix,
slice out the supports and solve. dualad gives the gradient of the compliance in all the densities
for one more substitution with the same factors, so there is no hand-written sensitivity.

The stiffness is the cube of the density (SIMP), and the update is the optimality criterion. Both
are as in Bendsøe and Sigmund, "Topology Optimization: Theory, Methods, and Applications".
"""

import argparse
import itertools

import numpy as np
from scipy.optimize import brentq

import dualad
from dualad.scipy import sparse
from dualad.scipy.sparse.linalg import spsolve

VOLUME = 0.5  # the part of the rectangle that may be filled
VOID = 1e-9  # the stiffness of an empty element, which keeps the matrix regular
PENALTY = 3
MOVE = 0.2  # the most that a density changes in one step
CORNERS = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def element_stiffness(poisson=0.3):
    """Of a bilinear square in plane stress, by Gauss's rule with two points each way."""
    law = np.array([[1, poisson, 0], [poisson, 1, 0], [0, 0, (1 - poisson) / 2]]) / (1 - poisson**2)
    sx, sy = 2 * CORNERS.T - 1
    stiffness = np.zeros((8, 8))
    for x, y in itertools.product([-(3**-0.5), 3**-0.5], repeat=2):
        strain = np.zeros((3, 8))
        strain[0, 0::2] = strain[2, 1::2] = sx * (1 + sy * y) / 2
        strain[1, 1::2] = strain[2, 0::2] = sy * (1 + sx * x) / 2
        stiffness += strain.T @ law @ strain / 4
    return stiffness


class Beam:
    """The right half: mirrored and loaded at its left edge, and on a roller at its end."""

    def __init__(self, width, height):
        nodes = np.arange((width + 1) * (height + 1)).reshape(width + 1, height + 1)
        x, y = np.indices((width, height)).reshape(2, -1, 1)
        corners = nodes[x + CORNERS[:, 0], y + CORNERS[:, 1]]
        self.unknowns = (2 * corners[:, :, None] + [0, 1]).reshape(-1, 8)  # of each element
        self.element = element_stiffness()
        self.load = np.zeros(2 * nodes.size)
        self.load[2 * nodes[0, -1] + 1] = -1
        fixed = np.append(2 * nodes[0], 2 * nodes[-1, 0] + 1)
        self.free = np.setdiff1d(np.arange(2 * nodes.size), fixed)
        self.filter = cone_filter(width, height, radius=max(0.03 * width, 1.5))

    def displacement(self, density):
        """Of the free unknowns."""
        modulus = VOID + (1 - VOID) * density**PENALTY
        entries = np.outer(modulus, self.element).ravel()
        rows, columns = np.repeat(self.unknowns, 8, axis=1), np.tile(self.unknowns, 8)
        stiffness = sparse.coo_array((entries, (rows.ravel(), columns.ravel()))).tocsc()
        return spsolve(stiffness[self.free][:, self.free], self.load[self.free], "MMD_AT_PLUS_A")

    def compliance(self, design):
        return self.load[self.free] @ self.displacement(self.filter @ design)

    def volume(self, design):
        return np.mean(self.filter @ design)


def cone_filter(width, height, radius):
    """Each density is a mean of the design nearby, which rules out checkerboards."""
    weights = sparse.csr_array((width * height, width * height))
    for i, j in itertools.product(range(-int(radius), int(radius) + 1), repeat=2):
        if np.hypot(i, j) < radius:
            shift = sparse.kron(sparse.eye_array(width, k=i), sparse.eye_array(height, k=j), "csr")
            weights += (radius - np.hypot(i, j)) * shift
    return sparse.diags_array(1 / weights.sum(axis=1)) @ weights


def improved(beam, design, gain):
    """Move material to where it gains most stiffness for its volume, keeping the total."""

    def at_price(log_price):
        wanted = design * np.sqrt(np.maximum(gain, 0) * np.exp(-log_price))
        return np.clip(wanted, np.maximum(design - MOVE, 0), np.minimum(design + MOVE, 1))

    return at_price(brentq(lambda log_price: beam.volume(at_price(log_price)) - VOLUME, -50, 50))


def plot(density, file):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.2), layout="constrained")
    axes = figure.add_subplot()
    whole = np.concatenate([density[::-1], density]).T
    axes.imshow(whole, cmap="gray_r", origin="lower", vmin=0, vmax=1)
    axes.set(title="The stiffest beam for a load in the middle", xticks=[], yticks=[])
    figure.savefig(file, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--height", type=int, default=40, help="elements; the width is three times")
    parser.add_argument("--steps", type=int, default=60, help="updates of the design")
    parser.add_argument("--plot", metavar="FILE", help="draw the beam")
    args = parser.parse_args()

    shape = 3 * args.height, args.height
    beam = Beam(*shape)
    design = np.full(shape, VOLUME).ravel()
    volume_slope = dualad.grad(beam.volume)(design)
    for step in range(args.steps):
        compliance, slope = dualad.value_and_grad(beam.compliance)(design)
        if step % 10 == 0:
            print(f"step {step:3}: compliance {compliance:9.3f}")
        design = improved(beam, design, -slope / volume_slope)
    print(f"volume {beam.volume(design):.3f}, compliance {beam.compliance(design):.3f}")
    if args.plot:
        plot((beam.filter @ design).reshape(shape), args.plot)


if __name__ == "__main__":
    main()
