"""The peers of a sigmoid autoencoder: SGD, conjugate gradients and Adam, in PyTorch."""

from itertools import pairwise

import numpy as np
import torch

# Each peer's step sizes. Conjugate gradients has a line search instead.
STEP_SIZES = {
    "SGD": (0.001, 0.003, 0.01, 0.03, 0.1),
    "CG": (None,),
    "Adam": (1e-3, 3e-3, 1e-2, 3e-2),
}
BATCH = 128


def random_start(widths, seed):
    """Glorot's weights, with the gain that suits sigmoids."""
    random, start = np.random.default_rng(seed), []
    for index, (inputs, outputs) in enumerate(pairwise(widths)):
        gain = 4 if index + 2 < len(widths) else 1
        W = gain * np.sqrt(6 / (inputs + outputs)) * random.uniform(-1, 1, (inputs, outputs))
        start += [W, -W.sum(axis=0) / 2 * (index > 0)]
    return start


def error(parameters, X):
    """Half the squared error of a row, on average."""
    A = X
    for index in range(0, len(parameters), 2):
        A = torch.addmm(parameters[index + 1], A, parameters[index])
        A = A.sigmoid() if index + 2 < len(parameters) else A
    return (A - X).square().sum() / (2 * len(X))


def train(name, start, X, step_size, spent):
    """Yield the parameters after each pass. Step sizes fall to zero as `spent()` rises to one."""
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    parameters = [
        torch.tensor(np.ascontiguousarray(p, np.float32), requires_grad=True) for p in start
    ]
    if name == "CG":
        yield from _conjugate_gradients(parameters, X)
        return
    if name == "Adam":
        optimizer = torch.optim.Adam(parameters, step_size, fused=True)
    else:
        optimizer = torch.optim.SGD(parameters, step_size, momentum=0.9, nesterov=True, fused=True)
    while True:
        for batch in torch.randperm(len(X)).split(BATCH):
            # A brief warm-up keeps a good start from being thrown away.
            share = min(spent() / 0.02, 1) * (1 + np.cos(np.pi * min(spent(), 1))) / 2
            optimizer.param_groups[0]["lr"] = step_size * share
            optimizer.zero_grad()
            error(parameters, X[batch]).backward()
            optimizer.step()
        yield parameters


def _conjugate_gradients(parameters, X):
    """Polak and Ribière's method, with one parabolic fit for its line search."""

    def at(theta):
        torch.nn.utils.vector_to_parameters(theta, parameters)
        return error(parameters, X)

    def slope_at(theta):
        value = at(theta)
        return value.item(), torch.cat([g.ravel() for g in torch.autograd.grad(value, parameters)])

    theta = torch.nn.utils.parameters_to_vector(parameters).detach()
    value, gradient = slope_at(theta)
    direction, length = -gradient, 1e-3
    while True:
        slope = float(gradient @ direction)
        with torch.no_grad():
            bend = at(theta + length * direction).item() - value - length * slope
        length *= min(-length * slope / (2 * bend), 4) if bend > 0 else 4
        trial, new = slope_at(theta + length * direction)
        if trial < value:
            theta, value = theta + length * direction, trial
            direction = (
                max(float(new @ (new - gradient) / (gradient @ gradient)), 0) * direction - new
            )
            gradient = new
        if trial > value or gradient @ direction >= 0:
            direction, length = -gradient, length / 4
        yield parameters
