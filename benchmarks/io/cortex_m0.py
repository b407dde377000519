"""Flash, stack and instructions of exported C on a Cortex-M0 under QEMU, beside emlearn's.

It needs emlearn, and the Arm tools that `benchmarks.io.boards` names.
"""

import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import click
import emlearn
import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import jointfit
from benchmarks.io import boards
from benchmarks.nested.datasets import load
from jointfit.stages import RBF, Dense

N_ROWS = 100
COMPILE = f"arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb {boards.OPTIONS}"


class Cost(NamedTuple):
    labels: np.ndarray
    data: int
    code: int
    flash: int
    """Data and code with the library routines that they call, soft floats among them."""
    stack: int
    static: int
    instructions: float


def measure(header, call, X):
    """Build `call`, an expression for the label of the floats x, and run it on the rows X."""
    header += f"\nstatic int label(const float *x) {{ return {call}; }}\n"
    included = ["-I", emlearn.includedir]
    run = boards.measure(
        "cortex-m0", {"model.h": header}, "label(row)", np.float32(X), options=included
    )
    with TemporaryDirectory() as folder:
        Path(folder, "model.c").write_text(
            header + "int classify(const float *x) { return label(x); }"
        )
        boards.shell(folder, f"{COMPILE} -c model.c", *included)
        # What a program that only classifies keeps of the object.
        boards.shell(folder, "arm-none-eabi-ld -r --gc-sections -e classify model.o -o kept.o")
        lines = [*map(str.split, boards.shell(folder, "arm-none-eabi-size -A kept.o").splitlines())]
    data, code = (
        sum(int(words[1]) for words in lines if words and words[0].startswith(prefix))
        for prefix in ((".rodata", ".data"), ".text")
    )
    return Cost(run.status, data, code, run.flash, run.stack, run.static, run.instructions.mean())


def contenders(split):
    """Yield titles, exporters, fitted models, C, and the call that classifies x."""
    width = split.X.shape[1]

    def ours(title, model):
        return title, "jointfit", model, jointfit.to_c(model, split.X), "model_predict(x)"

    def chain(*steps):
        model = jointfit.JointClassifier([StandardScaler(), *steps], max_iter=10, random_state=0)
        return model.fit(split.X, split.y)

    title = "8 trees of 128 leaves"
    forest = RandomForestClassifier(8, max_leaf_nodes=128, random_state=0).fit(split.X, split.y)
    yield ours(title, forest)
    code = emlearn.convert(forest, method="inline", dtype="float").save(name="model")
    yield title, "emlearn", forest, code, f"model_predict(x, {width})"

    title, logistic = "net of 32 units", LogisticRegression(max_iter=1000)
    yield ours(title, chain(Dense(32, activation="relu"), logistic))
    scaler = StandardScaler().fit(split.X)
    net = MLPClassifier([32], random_state=0).fit(scaler.transform(split.X), split.y)
    # emlearn has no scaler, so the first layer takes it in.
    net.coefs_[0] = net.coefs_[0] / scaler.scale_[:, None]
    net.intercepts_[0] = net.intercepts_[0] - scaler.mean_ @ net.coefs_[0]
    with TemporaryDirectory() as scratch, chdir(scratch):  # it builds a program where it stands
        code = emlearn.convert(net).save(name="model")
    yield title, "emlearn", net, code, f"model_predict(x, {width})"

    yield ours("`RBF(8)`, 100 centres → logistic", chain(RBF(8, n_centers=100), logistic))
    yield ours("`PCA(6)` → `SVC`", chain(PCA(6), SVC()))


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--data", default="pendigits", show_default=True)
def main(folder, data):
    warnings.simplefilter("ignore")
    np.seterr(all="warn")  # importing emlearn makes them errors
    split = load(folder, data)
    X = split.X_test[:N_ROWS].astype(float)
    click.echo(
        "| model | exporter | test error, % | other labels | data | code | flash | stack "
        "| static RAM | instructions |\n" + "|---" * 10 + "|"
    )
    for title, exporter, model, header, call in contenders(split):
        cost = measure(header, call, X)
        others = np.sum(model.classes_[cost.labels] != model.predict(X))
        sizes = " | ".join(f"{size:,.0f}" for size in cost[1:])
        click.echo(f"| {title} | {exporter} | {split.error(model):.1f} | {others} | {sizes} |")


if __name__ == "__main__":
    main()
