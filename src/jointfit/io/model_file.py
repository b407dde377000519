"""Saving and loading models. docs/model-files.md describes the format."""

import json
import os
import sys
import warnings
from collections.abc import Iterable
from functools import cache
from io import BytesIO
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import numpy as np
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils.validation import check_is_fitted

from jointfit.io.atomic import replacing
from jointfit.io.values import Decoder, Encoder, UnknownNameError
from jointfit.version import __version__

FORMAT = 1
MANIFEST, FOREIGN = "model.json", "foreign.skops"
MAX_BYTES = 2**31
# Parsed, a byte of JSON takes up to about this many bytes of memory.
JSON_WEIGHT = 16


class ModelFileError(ValueError):
    """A file cannot be loaded. The message names the file, the cause and the remedy."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file that later releases of jointfit can open.

    The file holds JSON and arrays, and no pickle. An existing file is replaced only once the new
    one is complete.

    Parameters
    ----------
    model : estimator
        One of jointfit's estimators or stages, or a scikit-learn object such as a `Pipeline` that
        holds them.
    path : str or path-like
    """
    check_is_fitted(model)
    encode = Encoder()
    root = encode(model)
    inner, packed, versions = _pack_foreign(encode) if encode.foreign else ([], b"", {})
    manifest = {
        "format": FORMAT,
        "jointfit": __version__,
        "libraries": versions,
        "model": root,
        "inner": inner,
    }
    # Members have a fixed date, so that the file tells nothing of when it was made.
    with replacing(path) as stream, ZipFile(stream, "w") as archive:
        archive.writestr(ZipInfo(MANIFEST), json.dumps(manifest, allow_nan=False), ZIP_DEFLATED)
        if packed:
            archive.writestr(ZipInfo(FOREIGN), packed, ZIP_DEFLATED)
        for index, array in enumerate(encode.arrays):
            with archive.open(ZipInfo(f"arrays/{index}.npy"), "w", force_zip64=True) as member:
                # The order in memory is kept, because the last bits of a product depend on it.
                is_whole = array.flags.forc
                np.save(member, array if is_whole else array.copy("K"), allow_pickle=False)


def _pack_foreign(encode: Encoder) -> tuple[list[Any], bytes, dict[str, str]]:
    """Return the JSON of jointfit's objects within foreign ones, skops's bytes, and versions."""
    from jointfit.io import foreign  # skops imports all of scikit-learn

    shells: list[Any] = []
    parts: list[Any] = []
    inner: list[Any] = []
    for value in encode.foreign:  # the list grows as inner objects are encoded
        shells.append(foreign.hollow(value, parts))
        inner += [encode(part) for part in parts[len(inner) :]]
    try:
        packed = foreign.dumps(shells)
    except Exception as error:
        raise TypeError(
            f"The model holds an object that cannot be stored without pickle ({error}). Replace "
            "lambdas, local functions and generators by importable functions, classes or lists."
        ) from error
    versions = {name: _version(name) for name in sorted(foreign.libraries(shells) | {"skops"})}
    return inner, packed, {name: version for name, version in versions.items() if version}


def load(
    path: str | os.PathLike[str], trusted: Iterable[str | type] = (), *, max_bytes: int = MAX_BYTES
) -> Any:
    """Read a model that `save` or ``jointfit fit`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
    trusted : list of str or type, default=()
        Types and functions from outside jointfit and scikit-learn that the model may hold, such
        as your own transformer. Trusting a name imports its module and lets the file use it. The
        error for a file that needs more names lists them.
    max_bytes : int, default=2**31
        The most that the file may unpack to.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is damaged, too large, from a newer release, or holds untrusted types.
    """
    if isinstance(trusted, bool):
        raise TypeError("trusted must list names or types. Load without it to see which.")
    trusted = [trusted] if isinstance(trusted, str | type) else list(trusted)
    with open(path, "rb") as stream:
        try:
            with ZipFile(stream) as archive:
                return _read(archive, trusted, max_bytes)
        except ModelFileError as error:
            raise ModelFileError(f"{path}: {error}") from error.__cause__
        except Warning:
            raise
        except Exception as error:
            raise ModelFileError(
                f"{path}: this is no jointfit model file, or it is truncated or damaged "
                f"({type(error).__name__}: {error}). Copy it again, or save the model again."
            ) from error


def _read(archive: ZipFile, trusted: list[Any], max_bytes: int) -> Any:
    spent = _check_size(archive, 0, max_bytes)
    manifest = json.loads(archive.read(MANIFEST))
    upgrade = f"Upgrade jointfit to {manifest.get('jointfit')}; this is {__version__}."
    if manifest["format"] > FORMAT:
        raise ModelFileError(f"its format, {manifest['format']}, is newer than {FORMAT}. {upgrade}")
    shells = []
    if FOREIGN in archive.namelist():
        packed = archive.read(FOREIGN)
        _check_size(ZipFile(BytesIO(packed)), spent, max_bytes)
        shells = _unpack_foreign(packed, trusted, manifest)

    @cache
    def array(index: int) -> np.ndarray:
        with archive.open(f"arrays/{index}.npy") as member:
            values = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1):  # reaching the end also verifies the checksum
                raise ValueError("an array is longer than its header says")
            return values

    @cache
    def other(index: int) -> Any:
        from jointfit.io.foreign import fill

        return fill(shells[index], inner)

    decode = Decoder(array, other)
    inner = cache(lambda index: decode(manifest["inner"][index]))
    try:
        model = decode(manifest["model"])
    except UnknownNameError as error:
        raise ModelFileError(f"it holds {error}, from a newer release. {upgrade}") from None
    check_is_fitted(model)
    return model


def _check_size(archive: ZipFile, spent: int, max_bytes: int) -> int:
    """Add what the archive unpacks to. `zipfile` reads no more than a member declares."""
    for member in archive.infolist():
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # the others inflate unbounded
            raise ValueError(f"{member.filename} has an unknown compression")
        spent += member.file_size * (JSON_WEIGHT if member.filename.endswith(".json") else 1)
    if spent > max_bytes:
        raise ModelFileError(
            f"it unpacks to {spent:,} bytes, past the size limit of {max_bytes:,}. If you trust "
            "the file, raise max_bytes (--max-bytes on the command line)."
        )
    return spent


def _unpack_foreign(packed: bytes, trusted: list[Any], manifest: dict[str, Any]) -> list[Any]:
    from jointfit.io import foreign
    from jointfit.io.chosen_trees import with_own_trees

    saved = manifest["libraries"]
    names = [kind if isinstance(kind, str) else foreign.qualified(kind) for kind in trusted]
    try:
        try:
            shells = foreign.loads(packed, names)
        except foreign.UntrustedError:
            raise
        except Exception:
            if not (
                shells := with_own_trees(packed, names, [manifest["model"], manifest["inner"]])
            ):
                raise
    except foreign.UntrustedError as error:
        flags = " ".join(f"--trust {name}" for name in error.args)
        raise ModelFileError(
            f"it holds types that are not trusted. If you trust the file's source, pass "
            f"trusted={[*error.args]} ({flags} on the command line)."
        ) from None
    except Exception as error:
        pins = [
            f"{'scikit-learn' if name == 'sklearn' else name}=={version}"
            for name, version in saved.items()
            if _version(name) != version
        ]
        if not pins and not isinstance(error, ImportError | AttributeError):
            raise
        remedy = f"Install the versions that saved them: {' '.join(pins)}."
        raise ModelFileError(
            f"its steps from other libraries cannot be rebuilt ({error}). "
            + (remedy if pins else "Make the code that defines them importable.")
        ) from error
    now, then = _version("sklearn"), saved.get("sklearn")
    if then and then.split(".")[:2] != now.split(".")[:2]:
        warning = InconsistentVersionWarning(
            estimator_name="steps", current_sklearn_version=now, original_sklearn_version=then
        )
        warnings.warn(warning, stacklevel=4)
    return shells


def _version(module: str) -> str:
    """Return a module's version, if it has been imported and has one."""
    return str(getattr(sys.modules.get(module), "__version__", ""))
