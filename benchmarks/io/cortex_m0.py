"""Flash, stack and instructions of exported C on a Cortex-M0 under QEMU, beside emlearn's.

It needs emlearn, and Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
"""

import subprocess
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
from benchmarks.nested.datasets import load
from jointfit.stages import RBF, Dense

N_ROWS = 100
COMPILE = "arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -ffunction-sections -fdata-sections"
LINK = "-nostartfiles --specs=nano.specs --specs=nosys.specs -Wl,--gc-sections -T board.ld -lm"
# With this icount, an instruction takes 64 ns of the board's time, and SysTick ticks every 62.5.
QEMU = "qemu-system-arm -M microbit -display none -icount shift=6 -semihosting -kernel main.elf"
INSTRUCTIONS_A_TICK = 62.5 / 64

BOARD = """
MEMORY { flash : ORIGIN = 0, LENGTH = 256K  ram : ORIGIN = 0x20000000, LENGTH = 16K }
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > flash
    .ARM.exidx : { *(.ARM.exidx*) . = ALIGN(4); } > flash
    .data : { data_start = .; *(.data*) . = ALIGN(4); data_end = .; } > ram AT > flash
    .bss : { *(.bss*) *(COMMON) . = ALIGN(4); end = .; } > ram
    data_image = LOADADDR(.data);
}
"""
# For each row it prints the label, the ticks, and how far down the painted stack was touched.
MAIN = """
#include <stdint.h>
#include "rows.h"
#define SYSTICK ((volatile uint32_t *)0xE000E010)
#define PAINT 0xA5C3A5C3u
extern uint32_t data_start[], data_end[], data_image[], end[];
int classify(const float *x);

static void host(int service, const void *argument) {
    register int r0 __asm__("r0") = service;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(uint32_t number) {
    char text[10];
    for (int k = 0; k < 8; k++) text[k] = "0123456789abcdef"[number >> (28 - 4 * k) & 15];
    text[8] = ' ', text[9] = 0;
    host(4, text);
}

void start(void) {
    volatile uint32_t *top, *word;
    for (word = data_start; word < data_end; word++) *word = data_image[word - data_start];
    for (; word < end; word++) *word = 0;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    SYSTICK[1] = 0xFFFFFF, SYSTICK[2] = 0, SYSTICK[0] = 5;
    for (unsigned row = 0; row < sizeof rows / sizeof *rows; row++) {
        for (word = end; word < top; word++) *word = PAINT;
        uint32_t before = SYSTICK[2], label = classify(rows[row]), after = SYSTICK[2];
        for (word = end; *word == PAINT;) word++;
        print(label), print((before - after) & 0xFFFFFF), print(4 * (top - word));
    }
    host(0x18, (void *)0x20026);
}

__attribute__((section(".vectors"))) const void *const vectors[] = {(void *)0x20004000, start};
"""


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
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def shell(command, *more):
            options = {"stderr": subprocess.STDOUT, "text": True, "timeout": 600}
            return subprocess.check_output([*command.split(), *more], cwd=folder, **options)

        def sections(name, prefix):
            lines = map(str.split, shell("arm-none-eabi-size -A", name).splitlines())
            return sum(int(words[1]) for words in lines if words and words[0].startswith(prefix))

        def build(header, call):
            code = f"{header}\nint classify(const float *x) {{ return {call}; }}\n"
            (folder / "model.c").write_text(code)
            shell(f"{COMPILE} -c model.c -I", emlearn.includedir)
            shell(f"{COMPILE} main.c model.o {LINK} -o main.elf")
            # What a program that only classifies keeps of the object.
            shell("arm-none-eabi-ld -r --gc-sections -e classify model.o -o kept.o")
            return sections("main.elf", (".text", ".ARM.exidx", ".data"))

        rows = ",\n".join("{" + ", ".join(f"{value}f" for value in row) + "}" for row in 1.0 * X)
        (folder / "rows.h").write_text(f"static const float rows[][{X.shape[1]}] = {{{rows}}};")
        (folder / "board.ld").write_text(BOARD)
        (folder / "main.c").write_text(MAIN)
        empty = build("", "0")
        flash = build(header, call) - empty
        printed = [int(word, 16) for word in shell(QEMU).split()]
        labels, ticks, stack = np.reshape(printed, (len(X), 3)).T
        return Cost(
            labels,
            sections("kept.o", (".rodata", ".data")),
            sections("kept.o", ".text"),
            flash,
            int(stack.max()),
            sections("kept.o", (".bss", ".data")),
            ticks.mean() * INSTRUCTIONS_A_TICK,
        )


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
