"""A function with which firmware can check its build of a model, on rows that are made up."""

from textwrap import wrap
from typing import Any

import numpy as np

from jointfit.export.c.data import literal
from jointfit.export.c.integer.expressions import block, loop
from jointfit.export.check import answers_or_refusals
from jointfit.export.made_up import plain_rows

MOST_ROWS, MOST_CELLS = 8, 256
TOLERANCE = 4e-3


def self_test(source: Any) -> str:
    """Return the body of the function for a `Source`."""
    method = next(iter(source.program.outputs))
    program, n_columns = source.program.only(method), len(source.program.columns)
    X = plain_rows(program, int(np.clip(MOST_CELLS // n_columns, 1, MOST_ROWS)))
    wanted, cells = answers_or_refusals(program, X)[method], program.cells(X)
    n_rows, width = wanted.shape
    constants, lines = [_table("wanted", wanted)], []
    if source.takes_text:
        lines.append("const char *x = texts[row];")
    else:
        constants.append(_table("rows", source.numbers(cells)))
        lines += [
            f"float x[{n_columns}];",
            loop("j", n_columns, "x[j] = JOINTFIT_FLOAT32(rows[row][j]);"),
        ]
    arguments = ["x"]
    if source.texts:
        texts = (f'"{cells[at][row]}"' for row in range(n_rows) for at in source.texts)
        constants.append(f"const char *const texts[] = {{{', '.join(texts)}}};")
        arguments += [f"texts + row * {len(source.texts)}"] * (not source.takes_text)
    if source.dates:
        dates = (str(cells[at][row]) for row in range(n_rows) for at in source.dates)
        constants.append(f"const int64_t dates[] = {{{', '.join(dates)}}};")
        arguments.append(f"dates + row * {len(source.dates)}")
    call, failure = f"jf_{method}({', '.join(arguments)}", "return 1 + (int)row;"
    if program.gives_index(method):
        constants[0] = _table("wanted", np.nan_to_num(wanted, nan=-1).astype(int))
        lines.append(f"if ({call}) != (int16_t)JOINTFIT_UINT16(wanted[row][0])) {failure}")
    else:
        slack = literal(TOLERANCE * np.nan_to_num(abs(wanted)).max())
        compared = (
            "const float error = y[j] - JOINTFIT_FLOAT32(wanted[row][j]);",
            f"if (!(error <= {slack} && -error <= {slack})) {failure}",
        )
        lines += [
            f"float y[{width}];",
            "const float first = JOINTFIT_FLOAT32(wanted[row][0]);",
            f"if (({call}, y) < 0) != (first != first)) {failure}",
            "if (first != first) continue;",
            loop("j", width, *compared),
        ]
    return "\n".join(
        [*constants, *_checksum(source.code.data), loop("row", n_rows, *lines), "return 0;"]
    )


def _checksum(data: Any) -> list[str]:
    """Few rows read few of the constants. If all are bytes, any chip gets the same sum."""
    arrays = [array for _, array, _ in data.members]
    if not arrays or any(array.itemsize > 1 for array in arrays):
        return []
    total = int(np.cumsum(np.concatenate(arrays), dtype=np.int64).sum()) % 2**32
    adding = "sum += JOINTFIT_UINT8(((const uint8_t *)&jf_data)[j]);", "sums += sum;"
    return [
        "uint32_t sum = 0, sums = 0;",
        block(f"for (uint32_t j = 0; j < {data.n_bytes}; j++)", *adding),
        f"if (sums != {total}u) return -1;",
    ]


def _table(name: str, values: np.ndarray) -> str:
    kind, written = ("float", literal) if values.dtype.kind == "f" else ("int16_t", str)
    rows = ("{" + "\n ".join(wrap(", ".join(map(written, row)), 88)) + "}," for row in values)
    return (
        block(
            f"static const {kind} {name}[{len(values)}][{values.shape[1]}] JOINTFIT_FLASH =", *rows
        )
        + ";"
    )
