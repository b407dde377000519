"""Builds C at -Os for the four chips of a `Budget`, and runs it under QEMU or simavr.

It needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi, qemu-system-arm, gcc-avr, avr-libc,
libsimavr-dev, gcc-riscv64-unknown-elf, picolibc-riscv64-unknown-elf and qemu-system-misc.
"""

import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

HERE = Path(__file__).parent
OPTIONS = "-Os -ffunction-sections -fdata-sections"
QEMU = "-display none -semihosting -kernel main.elf"
SCRIPT = """
MEMORY {{ flash : ORIGIN = {}, LENGTH = 256K  ram : ORIGIN = {}, LENGTH = 16K }}
ENTRY(reset)
SECTIONS {{
    .text : {{ KEEP(*(.vectors)) *(.text*) *(.rodata* .srodata*) }} > flash
    .ARM.exidx : {{ *(.ARM.exidx*) . = ALIGN(4); }} > flash
    .data : {{ data_start = .; *(.data* .sdata*) . = ALIGN(4); data_end = .; }} > ram AT > flash
    .bss : {{ *(.bss* .sbss*) *(COMMON) . = ALIGN(4); end = .; }} > ram
    /DISCARD/ : {{ *(.eh_frame*) }}
    data_image = LOADADDR(.data);
    stack_top = ORIGIN(ram) + LENGTH(ram);
}}
"""


class Board(NamedTuple):
    """`tick` is the instructions for each count of its clock."""

    tools: str
    options: str
    emulator: str
    tick: float = 1.0
    origins: tuple[str, ...] = ()

    @property
    def gcc(self):
        return f"{self.tools}-gcc {self.options} {OPTIONS}"


def _arm(cpu, machine, nanoseconds):
    """With this icount, an instruction takes 64 ns of the board's time."""
    options = f"-mcpu={cpu} -mthumb --specs=nano.specs --specs=nosys.specs"
    emulator = f"qemu-system-arm -M {machine} -icount shift=6 {QEMU}"
    return Board("arm-none-eabi", options, emulator, nanoseconds / 64, ("0", "0x20000000"))


BOARDS = {
    "cortex-m0": _arm("cortex-m0", "microbit", 62.5),
    "cortex-m4": _arm("cortex-m4", "mps2-an386", 40),
    "avr": Board("avr", "-mmcu=atmega328p", "simavr"),
    "rv32ec": Board(
        "riscv64-unknown-elf",
        "-march=rv32ec -mabi=ilp32e --specs=picolibc.specs",
        f"qemu-system-riscv32 -M virt -bios none -icount shift=0 {QEMU}",
        origins=("0x80000000", "0x80100000"),
    ),
}


class Run(NamedTuple):
    """What a call took. `status`, `outputs` and `instructions` have an entry for each row."""

    status: np.ndarray
    outputs: np.ndarray
    """Words of 32 bits, to be viewed in their own type."""
    flash: int
    """Data and code with the library routines that they call."""
    static: int
    stack: int
    instructions: np.ndarray
    frames: dict[str, int]
    """The stack of each function that was compiled."""


def is_installed(chip):
    board = BOARDS[chip]
    has_library = chip != "avr" or Path("/usr/include/simavr/sim_avr.h").exists()
    return has_library and all(map(shutil.which, (f"{board.tools}-gcc", board.emulator.split()[0])))


def shell(folder, command, *more):
    options = {"stderr": subprocess.STDOUT, "stdin": subprocess.DEVNULL, "text": True}
    try:
        return subprocess.check_output(
            [*command.split(), *more], cwd=folder, timeout=120, **options
        )
    except subprocess.CalledProcessError as error:
        raise RuntimeError(f"{command}: {error.output}") from None


@cache
def _simulator():
    """Return a folder that lasts as long as this process, with the program that runs AVR code."""
    scratch = TemporaryDirectory()
    shell(scratch.name, "cc -O2 -o simulator", HERE / "simulator.c", "-lsimavr")
    return scratch


def _build(chip, folder, files, call, options=()):
    """Link `main.elf` around the folder's `main.o`, and return its flash and its static RAM."""
    board, link = BOARDS[chip], "-Wl,--gc-sections -lm -o main.elf"
    if board.origins:
        Path(folder, "board.ld").write_text(SCRIPT.format(*board.origins))
        link += " -nostartfiles -T board.ld"
    function = f"int classify(const void *row, void *outputs) {{ return {call}; }}"
    for name, text in (files := files | {"call.c": f'#include "model.h"\n{function}\n'}).items():
        Path(folder, name).write_text(text)
    sources = " ".join(name for name in files if name.endswith(".c"))
    shell(folder, f"{board.gcc} -fstack-usage main.o {sources} {link}", *options)
    text, data, bss = map(int, shell(folder, f"{board.tools}-size main.elf").split()[6:9])
    return np.array([text + data, -(-(data + bss) // 4) * 4])


@cache
def _harness(chip, row_bytes, n_outputs):
    """Return `main.o`, and the sizes of a program with no model."""
    with TemporaryDirectory() as folder:
        defined = f"-DROW_BYTES={row_bytes} -DN_OUTPUTS={n_outputs} -DMOST_STACK=4096"
        shell(folder, f"{BOARDS[chip].gcc} {defined} -c", HERE / "main.c")
        return Path(folder, "main.o").read_bytes(), _build(chip, folder, {"model.h": ""}, "0")


def measure(chip, files, call, rows, n_outputs=0, options=()):
    """Run `call`, an expression in `row` and `outputs`, on each of the rows.

    `files` are by name, and have "model.h". A row is the bytes of one entry of the array `rows`.
    """
    board, rows = BOARDS[chip], np.ascontiguousarray(rows)
    main, empty = _harness(chip, rows[:1].nbytes, n_outputs)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "main.o").write_bytes(main)
        flash, static = (_build(chip, folder, files, call, options) - empty).clip(0).tolist()
        rows.tofile(folder / "rows")
        shell(folder, f"{_simulator().name}/simulator" if chip == "avr" else board.emulator)
        answers = np.fromfile(folder / "answers", np.int32).reshape(len(rows), -1)
        listed = "".join(path.read_text() for path in folder.glob("*.su"))
    frames = {}
    for name, size in re.findall(r":(\w+)[^:\s]*\t(\d+)", listed):
        frames[name] = max(int(size), frames.get(name, 0))
    status, ticks, stack = answers[:, :3].T
    return Run(
        status, answers[:, 3:], flash, static, int(stack.max()), np.ceil(ticks * board.tick), frames
    )


def run_source(chip, source, X, method=None, *, as_pair=False, edit=str):
    """Run a function of jointfit's C, by default the one that a budget binds, on rows like X.

    Its `outputs` have their own type. `edit` changes the C.
    """
    method, cells = method or source.bound_method, source.program.cells(X)
    n_outputs = source.program.outputs[method.removesuffix("_int")].width
    rows, arguments = source.numbers(cells), ["row"]
    if source.takes_text:
        rows = np.array([text.encode() + b"\0." for text in cells[0]])
    elif method == "predict_int":
        rows = rows.astype(np.int16)
    elif source.dates:
        dates = np.column_stack([cells[at] for at in source.dates])
        rows, arguments = (
            np.hstack([dates.view(np.float32), rows]),
            [f"(const float *)row + {2 * len(source.dates)}", "row"],
        )
    arguments += ["outputs"] * ("*y" in source.signature(method))
    files = {"model.h": edit(source.single_header())}
    if as_pair:
        files = dict(zip(("model.h", "model.c"), map(edit, source.pair("model.h")), strict=True))
    run = measure(chip, files, f"model_{method}({', '.join(arguments)})", rows, n_outputs)
    return run if method == "predict_int" else run._replace(outputs=run.outputs.view(np.float32))
