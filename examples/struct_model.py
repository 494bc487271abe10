"""Train a model of nested structs with `grad` and `move`.

The signal is two damped oscillations on a slow drift. The model keeps its parameters in its own
classes, and gradient descent with momentum works directly on their tangent vectors.

    python examples/struct_model.py [--plot FILE]
"""

import argparse
import dataclasses
from typing import Annotated

import numpy as np

import dualad


@dualad.differentiable
@dataclasses.dataclass
class Mode:
    """A damped oscillation. Its decay is stored as a logarithm, so that it stays positive."""

    amplitudes: np.ndarray  # Of the cosine and the sine.
    frequency: float
    log_decay: float
    decay: float = dataclasses.field(init=False)

    def __post_init__(self):
        self.decay = np.exp(self.log_decay)

    def __call__(self, t):
        cosine, sine = self.amplitudes
        phase = self.frequency * t
        return np.exp(-self.decay * t) * (cosine * np.cos(phase) + sine * np.sin(phase))


@dualad.differentiable
class Drift:
    offset: float
    rise: float
    duration: Annotated[float, dualad.NoDerivative]

    def __call__(self, t):
        return self.offset + self.rise * t / self.duration


@dualad.differentiable
class Signal:
    modes: list[Mode]
    drift: Drift

    def __call__(self, t):
        return self.drift(t) + sum(mode(t) for mode in self.modes)


def loss(model, t, observed):
    residual = model(t) - observed
    return residual @ residual / len(t)


def train(model, t, observed, steps=300, rate=0.1, momentum=0.9):
    velocity = dualad.zero_tangent(model)
    losses = []
    for _ in range(steps):
        value, gradient = dualad.value_and_grad(loss)(model, t, observed)
        velocity = momentum * velocity - rate * gradient
        model = dualad.move(model, by=velocity)
        losses.append(value)
    return model, losses


def plot(path, t, observed, start, model, losses, noise):
    import matplotlib.pyplot as plt

    figure, (left, right) = plt.subplots(
        1, 2, figsize=(10, 3.8), width_ratios=[2, 1], layout="constrained"
    )
    left.plot(t, observed, ".", color="0.6", markersize=4, label="observed")
    left.plot(t, start(t), "--", color="tab:orange", label="first guess")
    left.plot(t, model(t), color="tab:blue", label="trained")
    left.set(xlabel="time (s)", ylabel="signal", title="Two damped modes on a drift")
    left.legend()
    right.semilogy(losses, color="tab:blue", label="loss")
    right.axhline(noise**2, color="0.4", linestyle=":", label="variance of the noise")
    right.set(xlabel="step", ylabel="mean squared error", title="Training")
    right.legend()
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--plot", metavar="FILE", help="draw the fit and the loss to this file")
    options = parser.parse_args()

    duration, noise = 6.0, 0.05
    truth = Signal(
        [
            Mode(np.array([1.0, 0.5]), 3.0, np.log(0.3)),
            Mode(np.array([0.8, -0.6]), 8.0, np.log(0.5)),
        ],
        Drift(0.2, -0.6, duration),
    )
    t = np.linspace(0, duration, 300)
    observed = truth(t) + np.random.default_rng(0).normal(scale=noise, size=t.shape)

    guesses = [Mode(np.array([0.3, 0.0]), frequency, 0.0) for frequency in (2.5, 7.5)]
    start = Signal(guesses, Drift(0.0, 0.0, duration))
    model, losses = train(start, t, observed)

    print(f"loss {losses[0]:.4f} -> {losses[-1]:.4f} (variance of the noise: {noise**2:.4f})")
    for fitted, true in zip(model.modes, truth.modes):
        print(
            f"frequency {fitted.frequency:.2f} (true {true.frequency:.2f}), "
            f"decay {fitted.decay:.2f} (true {true.decay:.2f})"
        )
    if options.plot:
        plot(options.plot, t, observed, start, model, losses, noise)


if __name__ == "__main__":
    main()
