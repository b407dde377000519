"""The transformer that turns a table's columns into comparable numbers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import _safe_indexing

from jointfit.features.tables.categories import recurring_categories
from jointfit.features.tables.dates import cycles_shown, read_dates
from jointfit.features.tables.kinds import Kind
from jointfit.features.tables.readers import Calendar, Categories, Numbers, Strings
from jointfit.features.tables.words import Notation, distinct_words, terms_recur
from jointfit.features.terms import Terms

# A column gets indicators for this many values, or for more while those recur and are needed to
# cover most rows. Rarer values share one.
USUAL_CATEGORIES, LEAST_RECURRENCE, RARE_SHARE = 100, 3, 0.1
MOST_TERMS = 50_000
# With more indicator columns than this, features are sparse. If they cannot be, it bounds the
# terms or categories of each column.
MOST_DENSE = 1000


class Feature(NamedTuple):
    """A column of X. `key` selects it, as a position or a label, and `name` is for messages."""

    key: int | str
    name: str
    kind: Kind
    notation: Notation


def table_encoder(
    X: Any,
    features: Sequence[Feature],
    *,
    is_read: bool = False,
    scaling: Sequence[Any] | None = None,
    scale: bool = True,
    dense: bool = False,
    vectorizer: Any = None,
) -> ColumnTransformer:
    """Return an unfitted encoder that suits the rows X.

    Its parts are named "number", "category", "text0", "date0", "cycles0" and so on. It knows no
    category and no word that only one of the rows has, since model files and exports would show it.

    Parameters
    ----------
    is_read : bool
        Whether numbers will always come as floats, and categories and text as strings.
    scaling : sequence of transformers or None
        What numbers and the parts of dates pass through. None: they are standardised, and their
        gaps are filled and flagged.
    scale : bool
        Whether the default standardises numbers too, or only the parts of dates.
    dense : bool
        Whether the output must not be sparse.
    vectorizer : estimator or None
        Encodes each text column. None: TF-IDF of its `Terms`.
    """
    numbers, categories, texts, dates = (
        [feature for feature in features if feature.kind == kind]
        for kind in ("number", "category", "text", "date")
    )

    def cells(feature: Feature) -> Any:
        return _safe_indexing(X, feature.key, axis=1)

    def behind(reader: Any, *steps: Any) -> Any:
        steps = steps if is_read else (reader, *steps)
        return make_pipeline(*steps) if len(steps) > 1 else next(iter(steps), "passthrough")

    def filled(scale: bool) -> Sequence[Any]:
        return _filled(scale) if scaling is None else clone(scaling)

    as_numbers = Numbers(tuple(f.name for f in numbers), tuple(f.notation for f in numbers))
    if vectorizer is None:
        usable = [text for text in texts if terms_recur(cells(text))]
        # If that leaves nothing to learn from, `Terms` is the one to say so.
        texts = usable if usable or len(texts) < len(features) else texts
    strings = [Strings().transform(cells(feature)) for feature in categories]
    known = [*map(recurring_categories, strings)]
    counts = [np.bincount(distinct_words(column)[1]) for column in strings]
    as_known = Categories(tuple(map(tuple, known)))
    most = max([USUAL_CATEGORIES, *map(_categories_needed, counts)])
    most = min(most, MOST_DENSE) if dense else most
    one_hot = OneHotEncoder(categories=known, handle_unknown="ignore", max_categories=most + 1)
    terms = Terms(max_terms=MOST_DENSE if dense else MOST_TERMS), TfidfTransformer()
    words = terms if vectorizer is None else (vectorizer,)
    parts = [
        ("number", behind(as_numbers, *filled(scale)), [feature.key for feature in numbers]),
        ("category", behind(as_known, one_hot), [feature.key for feature in categories]),
        *((f"text{at}", behind(Strings(), *words), text.key) for at, text in enumerate(texts)),
        *(part for at, date in enumerate(dates) for part in _date_parts(X, date, at, filled(True))),
    ]
    is_wide = texts or sum(min(len(column), most) for column in known) > MOST_DENSE
    return ColumnTransformer(parts, sparse_threshold=1.0 if is_wide and not dense else 0.0)


def _categories_needed(counts: np.ndarray) -> int:
    """Count the values that recur and are not among the rarest, which share few rows."""
    sizes = np.sort(counts)
    # Values that are equally common stay or go together.
    least = sizes[np.searchsorted(np.cumsum(sizes), RARE_SHARE * sizes.sum())]
    return int(np.count_nonzero(sizes >= max(least, LEAST_RECURRENCE)))


def _filled(scale: bool) -> list[Any]:
    imputer = SimpleImputer(strategy="median", add_indicator=True, keep_empty_features=True)
    # Scaling comes first, so that the flags of missing cells stay 0 or 1.
    return [StandardScaler(), imputer] if scale else [imputer]


def _date_parts(
    X: Any, date: Feature, at: int, scaling: Sequence[Any]
) -> list[tuple[str, Any, list[int | str]]]:
    """Give each cycle as a number, which a tree can cut, and as indicators for a linear model."""
    date_format = date.notation.date_format
    cycles = cycles_shown(read_dates(_safe_indexing(X, date.key, axis=1), date_format)[0])
    ordered = make_pipeline(Calendar(date.name, ("trend", *cycles), date_format), *scaling)
    one_hot = OneHotEncoder(handle_unknown="ignore")
    flags = make_pipeline(Calendar(date.name, cycles, date_format), one_hot)
    parts = [(f"date{at}", ordered, [date.key]), (f"cycles{at}", flags, [date.key])]
    return parts if cycles else parts[:1]
