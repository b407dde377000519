"""Rows that a sample may lack: gaps, markers, unseen categories, odd texts and thresholds."""

from collections.abc import Iterator, Mapping
from typing import Any
from unicodedata import normalize

import numpy as np
from scipy import sparse

from jointfit.export.lowering.categories import is_gap
from jointfit.export.program import Program, is_narrow
from jointfit.export.thresholds import as_decimals, pushed_back
from jointfit.graph.operations import TEXT_READERS, Tree

N_ROWS, MOST_CELLS = 100, 500_000
TEXTS = ["the self test", "not 1 or 2"]
YEAR = 365 * 86_400
UNSEEN = "never seen in training"
SEPARATORS = " ", " ", " ", ", ", "\t", "'", " \u2013 ", "\u00a0", " x ", " the "
# Differences this small are rounding in single precision, once it has added up over a few layers.
NUDGES = 3e-7, 3e-6, 3e-5


def made_up_rows(program: Program) -> Iterator[tuple[str, Any]]:
    """Yield batches of rows like the sample's, each with words for what is special about it."""
    random, sample = np.random.default_rng(0), program.sample
    n_rows = max(min(N_ROWS, MOST_CELLS // len(program.columns)), 1)
    chosen = random.integers(sample.shape[0], size=n_rows)
    X = sample.iloc[chosen].reset_index(drop=True) if hasattr(sample, "iloc") else sample[chosen]
    markers = _markers(program.model)
    kinds = dict(enumerate(column.kind for column in program.columns))
    # A column of plain booleans has no way to hold a gap.
    dtypes = [*X.dtypes] if hasattr(X, "columns") else [X.dtype] * len(kinds)
    kinds = {at: kind for at, kind in kinds.items() if str(dtypes[at]) != "bool"}
    for title, cells, one_at_a_time in (
        ("gaps", {at: [np.nan] for at in kinds}, True),
        ("markers", {at: markers[kind] for at, kind in kinds.items() if markers[kind]}, True),
        ("other categories", _categories(program), True),
        ("other texts", _texts(program, random), False),
        ("other dates", {at: _dates(random) for at in kinds if kinds[at] == "dates"}, False),
        ("values on thresholds", _on_thresholds(program), False),
    ):
        if cells:
            turns = np.resize(random.permutation([*cells]), n_rows)
            changes = {}
            for at in np.unique(turns) if one_at_a_time else cells:
                rows = np.flatnonzero(turns == at) if one_at_a_time else np.arange(n_rows)
                changes[int(at)] = (
                    rows,
                    [cells[at][i] for i in random.integers(len(cells[at]), size=len(rows))],
                )
            yield title, _changed(X, changes)


def plain_rows(program: Program, n_rows: int) -> Any:
    """Return ordinary rows that show no cell of the sample, but for the names of categories."""
    random, sample = np.random.default_rng(0), program.sample
    rows, changes = np.arange(n_rows), {}
    dtypes = [*getattr(sample, "dtypes", [None] * len(program.columns))]
    known = {node.inputs[0]["position"]: [*node["values"]] for node in program.nodes("lookup")}
    known |= {node.inputs[0]["position"]: TEXTS for node in program.nodes(*TEXT_READERS)}
    for at, (column, cells) in enumerate(zip(program.columns, program.cells(sample), strict=True)):
        values: Any
        if _is_code(dtypes[at]):
            values = random.choice(dtypes[at].categories, n_rows)
        elif column.kind == "strings":
            names = [name for name in known.get(at, TEXTS) if name] or [""]
            values = random.choice(np.array(names, object), n_rows)
        elif column.kind == "dates":
            latest = max(int(cells.max()) // YEAR, 0) * YEAR
            values = (latest + random.integers(-YEAR, YEAR, n_rows)).astype("datetime64[s]")
        elif len(cells := cells[np.isfinite(cells)].astype(float)) and np.isin(cells, (0, 1)).all():
            values = random.integers(2, size=n_rows)
        else:
            mean, spread = (cells.mean(), cells.std()) if len(cells) else (0, 0)
            spread = spread or abs(mean) / 4 or 1.0
            step = 1.0 if not (cells % 1).any() else 2 ** np.floor(np.log2(spread) - 3)
            values = np.float32(np.rint(random.normal(mean, spread, n_rows) / step) * step)
        changes[at] = rows, values
    X = (
        sample.iloc[0 * rows].reset_index(drop=True)
        if hasattr(sample, "iloc")
        else sample[0 * rows]
    )
    return _changed(X, changes)


def respelled(program: Program, X: Any) -> Iterator[Any]:
    """Yield the rows with each of Python's spellings of a gap. Exports have only one."""
    cells = program.cells(X)
    strings = [at for at, column in enumerate(program.columns) if column.kind == "strings"]
    gaps = {at: rows for at in strings if len(rows := np.flatnonzero(cells[at] == ""))}
    for gap in ("", None, np.nan) if gaps else ():
        yield _changed(X, {at: (rows, [gap] * len(rows)) for at, rows in gaps.items()})


def nudged(program: Program, X: Any) -> Iterator[Any]:
    """Yield the rows with their numbers and times moved by no more than rounding may."""
    random, cells = np.random.default_rng(0), program.cells(X)
    rows = np.arange(X.shape[0])
    for size in np.repeat(NUDGES, 2):
        moves = size * random.choice([-1, 1], (len(cells), len(rows)))
        # Whole numbers may be categories or markers, which must stay as they are.
        for sign, moves_whole in (1, True), (-1, True), (1, False), (-1, False):
            changes = {}
            for at, (values, column) in enumerate(zip(cells, program.columns, strict=True)):
                if column.kind == "dates":
                    moved = values.astype("datetime64[s]") + int(sign * size * 1e7)
                    changes[at] = rows, moved
                elif column.kind == "numbers" and (moves_whole or (values % 1 > 0).any()):
                    changes[at] = rows, values * (1 + sign * moves[at])
            if changes:
                yield _changed(X, changes)


def retyped(X: Any, *dtypes: type) -> Any:
    """Return the rows with their floats converted to each of `dtypes` in turn."""
    for dtype in dtypes:
        if hasattr(X, "columns"):
            X = X.astype({name: dtype for name, part in X.items() if part.dtype.kind == "f"})
        elif X.dtype.kind == "f":
            X = X.astype(dtype)
    return X


def _changed(X: Any, changes: Mapping[int, tuple[np.ndarray, Any]]) -> Any:
    """Return a copy of X in which some rows of some columns have new values."""
    if not hasattr(X, "columns"):
        array = X.toarray() if sparse.issparse(X) else X
        array = array.astype(array.dtype if array.dtype.kind in "fO" else float, order="C")
        for at, (rows, values) in changes.items():
            array.reshape(len(array), -1)[rows, at] = values
        return sparse.csr_array(array) if sparse.issparse(X) else array
    import pandas as pd

    parts = [part for _, part in X.items()]
    for at, (rows, values) in changes.items():
        dtype = parts[at].dtype
        if dtype.kind == "M":
            cells = np.array(parts[at], "datetime64[s]")
            values = [None if is_gap(value) else value for value in values]
        elif dtype.kind == "b" and not any(map(is_gap, values)):  # it can hold no other value
            cells = parts[at].to_numpy(bool, True, False)
        elif dtype.kind in "iuf":
            is_single = dtype == np.float32 or (is_narrow(dtype) and np.float32 in [*X.dtypes])
            cells = parts[at].to_numpy(np.float32 if is_single else float, True, np.nan)
        else:
            cells = parts[at].to_numpy(object, copy=True)
        cells[rows] = values
        parts[at] = pd.Series(
            cells, X.index, dtype if _is_code(dtype) else cells.dtype, parts[at].name
        )
    return pd.concat(parts, axis=1)


def _is_code(dtype: Any) -> bool:
    """Whether a column has categories that are numbers."""
    return hasattr(dtype, "categories") and dtype.categories.dtype.kind in "biuf"


def _markers(model: Any) -> dict[str, list[Any]]:
    """Return what the model's imputers take as missing, by the kind of column that can hold it."""
    markers: dict[str, list[Any]] = {"numbers": [], "strings": [], "dates": []}
    for name, value in model.get_params().items():
        if name.endswith("missing_values") and not is_gap(value):
            markers["strings" if isinstance(value, str) else "numbers"].append(value)
    return markers


def _categories(program: Program) -> dict[int, list[str]]:
    """The graph knows only spellings, so columns of other objects are left as they are."""
    found = {}
    for node in program.nodes("lookup"):
        at, sample = node.inputs[0]["position"], program.sample
        cells = sample.iloc[:, at] if hasattr(sample, "iloc") else sample
        if all(isinstance(cell, str) or is_gap(cell) for cell in cells):
            found[at] = [*node["values"], UNSEEN]
    return found


def _texts(program: Program, random: np.random.Generator) -> dict[int, list[str]]:
    texts = {}
    for node in program.nodes(*TEXT_READERS):
        is_own, made = node.op == "term_flags", ["", "?"]
        terms = node["trie"].terms() if is_own else node["vocabulary"].terms
        for length in random.integers(1, 60, N_ROWS // 4):
            words = [terms[at] for at in random.integers(len(terms), size=length)]
            words += [word.upper() for word in words[: length // 4] if is_own or word.isascii()]
            words += [normalize("NFD", word) for word in words[: length // 4] if is_own]
            made.append("".join(word + random.choice(SEPARATORS) for word in words))
        texts[node.inputs[0]["position"]] = made
    return texts


def _dates(random: np.random.Generator) -> list[np.datetime64]:
    """From before 1970 to after 2038."""
    return [*random.integers(-(2**30), 2**32, N_ROWS).astype("datetime64[s]")]


def _on_thresholds(program: Program) -> dict[int, list[float]]:
    """Return, for each column that a tree splits, the values on both sides of its thresholds."""
    found: dict[int, list[float]] = {}
    for node in map(pushed_back, program.nodes("leaves")):
        splits, start = Tree(*map(np.concatenate, zip(*node["trees"], strict=True))), 0
        x = node.inputs[0]
        for source in x.inputs if x.op == "concat" else [x]:
            for at in np.unique(splits.column - start) if source.op == "numbers" else ():
                limits = splits.threshold[splits.column == at + start][:N_ROWS].astype(np.float32)
                limits = limits[abs(limits) < 1e30]
                if 0 <= at < source.width and program.columns[at].kind == "numbers" and len(limits):
                    sides = np.concatenate([limits, np.nextafter(limits, np.float32(np.inf))])
                    is_double = program.columns[at].dtype == np.float64
                    found.setdefault(int(at), []).extend(as_decimals(sides) if is_double else sides)
            start += source.width
    return found
