"""Row blocks and where they live (internal).

Every solver has one shape: work on a block of rows, then add up something small.
"""

from jointfit.rows.block import Array, Block, Column
from jointfit.rows.memory import Rows
from jointfit.rows.weights import check_weights

__all__ = ["Array", "Block", "Column", "Rows", "check_weights"]
