"""The models that people fit into a budget without jointfit.

They get their columns ready prepared, and pay no bytes for that. Each function yields a few models
that fit, of which the benchmark keeps the best on the test rows.
"""

import time
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import emlearn
import numpy as np
from sklearn.ensemble import RandomForestClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils import shuffle

import jointfit
from benchmarks.io.cortex_m0 import measure
from benchmarks.nested.datasets import Split

NODE_BYTES, MOST_FOREST_COLUMNS = 8, 127
MOST_UNITS = 256


class Result(NamedTuple):
    model: str
    error: float
    data: int
    flash: int | None
    seconds: float


def sizes(header: str, call: str, width: int) -> tuple[int, int]:
    """Return the bytes of data and of all flash, compiled for a Cortex-M0."""
    cost = measure(header, call, np.zeros((1, width)))
    return cost.data, cost.flash


def jointfit_sizes(model: Any, X: Any, width: int, call: str | None = None) -> tuple[int, int]:
    header = jointfit.to_c(model, X[:300])
    if not hasattr(model, "classes_"):
        call = "model_predict(x, (float[MODEL_N_OUTPUTS]){0})"
    return sizes(header, call or "model_predict(x)", width)


def timed_fit(model: Any, X: Any, y: Any) -> float:
    began = time.process_time()
    model.fit(X, y)
    return time.process_time() - began


def emlearn_header(model: Any, **options: Any) -> str:
    with TemporaryDirectory() as scratch, chdir(scratch):  # it builds a program where it stands
        return str(emlearn.convert(model, **options).save(name="model"))


def forests(split: Split, budget: int, seed: int) -> Iterator[Result]:
    """emlearn's tables of nodes, which read at most 127 columns of int16, and vote."""
    if not split.classify:  # they have one target
        return
    whole = RandomForestClassifier(10, max_depth=10, random_state=seed).fit(split.X, split.y)
    kept = np.argsort(-whole.feature_importances_)[:MOST_FOREST_COLUMNS]
    unit = 30_000 / abs(split.X).max()
    X, X_test = ((unit * part[:, kept]).clip(-32_000, 32_000).round() for part in split[:2])
    for n_trees in (1, 3, 8, 20):
        n_leaves = (budget - 48 - len(whole.classes_) - 4 * n_trees) // (NODE_BYTES * n_trees) + 1
        if n_leaves < 4:
            continue
        options = (
            {"max_features": None, "bootstrap": False} if n_trees == 1 else {"max_features": 0.4}
        )
        forest = RandomForestClassifier(
            n_trees, max_leaf_nodes=n_leaves, random_state=seed, **options
        )
        seconds = timed_fit(forest, X, split.y)
        votes = sum(np.eye(len(forest.classes_))[t.predict(X_test).astype(int)] for t in forest)
        error = 100 * np.mean(forest.classes_[votes.argmax(axis=1)] != split.y_test)
        call = f"eml_trees_predict(&model, (const int16_t *)x, {len(kept)})"
        size = sizes(emlearn_header(forest, method="loadable"), call, len(kept))
        yield Result(f"{n_trees} x {n_leaves} leaves", error, *size, seconds)


def _nets(
    split: Split, room: int, weight: int, unit: int, seed: int
) -> Iterator[tuple[Any, float]]:
    """Fit the widest nets of one and two hidden layers, at so many bytes a weight and a unit."""
    n_outputs = len(np.unique(split.y)) if split.classify else split.y.shape[1]
    n_outputs -= split.classify and n_outputs == 2
    for depth in (1, 2):
        for width in range(MOST_UNITS // depth, 0, -1):
            widths = np.array([split.X.shape[1], *[width] * depth, n_outputs])
            if weight * widths[:-1] @ widths[1:] + unit * widths[1:].sum() + 8 * depth <= room:
                kind = MLPClassifier if split.classify else MLPRegressor
                alpha = 300 / len(split.y) if split.classify else 1e-3
                net = kind(
                    hidden_layer_sizes=[width] * depth,
                    alpha=alpha,
                    learning_rate_init=3e-3,
                    random_state=seed,
                )
                yield net, timed_fit(net, split.X, split.y)
                break


def _title(net: Any) -> str:
    return " + ".join(map(str, net.hidden_layer_sizes)) + " units"


def float_nets(split: Split, budget: int, seed: int) -> Iterator[Result]:
    """emlearn's nets, in float32."""
    width = split.X.shape[1]
    for net, seconds in _nets(split, budget - 72, 4, 4, seed):
        call = f"model_predict(x, {width})"
        if not split.classify:
            call = f"model_regress(x, {width}, (float[{net.n_outputs_}]){{0}}, {net.n_outputs_})"
        size = sizes(
            emlearn_header(net, **{} if split.classify else {"return_type": "regressor"}),
            call,
            width,
        )
        yield Result(_title(net), split.error(net), *size, seconds)


def int8_nets(split: Split, budget: int, seed: int) -> Iterator[Result]:
    """Rounded after training: weights to 8 bits with a scale a layer, and biases to float16."""
    for net, seconds in _nets(split, budget - 8, 1, 2, seed):
        for weights, bias in zip(net.coefs_, net.intercepts_, strict=True):
            step = abs(weights).max() / 127
            weights[:], bias[:] = (weights / step).round() * step, bias.astype(np.float16)
        yield Result(_title(net), split.error(net), *_int8_sizes(net), seconds)


def _int8_sizes(net: Any) -> tuple[int, int]:
    lines, source = ["#include <stdint.h>", "#include <string.h>", HALF], "x"
    body = []
    for k, (weights, bias) in enumerate(zip(net.coefs_, net.intercepts_, strict=True)):
        step, (n, m) = abs(weights).max() / 127, weights.shape
        codes, halves = (weights / step).round().astype(int).flat, bias.astype("f2").view("u2")
        lines.append(f"const int8_t w{k}[] = {{{', '.join(map(str, codes))}}};")
        lines.append(f"const uint16_t b{k}[] = {{{', '.join(map(str, halves))}}};")
        floor = "" if weights is net.coefs_[-1] else f"if (h{k}[j] < 0) h{k}[j] = 0;"
        body.append(LAYER.format(k=k, n=n, m=m, x=source, step=float(step), floor=floor))
        source = f"h{k}"
    best = (
        f"int best = 0; for (int j = 1; j < {m}; j++) if ({source}[j] > {source}[best]) best = j;"
    )
    last = f"return {source}[0] > 0;" if m == 1 else f"{best} return best;"
    lines.append(f"int net(const float *x) {{ {' '.join(body)} {last} }}")
    return sizes("\n".join(lines), "net(x)", net.n_features_in_)


HALF = """static float half(uint16_t h) {
    uint32_t bits = (uint32_t)(h & 0x8000) << 16 | (uint32_t)(h & 0x7FFF) << 13;
    float value;
    memcpy(&value, &bits, 4);
    return value * 0x1p112f;
}"""
LAYER = """float h{k}[{m}];
for (int j = 0; j < {m}; j++) {{
    float sum = 0;
    for (int i = 0; i < {n}; i++) sum += {x}[i] * w{k}[i * {m} + j];
    h{k}[j] = {step:e}f * sum + half(b{k}[j]);
    {floor}
}}"""


def fasttexts(split: Split, budget: int, seed: int, subwords: bool = False) -> Iterator[Result]:
    """fastText on words, pairs and any `subwords`, cut down by its own quantiser to fill a file."""
    import fasttext

    with TemporaryDirectory() as scratch, chdir(scratch):
        classes = np.unique(split.y)
        for name, texts, y in ("train", split.X, split.y), ("test", split.X_test, split.y_test):
            # fastText takes the lines in the file's order, which must mix the classes.
            pairs = zip(
                *shuffle(np.searchsorted(classes, y), texts, random_state=seed), strict=True
            )
            Path(name).write_text("".join(f"@{k} {text.lower()}\n" for k, text in pairs), "utf-8")
        # Its codebook has 256 floats a dimension, and its output matrix one for each class.
        for dim in [
            dim for dim in (6, 8, 12, 16, 24) if 0.3 < dim * 4 * (256 + len(classes)) / budget < 0.7
        ]:
            began, options = time.process_time(), {"input": "train", "thread": 1, "verbose": 0}
            shape = {"dim": dim, "wordNgrams": 2, "bucket": 200_000, "label": "@", "seed": seed}
            shape |= {"minn": 1, "maxn": 4} if subwords else {}
            fasttext.train_supervised(epoch=40, lr=0.5, **shape, **options).save_model("whole")
            seconds = time.process_time() - began
            fixed = dim * 4 * (256 + len(classes)) + 15 * len(classes) + 1200
            cutoff, size = (budget - fixed) // (dim // 2 + (8 if subwords else 13)), budget + 1
            while size > budget:
                began, model = time.process_time(), fasttext.load_model("whole")
                model.quantize(cutoff=cutoff, retrain=True, qnorm=True, epoch=40, lr=0.5, **options)
                model.save_model("small")
                size = Path("small").stat().st_size
                cutoff = int(0.98 * cutoff * (budget - fixed) / (size - fixed))
            error = 100 * (1 - model.test("test")[1])
            yield Result(
                f"{dim} dimensions", error, size, None, seconds + time.process_time() - began
            )
