"""Writing a file all at once or not at all."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

ENDING_SIGNALS = [one for one in signal.Signals if one.name in ("SIGTERM", "SIGHUP")]


@contextmanager
def cleaning_up() -> Iterator[None]:
    """Let the block's `finally` clauses run before a signal ends the process."""
    received = []

    def unwind(number: int, frame: Any) -> None:
        received.append(number)
        raise SystemExit(128 + number)

    # Only the main thread may set handlers, and those that the program has set stay.
    is_main = threading.current_thread() is threading.main_thread()
    fatal = [one for one in ENDING_SIGNALS if is_main and signal.getsignal(one) is signal.SIG_DFL]
    try:
        for one in fatal:
            signal.signal(one, unwind)
        yield
    finally:
        for one in fatal:
            signal.signal(one, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes take the place of `path` once the block has ended well."""
    target = Path(path)
    if target.exists() and not target.is_file():  # a pipe or a device cannot be replaced
        with target.open("wb") as stream:
            yield stream
        return
    target = target.resolve()  # a link keeps pointing at the file
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path}: there is no folder '{target.parent}'. Create it first.")
    draft = target.with_name(f".jointfit-{secrets.token_hex(8)}.tmp")
    with cleaning_up():
        try:
            with draft.open("xb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
