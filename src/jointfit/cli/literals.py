"""Estimators written as in Python, built from a list of known names. Nothing is evaluated."""

import ast
from difflib import get_close_matches
from functools import cache
from typing import Any

from sklearn import model_selection
from sklearn.utils.discovery import all_estimators

import jointfit
from jointfit import gauges, losses, stages


def parse(text: str, option: str) -> list[Any]:
    """Build the comma-separated estimators of `text`, which was given as `option`."""
    try:
        tree = ast.parse(f"({text.strip()}\n)", mode="eval").body
        nodes = tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree]
        built = [_build(node) for node in nodes]
    except (SyntaxError, RecursionError):
        raise ValueError(
            f'{option}: {text!r} cannot be read. Write it like "RBF(2), LogisticRegression()".'
        ) from None
    except (TypeError, ValueError) as error:
        raise ValueError(f"{option}: {error}") from None
    estimators = [item[-1] if isinstance(item, tuple) and item else item for item in built]
    if not built or not all(hasattr(item, "fit") for item in estimators):
        raise ValueError(f'{option}: {text!r} is no list of estimators, such as "PCA(2), SVC()".')
    return built


def _build(node: ast.expr) -> Any:
    match node:
        case ast.Name(name):
            return _find(name)()
        case ast.Call(ast.Name(name), arguments, keywords) if all(k.arg for k in keywords):
            kind = _find(name)
            return kind(*map(_build, arguments), **{str(k.arg): _build(k.value) for k in keywords})
        case ast.List(items):
            return [*map(_build, items)]
        case ast.Tuple(items):
            return tuple(map(_build, items))
        case ast.Dict(keys, items) if all(keys):
            return dict(zip(map(_build, filter(None, keys)), map(_build, items), strict=True))
    try:
        return ast.literal_eval(node)
    except ValueError:
        raise ValueError(
            f"{ast.unparse(node)} is not allowed. Use estimators' names, numbers, quoted strings, "
            "lists, True, False and None."
        ) from None


def _find(name: str) -> type:
    homes = jointfit, stages, losses, gauges
    own = {key: home for home in homes for key in home.__all__ if key[0].isupper()}
    if name in own:
        return getattr(own[name], name)
    if name in _scikit_learn():
        return _scikit_learn()[name]
    names = {key.lower(): key for key in [*_scikit_learn(), *own]}
    near = get_close_matches(name.lower(), names, 1, 0.7)
    raise ValueError(
        f"{name} is no estimator, stage or loss of jointfit or scikit-learn. "
        + (f"Did you mean {names[near[0]]}?" if near else "If it is a string, put it in quotes.")
    )


@cache
def _scikit_learn() -> dict[str, type]:
    splitters = {k: v for k, v in vars(model_selection).items() if hasattr(v, "get_n_splits")}
    return dict(all_estimators()) | splitters
