"""Which function converts which estimator."""

from typing import Any

from jointfit.io.onnx import own, predictors, text, transformers, trees
from jointfit.io.onnx.fallback import through_skl2onnx
from jointfit.io.onnx.graph import Converter, Data, Graph, NoConverterError, Outputs

# By library and class name. A subclass may compute anything, so it matches nothing here.
CONVERTERS: dict[tuple[str, str], Converter] = {
    (library, name): converter
    for library, table in (
        ("jointfit", own.CONVERTERS),
        ("sklearn", transformers.CONVERTERS),
        ("sklearn", text.CONVERTERS),
        ("sklearn", predictors.CONVERTERS),
        ("sklearn", trees.CONVERTERS),
        ("lightgbm", {"LGBMClassifier LGBMRegressor": trees.lightgbm}),
    )
    for names, converter in table.items()
    for name in names.split()
}


def convert(graph: Graph, estimator: Any, data: Data) -> Outputs:
    """Convert by jointfit's own means where it has them, else by skl2onnx."""
    if estimator is None or estimator == "passthrough":
        return {"transform": data}
    kind, reason = type(estimator), "jointfit has no converter for it"
    if converter := CONVERTERS.get((kind.__module__.partition(".")[0], kind.__name__)):
        try:
            return converter(graph, estimator, data)
        except NoConverterError as error:
            reason = str(error)
    try:
        return through_skl2onnx(graph, estimator, data)
    except NoConverterError as error:
        raise ValueError(
            f"The step {kind.__name__} cannot be exported: {reason}, and {error}. Use another "
            "step, or ship the model file."
        ) from error
