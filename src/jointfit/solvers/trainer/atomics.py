"""Counters that threads share inside a kernel, for which Numba has no functions on a CPU."""

from typing import Any

from numba import types
from numba.extending import intrinsic


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


@intrinsic
def load(_: Any, counters: Any, at: Any) -> Any:
    """Return ``counters[at]``. All that was written before its latest change is then visible."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", 8)

    return types.int64(counters, types.intp), write


@intrinsic
def add(_: Any, counters: Any, at: Any, amount: Any) -> Any:
    """Add to ``counters[at]``, and return what it was."""

    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.atomic_rmw("add", address, arguments[2], "acq_rel")

    return types.int64(counters, types.intp, types.int64), write
