"""Data frames of other libraries, as pandas frames with pandas's own types."""

from importlib.util import find_spec
from typing import Any


def as_pandas(X: Any) -> Any:
    """Convert a polars frame, an Arrow table or Arrow-backed columns. All else is returned as is.

    Without pandas and pyarrow, so are those.
    """
    if hasattr(X, "iloc"):
        types = X.dtypes if X.ndim == 2 else ()
        places = [at for at, kind in enumerate(types) if hasattr(kind, "pyarrow_dtype")]
        X = X.copy(deep=False) if places else X
        for at in places:
            cells = X.iloc[:, at].array.__arrow_array__()
            X.isetitem(at, cells.to_pandas(date_as_object=False).array)
        return X
    is_frame = hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")
    if not (is_frame and find_spec("pandas") and find_spec("pyarrow")):
        return X
    import pyarrow

    return pyarrow.table(X).to_pandas(date_as_object=False, ignore_metadata=True)
