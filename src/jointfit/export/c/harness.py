"""Compiling a model's C, and putting rows to it."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from jointfit.export.c.source import Source
from jointfit.export.check import Answers

# A row comes as its floats, its dates, and each text after its length. Every argument is a block
# of exactly its size, so that a sanitiser sees a read past its end.
MAIN = """
#include <stdio.h>
#include <stdlib.h>
#include "model.h"

static void *next(FILE *rows, size_t size) {{
    void *block = malloc(size ? size : 1);
    if (!block || fread(block, 1, size, rows) != size) exit(2);
    return block;
}}

static void write_answer(FILE *answers, int status, float *y, size_t width) {{
    for (size_t i = 0; status == -1 && i < width; i++) y[i] = NAN;
    if (fwrite(y, sizeof *y, width, answers) != width) exit(2);
    free(y);
}}

int main(void) {{
    FILE *rows = fopen("rows", "rb"), *answers = fopen("answers", "wb");
    if (!rows || !answers) return 2;
    for (long row = 0; row < {n_rows}; row++) {{
        float *y, *numbers = (float *)next(rows, {n_numbers} * sizeof(float));
        int64_t *dates = (int64_t *)next(rows, {n_dates} * sizeof(int64_t));
        const char *texts[{n_texts} + 1];
        int status;
        for (int k = 0; k < {n_texts}; k++) {{
            uint32_t *size = (uint32_t *)next(rows, sizeof(uint32_t));
            texts[k] = (const char *)next(rows, *size);
            free(size);
        }}
{calls}
        for (int k = 0; k < {n_texts}; k++) free((void *)(uintptr_t)texts[k]);
        free(numbers);
        free(dates);
    }}
    return fclose(rows) | fclose(answers);
}}
"""


class CannotRunError(Exception):
    """This machine has no compiler whose programs it can run."""


def compiler() -> list[str]:
    for command in [os.environ["CC"]] if os.environ.get("CC") else ["cc", "gcc", "clang"]:
        if (words := shlex.split(command)) and shutil.which(words[0]):
            return words
    raise CannotRunError("no C compiler was found")


def run(source: Source, batches: list[Any], flags: Sequence[str] = ("-O1",)) -> list[Answers]:
    """Return the C's answers to each batch of rows."""
    command, sizes = compiler(), [X.shape[0] for X in batches]
    widths = [node.width for node in source.program.outputs.values()]
    with TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.h").write_text(source.single_header())
        (folder / "main.c").write_text(_main(source, sum(sizes)))
        (folder / "rows").write_bytes(b"".join(_encoded(source, X) for X in batches))
        try:
            _build_and_run([*command, *flags], folder)
        except (OSError, subprocess.CalledProcessError) as error:
            (folder / "main.c").write_text("#include <math.h>\nint main(void) { return 0; }\n")
            try:
                _build_and_run(command, folder)
            except (OSError, subprocess.CalledProcessError):
                raise CannotRunError(f"{command[0]} builds no program that runs here") from None
            detail = (getattr(error, "stderr", "") or str(error))[:2000]
            raise ValueError(
                f"The C fails to compile or to run. Ship the model file. {detail}"
            ) from error
        table = np.fromfile(folder / "answers", np.float32).reshape(-1, sum(widths)).astype(float)
    return [
        dict(zip(source.program.outputs, np.hsplit(part, np.cumsum(widths)[:-1]), strict=True))
        for part in np.split(table, np.cumsum(sizes)[:-1])
    ]


def _build_and_run(command: list[str], folder: Path) -> None:
    program = str(folder / "main.exe")
    for step in [*command, "-std=c99", "main.c", "-o", program, "-lm"], [program]:
        subprocess.run(
            step, cwd=folder, check=True, capture_output=True, text=True, errors="replace"
        )


def _main(source: Source, n_rows: int) -> str:
    row = ", ".join(source.inputs).replace("x", "texts[0]" if source.takes_text else "numbers", 1)
    calls = []
    for method, node in source.program.outputs.items():
        calls.append(f"y = (float *)malloc({node.width} * sizeof *y);")
        if source.program.gives_index(method):
            calls.append(f"*y = (float)(status = {source.name}_{method}({row}));")
        else:
            calls.append(f"status = {source.name}_{method}({row}, y);")
        calls.append(f"write_answer(answers, status, y, {node.width});")
    return MAIN.format(
        n_rows=n_rows,
        n_numbers=len(source.program.columns),
        n_dates=len(source.dates),
        n_texts=len(source.texts),
        calls="\n".join(f"        {call}" for call in calls),
    )


def _encoded(source: Source, X: Any) -> bytes:
    cells = source.program.cells(X)
    parts = []
    for row, values in enumerate(source.numbers(cells)):
        parts += [values.tobytes(), *(cells[at][row].tobytes() for at in source.dates)]
        for at in source.texts:
            text = cells[at][row].replace("\0", " ").encode(errors="replace") + b"\0"
            parts += [np.uint32(len(text)).tobytes(), text]
    return b"".join(parts)
