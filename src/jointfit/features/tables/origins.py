"""Where each output of a table's encoder comes from, so that integer C needs no encoder."""

from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from jointfit.features.tables.readers import Calendar, Categories, Numbers
from jointfit.integer.inputs import DATE_PARTS, GAP_CODE, Origins


def origins_of(encoder: Any, names: list[str] | None = None) -> Origins | None:
    """Return them for a fitted `table_encoder` with no scaling and no text, and else None.

    `names` are the table's columns, if they differ from those that the encoder was fitted to.
    """
    if not isinstance(encoder, ColumnTransformer) or encoder.sparse_output_:
        return None
    own = [*map(str, getattr(encoder, "feature_names_in_", range(encoder.n_features_in_)))]
    names = names if names and hasattr(encoder, "feature_names_in_") else own
    parts = []
    for name, part, keys in encoder.transformers_:
        if (places := encoder.output_indices_[name]).stop > places.start:
            if isinstance(keys, str | slice) or np.asarray(keys).dtype == bool:
                return None
            columns = [names.index(key if isinstance(key, str) else own[key]) for key in keys]
            parts.append(([step for _, step in getattr(part, "steps", [("", part)])], columns))
    dates = sorted({columns[0] for steps, columns in parts if isinstance(steps[0], Calendar)})
    rows: list[tuple[int, int, int]] = []
    categories: dict[int, list[str]] = {}
    for steps, columns in parts:
        if isinstance(steps[0], Calendar):
            start = len(names) + len(DATE_PARTS) * dates.index(columns[0])
            columns = [start + DATE_PARTS.index(one) for one in steps[0].parts]
        match steps:
            case [Numbers() | Calendar()] | [FunctionTransformer(func=None)]:
                rows += [(column, 0, 0) for column in columns]
            case [Calendar(), OneHotEncoder() as one_hot]:
                for column, values in zip(columns, one_hot.categories_, strict=True):
                    codes = np.nan_to_num(values + GAP_CODE + 1, nan=GAP_CODE).astype(int)
                    rows += [(column, code, code) for code in codes]
            case [Categories(), OneHotEncoder() as one_hot] | [OneHotEncoder() as one_hot] if (
                _is_plain(one_hot)
            ):
                for at, column in enumerate(columns):
                    categories[column], spans = _spans(one_hot, at)
                    rows += [(column, *span) for span in spans]
            case _:
                return None
    source, first, last = np.array(rows).T
    return Origins(source, first, last, len(names), dates, categories)


def _is_plain(one_hot: OneHotEncoder) -> bool:
    are_strings = all(isinstance(value, str) for known in one_hot.categories_ for value in known)
    return are_strings and one_hot.handle_unknown == "ignore" and one_hot.drop is None


def _spans(one_hot: OneHotEncoder, at: int) -> tuple[list[str], list[tuple[int, int]]]:
    """Return a column's categories, and the codes of each indicator.

    The rare ones share an indicator, so they come first, next to the code of a gap.
    """
    rare = getattr(one_hot, "infrequent_categories_", {at: None})[at]
    rare = {} if rare is None else dict.fromkeys(rare)
    common = [value for value in one_hot.categories_[at] if value not in rare]
    names = [str(value) for value in (*rare, *common) if value]
    codes = {name: code for code, name in enumerate(["", *names], GAP_CODE)}
    spans = [(codes[value], codes[value]) for value in common]
    if rare:
        spans.append((min(map(codes.__getitem__, rare)), max(map(codes.__getitem__, rare))))
    return names, spans
