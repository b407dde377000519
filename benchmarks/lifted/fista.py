"""The baseline: a well-tuned FISTA for trace-norm multinomial logistic regression.

It works in the dtype of X with jointfit's own fused softmax. It restarts adaptively,
extrapolates the scores in place of recomputing them, and thresholds singular values through the
small Gram matrix. Its step starts from the covariance's top eigenvalue, doubles until the first
backtrack, and is multiplied by `growth` in each iteration after that.
"""

import time

import numpy as np
from scipy.linalg import eigh

from jointfit.losses import Softmax


def threshold(W, level):
    """Return the factors of the trace norm's proximal map, and its trace norm."""
    if W.shape[0] < W.shape[1]:
        right, left, norm = threshold(W.T, level)
        return left, right, norm
    squares, vectors = eigh(W.T @ W, driver="evd", check_finite=False)
    keep = squares > level**2
    values, vectors = np.sqrt(squares[keep]), vectors[:, keep]
    return W @ (vectors * (1 - level / values)), vectors, float(np.sum(values - level))


def top_eigenvalue(X):
    vector = np.random.default_rng(0).normal(size=X.shape[1]).astype(X.dtype)
    for _ in range(5):
        vector = X.T @ (X @ (vector / np.linalg.norm(vector))) / len(X)
    return float(np.linalg.norm(vector))


def fista(X, y, alpha, fit_intercept, growth):
    """Yield ``(CPU seconds, objective)`` after each iteration, for centred X."""
    start = time.process_time()
    (n, d), k, loss = X.shape, y.max() + 1, Softmax()
    weight = np.full(n, 1 / n, X.dtype)
    top = top_eigenvalue(X)
    step, factor = 2 / top, 2.0
    # The intercept moves as the weight of a constant feature as large as the top component.
    W, b, scores = np.zeros((d, k), X.dtype), np.zeros(k, X.dtype), np.zeros((n, k), X.dtype)
    ahead_W, ahead_b, ahead_scores = W, b, scores.copy()
    momentum, objective = 1.0, np.inf
    while True:
        value, residual = loss.residuals(ahead_scores, y, weight)
        gradient = X.T @ residual
        bias_gradient = residual.sum(axis=0) if fit_intercept else np.zeros_like(b)
        step *= factor
        while True:
            left, right, norm = threshold(ahead_W - step * gradient, step * alpha)
            new_W, new_b = left @ right.T, ahead_b - step * top * bias_gradient
            low_rank = left.shape[1] * (d + k) < d * k
            new_scores = (X @ left) @ right.T if low_rank else X @ new_W
            if fit_intercept:
                new_scores += new_b
            np.copyto(residual, new_scores)
            new_value, _ = loss.residuals(residual, y, weight)
            move, bias_move = new_W - ahead_W, new_b - ahead_b
            linear = np.vdot(gradient, move) + bias_gradient @ bias_move
            square = np.vdot(move, move) + bias_move @ bias_move / top
            if new_value <= value * (1 + 1e-7) + float(linear + square / (2 * step)):
                break
            step, factor = step / 2, growth
        if new_value + alpha * norm > objective:
            momentum = 1.0
        objective = new_value + alpha * norm
        yield time.process_time() - start, objective
        following = (1 + (1 + 4 * momentum**2) ** 0.5) / 2
        beta, momentum = (momentum - 1) / following, following
        ahead_W, ahead_b = new_W + beta * (new_W - W), new_b + beta * (new_b - b)
        ahead_scores = np.subtract(new_scores, scores, out=scores)
        ahead_scores *= beta
        ahead_scores += new_scores
        W, b, scores = new_W, new_b, new_scores
