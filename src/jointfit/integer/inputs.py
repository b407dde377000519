"""The first layer of an integer model, which turns a row's columns into fixed-point numbers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jointfit.integer import functions
from jointfit.integer.cost import READER, Usage
from jointfit.integer.functions import LOG_ONE
from jointfit.integer.packing import Packed

# The days of a date's trend have this many bits after the point.
TREND_BITS = 14
# Of a date, in the order that C holds them.
DATE_PARTS = "trend", "month", "weekday", "hour"
# What stands for a gap among the codes of categories. Category k has the code `GAP_CODE + 1 + k`.
GAP_CODE = 1
# With any of these parts, a public function saves more registers.
BUSY_PARTS = {"argmax", "blend", "date", "output", "outputs", "scan"}
# The exponents at which one shift of an int16 gives its value.
SHORT_EXPONENTS = range(-17, 15)
# Those at which an infinity saturates, and a subnormal float is less than one.
PLAIN_EXPONENTS = range(-96, 126)


class Origins(NamedTuple):
    """How C finds each output of a table's encoder.

    Attributes
    ----------
    source : ndarray
        A column of the table or, from `n_columns` on, one of the `DATE_PARTS` of the `dates`.
    first, last : ndarray
        An indicator is 1 for the codes between these. Both are 0 for a number.
    categories : dict
        The names of a column's categories in the order of their codes, by its position.
    """

    source: np.ndarray
    first: np.ndarray
    last: np.ndarray
    n_columns: int
    dates: list[int]
    categories: dict[int, list[str]]

    @classmethod
    def of_matrix(cls, n_columns: int) -> "Origins":
        none = np.zeros(n_columns, np.int64)
        return cls(np.arange(n_columns), none, none, n_columns, [], {})

    @property
    def is_trend(self) -> np.ndarray:
        return (self.source >= self.n_columns) & (
            (self.source - self.n_columns) % len(DATE_PARTS) == 0
        )

    @property
    def is_number(self) -> np.ndarray:
        """For each column of the table, whether it is read as a number."""
        return np.isin(np.arange(self.n_columns), self.source[self.first == 0])


@dataclass(frozen=True, eq=False)
class Reader:
    """Input k is ``clip(ceil(x[column] * 2**exponent) - offset, low, high)``, or 0 for a gap.

    The inputs are in four runs. The first are logarithms: the ceiling v becomes ``log2(1 + v)``
    in the units of `functions.log2`, times ``2**log_exponent``. The next run has plain numbers.
    Then come flags, which share their constants. The last are `one` for a gap, and else 0.

    Attributes
    ----------
    ends : tuple of int
        Where the first three runs end.
    is_trend : ndarray of bool
        Which inputs count days. C works them out from seconds, and is given the others as floats.
    fills_gaps : bool
        If not, a row with a gap is refused.
    checks_all : bool
        Whether C looks for gaps and infinities in the columns that it has no other use for.
    takes_integers : bool
        Whether C also has a function for rows of int16.
    may_be_plain : bool
        Whether C may take the short way if it `is_plain`, which hides from a guard what saturates.
    """

    column: np.ndarray
    exponent: np.ndarray
    log_exponent: np.ndarray
    offset: np.ndarray
    low: np.ndarray
    high: np.ndarray
    is_trend: np.ndarray
    ends: tuple[int, int, int]
    one: int
    fills_gaps: bool
    checks_all: bool
    takes_integers: bool
    may_be_plain: bool = False

    @property
    def width(self) -> int:
        return len(self.column)

    @property
    def bound(self) -> np.ndarray:
        """The largest size of each input."""
        return np.maximum(-self.low, self.high).astype(float)

    def forward(self, ops: Any, X: Any) -> Any:
        (n_logged, _, n_values), x = self.ends, ops.take(X, self.column)
        is_gap = ops.apply("is_nan", x)
        x = exact = ops.apply("where", is_gap, 0, x)
        x = ops.apply("to_single", x)
        if self.is_trend.any():
            days = functions.scaled(ops, exact, TREND_BITS) / 2**TREND_BITS
            x = ops.apply("where", self.is_trend, days, x)
        x = functions.scaled(ops, x, self.exponent)
        if n_logged:
            logs = ops.apply("max", ops.take(x, np.arange(n_logged)), 0) + LOG_ONE
            logs = functions.scaled(
                ops, functions.log2(ops, logs) - 10 * LOG_ONE, self.log_exponent
            )
            rest = [ops.take(x, np.arange(n_logged, self.width))] * (n_logged < self.width)
            x = ops.concat([logs, *rest])
        x = functions.clipped(ops, x - self.offset, self.low, self.high)
        is_value = np.arange(self.width) < n_values
        return ops.apply("where", is_gap, self.one * ~is_value, x * is_value)

    def vectors(self, origins: Origins) -> dict[str, Packed]:
        """Return what C holds for the inputs. The flags' constants are in its code."""
        n_scaled, first = self.ends[1], origins.first[self.column]
        arrays = {"column": origins.source[self.column]}
        if first.any():
            arrays |= {"first_code": first, "further_codes": origins.last[self.column] - first}
        if n_scaled:
            names = "exponent", "offset", "low", "high"
            arrays |= {name: getattr(self, name)[:n_scaled] for name in names}
        if self.ends[0]:
            arrays["log_exponent"] = self.log_exponent
        return {name: Packed.of(values) for name, values in arrays.items()}

    @property
    def has_short_exponents(self) -> bool:
        exponents = self.exponent[: self.ends[2]]
        return bool(np.isin(exponents, SHORT_EXPONENTS).all())

    def is_plain(self, origins: Origins) -> bool:
        """Whether all inputs are floats times one power of two, which saturate at another."""
        does_more = self.ends != (0, self.width, self.width) or self.fills_gaps or self.offset.any()
        if does_more or not self.may_be_plain:
            return False
        exponent, most = self.exponent[0], int(self.high[0])
        is_shared = (self.exponent == exponent) & (self.high == most) & (self.low == -most)
        are_numbers = not (origins.dates or origins.first[self.column].any())
        return bool(
            is_shared.all()
            and are_numbers
            and most.bit_count() == 1
            and exponent in PLAIN_EXPONENTS
        )

    def scans(self, origins: Origins, reads_all: bool) -> bool:
        """Whether C needs a pass of its own over the row. `reads_all` is about the inputs."""
        unread = np.setdiff1d(np.flatnonzero(origins.is_number), origins.source[self.column])
        return self.checks_all and bool(len(unread) or not reads_all)

    def usage(self, origins: Origins, as_integers: bool) -> "ReaderUsage":
        (n_logged, n_scaled, n_values), vectors = self.ends, self.vectors(origins)
        each = sum((one.usage(1) for one in vectors.values()), Usage())
        parts = ["scaled_input"] * bool(n_scaled) + ["flag_input"] * (n_values > n_scaled)
        parts += ["logged_input", "jf_log2"] * bool(n_logged)
        parts += ["indicator_input"] * ("first_code" in vectors)
        if as_integers:
            parts += [
                "integer_input",
                *["jf_scale"] * bool(n_logged or not self.has_short_exponents),
            ]
        elif self.is_plain(origins):
            parts = ["plain_input"]
        else:
            parts += ["float_input", "jf_scale", *["filled_input"] * self.fills_gaps]
            parts += ["gap_input"] * (self.width > n_values) + ["date_input"] * bool(origins.dates)
        each += Usage.of(*["input_vectors"] * bool(each.data))
        each += Usage.of(*parts, **dict.fromkeys(parts, 1))
        frame = "integer_input" if as_integers else "float_input"
        is_long = {"input_vectors", "logged_input", "indicator_input", "date_input"} & {*each.code}
        each = each.in_function("long_" * bool(is_long) + frame)
        once = Usage.of("entry", entry=1)
        for _ in origins.dates:
            once += Usage(arrays=16) + Usage.of("date", "jf_calendar", "jf_divide", date=1)
        scan = Usage()
        if self.checks_all:
            scan = Packed.of(origins.is_number).usage(origins.n_columns)
            scan = (
                Usage(scan.data) if as_integers else scan + Usage.of("scan", scan=origins.n_columns)
            )
        return ReaderUsage(
            once.in_function(), each, scan.in_function(), self.scans(origins, True), as_integers
        )


class ReaderUsage(NamedTuple):
    """What a `Reader` takes for a row, for each input that is read, and for a pass of its own."""

    once: Usage
    each: Usage
    scan: Usage
    always_scans: bool
    as_integers: bool

    @property
    def n_bytes(self) -> int:
        return self.each.data + self.scan.data

    def before(self, layers: Usage) -> Usage:
        """Return the usage of the whole model that has these layers."""
        scans = self.always_scans or "lazy_trees" in layers.code
        whole = self.once + (self.scan if scans else Usage()) + layers
        entry = "short_entry" if BUSY_PARTS.isdisjoint(whole.code) else "entry"
        calls = [(entry, *chain) for chain in whole.calls if READER not in chain]
        calls += [
            (entry, chain[0], *own)
            for chain in whole.calls
            if READER in chain
            for own in self.each.calls
        ]
        return (whole + self.each.times(layers.reads))._replace(calls=tuple(calls))
