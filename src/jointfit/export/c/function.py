"""Writing one C function: which nodes get an array on the stack, and which flow through a loop.

An operation is written in the form that suits it, and `Function` derives the other two:

- an *element* is an expression for the entry at any index;
- a *stream* is a loop that hands each entry to its consumer, and so needs no array. It visits the
  entries in order, unless the node is sparse: then it may leave out zeros;
- an *array* is filled once.

Asking for a form writes whatever has to be computed beforehand. So ask before opening a loop.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any, TypeAlias

from jointfit.export.c.data import Data
from jointfit.graph import operations as graph
from jointfit.graph.operations import Node

Element: TypeAlias = Callable[[str], str]
# A consumer is given the expressions of an index and of its entry, and writes what it does.
Consumer: TypeAlias = Callable[[str, str], None]
Stream: TypeAlias = Callable[[Consumer], None]

ELEMENTS: dict[str, Callable[["Function", Node], Element]] = {}
STREAMS: dict[str, Callable[["Function", Node], Stream]] = {}
ARRAYS: dict[str, Callable[["Function", Node], str]] = {}


def writes(form: dict[str, Any], *ops: str) -> Callable[[Any], Any]:
    def register(writer: Any) -> Any:
        form.update(dict.fromkeys(ops, writer))
        return writer

    return register


class Unit:
    """What the functions of one model share."""

    def __init__(self, categories: dict[int, list[str]], arguments: dict[int, str]) -> None:
        self.data = Data()
        self.categories = categories
        """By the position of a column."""
        self.arguments = arguments
        """The expression of each column of text or dates, by its position."""
        self.helpers: dict[Any, tuple[str, str]] = {}
        """The name and definition of each function that was written for this model."""
        self.runs: dict[Any, Any] = {}
        """The code of each integer net, by the net."""


class Function:
    """The body of a function that computes `roots`, and the bytes of the arrays on its stack."""

    def __init__(self, unit: Unit, roots: Sequence[Node]) -> None:
        self.unit, self.data = unit, unit.data
        self.lines: list[str] = []
        self.stack = 0
        self.scratch = 0
        """Further bytes that the functions which it calls may take."""
        self.readers: dict[Node, str] = {}
        """By node, an operation that reads it."""
        self._depth = 1
        self._numbers = count()
        self._arrays: dict[Node, str] = {}
        self._uses: Counter[Node] = Counter()
        self._count_uses(roots)

    def _count_uses(self, roots: Sequence[Node]) -> None:
        self._uses.update(roots)
        for node in reversed([*graph.walk(roots)]):
            for source in node.inputs:
                self.readers[source] = node.op
                self._uses[source] += self._uses[node] if _is_recomputed(node) else 1

    def line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    @contextmanager
    def block(self, opening: str = "", closing: str = "") -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self.line(f"}} {closing}".rstrip())

    @contextmanager
    def loop(self, length: int | str, most: int = 0) -> Iterator[str]:
        """Yield the index. `most` bounds a length that is an expression, for the model's cost."""
        if length == 1:
            yield "0"
            return
        index = self.name("i")
        turns = f" /* at most {most} turns */" * bool(most)
        with self.block(f"for (int32_t {index} = 0; {index} < {length}; {index}++){turns}"):
            yield index

    @contextmanager
    def within(self, root: Node, source: str, array: str) -> Iterator[None]:
        """Compute a graph of its own inside a loop. Its `source` operation reads `array`."""
        outside = self._arrays
        self._arrays = {node: array for node in graph.walk([root]) if node.op == source}
        self._count_uses([root])
        yield
        self._arrays = outside

    def name(self, stem: str) -> str:
        return f"{stem}{next(self._numbers)}"

    def variable(self, kind: str, stem: str, value: str) -> str:
        self.line(f"{kind} {(name := self.name(stem))} = {value};")
        return name

    def zeros(self, width: int) -> str:
        self.stack += 4 * width
        self.line(f"float {(name := self.name('v'))}[{width}] = {{0}};")
        return name

    def element(self, node: Node) -> Element:
        is_invariant = node.width == 1 and node.op in graph.ELEMENTWISE
        if node.op in ELEMENTS and node not in self._arrays and not is_invariant:
            read = ELEMENTS[node.op](self, node)
            return read if node.width > 1 else lambda at: read("0")
        array = self.array(node)
        return lambda at: f"{array}[{at if node.width > 1 else 0}]"

    def stream(self, node: Node, *, dense: bool = False) -> Stream:
        """With `dense`, the stream has all the entries of a sparse node too."""
        is_kept = self._uses[node] > 1 and not _is_recomputed(node)
        if node.op in STREAMS and not (node in self._arrays or is_kept or (dense and node.sparse)):
            return STREAMS[node.op](self, node)
        return self.over(node.width, self.element(node))

    def over(self, width: int, read: Element) -> Stream:
        def run(consume: Consumer) -> None:
            with self.loop(width) as at:
                consume(at, read(at))

        return run

    def array(self, node: Node) -> str:
        if node not in self._arrays:
            if node.op in ARRAYS:
                self._arrays[node] = ARRAYS[node.op](self, node)
            else:
                self._arrays[node] = self.filled(node)
        return self._arrays[node]

    def filled(self, node: Node) -> str:
        """Return a new array that holds the node."""
        if node.op in STREAMS:
            stream = STREAMS[node.op](self, node)
        else:
            stream = self.over(node.width, ELEMENTS[node.op](self, node))
        array = self.zeros(node.width)
        stream(lambda at, value: self.line(f"{array}[{at}] = {value};"))
        return array


def _is_recomputed(node: Node) -> bool:
    """Whether each consumer computes the node anew, which costs less than an array would."""
    return node.sparse or (node.op in ELEMENTS and node.width > 1)
