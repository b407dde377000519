"""The peer of a nonlinear map: a ReLU net with the same bottleneck, trained by Adam."""

from time import process_time

import numpy as np
import torch
from sklearn.model_selection import train_test_split
from torch import nn

STEP_SIZES = (3e-3, 1e-2, 3e-2, 1e-1)
BATCH = 128


class BottleneckNet:
    """Trains for `seconds` with a cosine decay, and keeps the epoch best on validation rows."""

    def __init__(self, widths, step_size, seconds, seed):
        self.hidden, self.width = widths
        self.step_size, self.seconds, self.seed = step_size, seconds, seed

    def _tensor(self, X):
        return torch.tensor((X - self.mean) / self.scale, dtype=torch.float32)

    def fit(self, X, y):
        torch.manual_seed(self.seed)
        torch.set_flush_denormal(True)
        self.classes, y = np.unique(y, return_inverse=True)
        self.mean = X.mean(axis=0)
        self.scale = (X - self.mean).std()
        X, X_val, y, y_val = train_test_split(
            X, y, test_size=0.1, stratify=y, random_state=self.seed
        )
        X, X_val, y, y_val = self._tensor(X), self._tensor(X_val), *map(torch.tensor, (y, y_val))
        self.net = nn.Sequential(
            nn.Linear(X.shape[1], self.hidden),
            nn.ReLU(),
            nn.Linear(self.hidden, self.width),
            nn.Linear(self.width, len(self.classes)),
        )
        adam = torch.optim.Adam(self.net.parameters(), self.step_size, fused=True)
        self.validation_error, began = np.inf, process_time()
        while (spent := (process_time() - began) / self.seconds) < 1:
            adam.param_groups[0]["lr"] = self.step_size * (1 + np.cos(np.pi * spent)) / 2
            for batch in torch.randperm(len(y)).split(BATCH):
                adam.zero_grad()
                nn.functional.cross_entropy(self.net(X[batch]), y[batch]).backward()
                adam.step()
            with torch.no_grad():
                error = float((self.net(X_val).argmax(1) != y_val).float().mean())
            if error <= self.validation_error:
                self.validation_error = error
                best = {name: value.clone() for name, value in self.net.state_dict().items()}
        self.net.load_state_dict(best)
        return self

    def predict(self, X):
        with torch.no_grad():
            return self.classes[self.net(self._tensor(X)).argmax(1).numpy()]


def tuned_nets(data, widths, seconds, seeds):
    """Choose the step size on the first seed's validation rows; tuning time is not counted."""
    nets = [BottleneckNet(widths, size, seconds, 0).fit(data.X, data.y) for size in STEP_SIZES]
    best = min(nets, key=lambda net: net.validation_error)
    others = [BottleneckNet(widths, best.step_size, seconds, seed) for seed in range(1, seeds)]
    return [best, *(net.fit(data.X, data.y) for net in others)]
