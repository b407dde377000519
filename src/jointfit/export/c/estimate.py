"""A coarse bound on what C in floats takes, from counting its operators, calls and loops."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache

from jointfit.integer.cost import Usage

# The turns of a scanner's loop, one for each byte, and of a helper's loop that states none.
TEXT_BYTES, SEARCH_TURNS = 100, 20
ARITHMETIC = "float_sum", "float_product", "float_division"
# The functions of the maths library, each with the routines that it brings into a program.
NEEDS = dict.fromkeys(("expf", "logf", "tanhf", "powf", "sqrtf"), (*ARITHMETIC, "errno")) | {
    "ldexpf": ("float_sum", "float_product", "errno"),
    "floorf": ("float_sum",),
}
# The helpers whose instructions have prices of their own.
PRICED = re.compile(r"jf_bits|jf_text_\d+_scan")
OPERATOR = re.compile(r"[-+*/%&|^<>=!?\[]+|\b\w+\(")
# Outside indices and statements on integers, these operators are taken to work on floats.
INDEX = re.compile(r"\[[^\[\]]*\]|jf_bits\([^()]*(\([^()]*\)[^()]*)*\)|for \(.*\)")
ON_FLOATS = {
    "float_step": r" [<>=!]=? (?<! = )|\((float|int32_t|int)\)",
    "float_sum": r" [-+]=? ",
    "float_product": r" \*=? ",
    "float_division": r" /=? ",
}
IS_REAL = re.compile(
    r"float|\d\.?\d*f\b|\b(x|y|v\d+)\b|\b(factor|distance|value|score|step|pull|best)\d+|jf_half|\*(top|sum)"
)


def usage_of(body: Iterable[str], helpers: Iterable[str], n_bytes: int, stack: int) -> Usage:
    """Return the usage of a function's body, which may call the `helpers`."""
    bodies = {}
    for helper in helpers:
        text = re.sub(r"/\*(?! at most).*?\*/", "", helper, flags=re.DOTALL)
        if name := re.search(r"(jf_\w+)\([^;]*?\) \{", text):
            bodies[name[1]] = text[name.end() :].splitlines()
    code: Counter[str] = Counter()

    @cache
    def called(name: str) -> Counter[str]:
        code["helper"] += 1
        return work_of(bodies[name], SEARCH_TURNS)

    def work_of(lines: Iterable[str], unknown: int) -> Counter[str]:
        work: Counter[str] = Counter()
        loops: list[tuple[int, float]] = [(-1, 1)]
        for line in filter(str.strip, lines):
            depth = len(line) - len(line.lstrip())
            loops = [loop for loop in loops if loop[0] < depth]
            loops.append((depth, loops[-1][1] * _turns(line, unknown)))
            code.update(own := _operations(line))
            own["packed_read"] = line.count("jf_bits(")
            for name in re.findall(r"\bjf_\w+(?=\()", line):
                inner = called(name) if name in bodies else Counter()
                own = own if PRICED.fullmatch(name) else own + inner
            work.update({part: loops[-1][1] * count for part, count in own.items()})
        return work

    work = work_of(body, 2)
    calls = {name: code.pop(name, 0) for name in (*NEEDS, *ON_FLOATS, "long_division")}
    code["float_call"] = sum(calls.values())
    used = [one for name in filter(calls.get, calls) for one in (name, *NEEDS.get(name, ()))]
    routines = (f"jf_{name}" for name in ("floats", *used))
    return Usage(n_bytes, stack, (*routines, *code.elements()), tuple(work.items()))


def _turns(line: str, unknown: int) -> int:
    if stated := re.search(r"at most (\d+) turns", line) or re.search(
        r"for \(.*= 0; \w+ < (\d+);", line
    ):
        return int(stated[1])
    if "for (;;)" in line:
        return TEXT_BYTES
    return unknown if re.match(r"\s*(for|while|do)\b", line) else 1


def _operations(line: str) -> Counter[str]:
    counts = Counter(operator=len(OPERATOR.findall(line)))
    counts.update(name for name in re.findall(r"\w+(?=\()", line) if name in NEEDS)
    if IS_REAL.search(line):
        real = INDEX.sub("", INDEX.sub("", line))
        counts.update({part: len(re.findall(pattern, real)) for part, pattern in ON_FLOATS.items()})
    else:
        counts["long_division"] = len(re.findall(" [/%] ", line))
    return +counts
