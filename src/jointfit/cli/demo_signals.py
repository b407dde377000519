"""The demo of raw samples: a simulated motor's vibration, to a label in 4 KiB of flash."""

from pathlib import Path

import click
import numpy as np
from matplotlib.axes import Axes
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier

from jointfit.cli.demo_budget import write_c
from jointfit.estimators import JointClassifier
from jointfit.integer.budget import Budget
from jointfit.plot import filters
from jointfit.recordings.cutting import windows

RATE, LENGTH, N_MOTORS, N_SAMPLES = 4000, 128, 12, 2560
# What each fault's knocks make ring, in Hz, and how many come in one turn of the shaft.
FAULTS = {"none": (0, 1), "outer race": (700, 3.6), "inner race": (950, 5.4), "ball": (1400, 4.7)}


def vibration(fault: str, random: np.random.Generator) -> np.ndarray:
    """Return an accelerometer's int16 samples, with a speed, a tilt and a gain of their own."""
    (ring, knocks), turns = FAULTS[fault], np.arange(N_SAMPLES) * random.uniform(25, 35) / RATE
    hum = sum(np.sin(2 * np.pi * (k * turns + random.random())) / k for k in (1, 2, 3, 11))
    angle, blows = 2 * np.pi * ring / RATE, np.diff(np.floor(knocks * turns), prepend=0)
    ringing = lfilter([bool(ring)], [1, -1.8 * np.cos(angle), 0.81], blows)
    samples = random.uniform(200, 400) * (hum + ringing + random.normal(0, 0.2, N_SAMPLES))
    return (samples + random.normal(0, 1000)).astype(np.int16)


def run(header: Path, ax: Axes) -> None:
    """Fit windows of some motors, test on the others, and write the model as C."""
    random = np.random.default_rng(0)
    runs = [(motor, fault) for motor in range(N_MOTORS) for fault in FAULTS]
    samples = np.concatenate([vibration(fault, random) for _, fault in runs])[:, None]
    motors, labels = (np.repeat(one, N_SAMPLES) for one in zip(*runs, strict=True))
    X, y, groups = windows(samples, labels, length=LENGTH, groups=motors)
    assert y is not None
    is_new = groups >= 2 * N_MOTORS // 3
    click.echo(
        f"Simulated vibration in 4 KiB of flash: {np.sum(~is_new)} windows of raw samples, and "
        f"{np.sum(is_new)} from other motors."
    )
    model = JointClassifier(budget=Budget(flash=4096, ram=512), random_state=0)
    model.fit(X[~is_new], y[~is_new], groups=groups[~is_new])
    forest = RandomForestClassifier(random_state=0).fit(X[~is_new, :, 0], y[~is_new])
    error = 1 - model.score(X[is_new], y[is_new])
    click.echo(f"  jointfit: {error:.1%} wrong, in {model.cost_}.")
    forest_error = 1 - forest.score(X[is_new, :, 0], y[is_new])
    click.echo(f"  A random forest on the samples: {forest_error:.1%} wrong.")
    filters(model, rate=RATE, ax=ax).set_title(
        f"Filters learned from raw vibration: {error:.1%} wrong"
    )
    write_c(model, X[is_new], header, "motor")
