"""The C of an integer net: its reader, a function for each layer, and the calls that join them."""

from importlib.resources import files
from textwrap import wrap
from typing import Any

from jointfit.export.c.data import Data
from jointfit.export.c.integer.expressions import block, loop
from jointfit.export.c.integer.inputs import Inputs
from jointfit.export.c.integer.layers import WRITERS, Site, type_of
from jointfit.export.c.integer.signals import Signals
from jointfit.export.c.integer.text import TEXT_WRITERS, text_inputs
from jointfit.export.c.integer.unknown import UNKNOWN_WRITERS, guard_functions
from jointfit.integer.functions import TANH_TABLE
from jointfit.integer.inputs import Origins, Reader
from jointfit.integer.layers import Rescale
from jointfit.integer.model import IntegerNet
from jointfit.integer.signals import SignalReader
from jointfit.integer.text import TextReader
from jointfit.integer.trees import Trees


def integer_runtime() -> str:
    table = "\n        ".join(wrap(", ".join(map(str, TANH_TABLE)), 88))
    return files(__package__).joinpath("runtime.h").read_text().replace("TANH_TABLE", table)


class NetCode:
    """The `helpers` of a net, and the `names` of its layers. Their constants join `data`."""

    stream: Signals | None = None

    def __init__(self, net: IntegerNet, origins: Origins, data: Data) -> None:
        self.net, self.origins, self.data = net, origins, data
        firsts = [first for branch in net.branches for first in branch[:1]]
        reads_all = all(first.n_buffered for first in firsts if isinstance(first, Trees))
        unclips = net.guard is not None and isinstance(net.reader, Reader)
        if isinstance(net.reader, TextReader):
            self.helpers = text_inputs(net.reader, data)
        elif isinstance(net.reader, SignalReader):
            self.stream = Signals(net.reader, data)
            self.helpers = self.stream.definitions()
        else:
            inputs = Inputs(net.reader, origins, data, reads_all, unclips)
            self.helpers = inputs.definitions(net.takes_integers)
        self.names: dict[Any, str] = {}
        for branch in net.branches:
            source = "int32_t"
            for layer in branch:
                stem, write = (WRITERS | TEXT_WRITERS | UNKNOWN_WRITERS)[type(layer)]
                name = self.names[layer] = f"{stem}_{len(self.names) + 1}"
                self.helpers.append(write(layer, Site(data, name, layer is branch[0], source)))
                source = source if isinstance(layer, Rescale) else type_of(layer)
        if net.guard is not None:
            site = Site(data, "nearness", True)
            self.helpers += guard_functions(net.guard, site, net.width, unclips)
        self.helpers.append(self._scores())

    def calls(self, layers: Any, out: str = "", source: str = "read, row") -> tuple[list[str], str]:
        """Return the lines that run layers, and the array that they leave: `out`, if given."""
        arrays, calls = [], []
        fills = [layer for layer in layers if not isinstance(layer, Rescale)]
        for layer in layers:
            name = self.names[layer]
            if isinstance(layer, Rescale):
                calls.append(f"jf_{name}({source});")
                continue
            target = out if out and layer is fills[-1] else f"{name}_out"
            arrays += [f"{type_of(layer)} {target}[{layer.width}];"] * (target != out)
            calls.append(f"jf_{name}({source}, {target});")
            source = target
        return [*arrays, *calls], source

    def coordinates(self) -> tuple[list[str], str]:
        """Return the lines that go as far as `transform` on a `row`, and entry j of the result."""
        layers = self.net.branches[0][: self.net.coordinates.n_layers]
        lines, array = self.calls(layers, source="jf_read, &row")
        return lines, f"{array}[j]" if layers else "jf_read(&row, j)"

    def _scores(self) -> str:
        first, *others = self.net.branches
        lines = self.calls(first, "scores")[0] or [
            loop("j", self.net.width, "scores[j] = read(row, j);")
        ]
        for branch in others:
            calls, array = self.calls(branch)
            lines += [*calls, loop("j", self.net.width, f"scores[j] += {array}[j];")]
        opening = "JOINTFIT_INLINE void jf_scores(jf_reader *read, jf_row *row, int32_t *scores)"
        return f"/* All the layers. */\n{block(opening, *lines)}"
