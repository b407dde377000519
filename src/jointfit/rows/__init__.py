"""Row blocks and where they live: in memory, on disk, on a cluster or on a device (internal).

Every solver has one shape: work on a block of rows, then add up something small.
"""

from jointfit.rows.apply import check_finite, map_rows
from jointfit.rows.arrays import (
    Array,
    as_float,
    beside,
    cast,
    in_pieces,
    is_float_matrix,
    namespace,
    slice_rows,
    stack_rows,
    take_rows,
    to_host,
    total,
    working_dtype,
)
from jointfit.rows.block import Block, Column, features_of, targets_of
from jointfit.rows.cache import Cached
from jointfit.rows.footprint import check_memory
from jointfit.rows.places import Place, fetched, place_of, settled, stand_in, zeros_in_place_of
from jointfit.rows.table import Rows, sample_rows
from jointfit.rows.weights import check_weights

__all__ = [
    "Array",
    "Block",
    "Cached",
    "Column",
    "Place",
    "Rows",
    "as_float",
    "beside",
    "cast",
    "check_finite",
    "check_memory",
    "check_weights",
    "features_of",
    "fetched",
    "in_pieces",
    "is_float_matrix",
    "map_rows",
    "namespace",
    "place_of",
    "sample_rows",
    "settled",
    "slice_rows",
    "stack_rows",
    "stand_in",
    "take_rows",
    "targets_of",
    "to_host",
    "total",
    "working_dtype",
    "zeros_in_place_of",
]
