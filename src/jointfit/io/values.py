"""Python values as JSON, with arrays and other libraries' objects set aside.

JSON's own scalars and lists stand for themselves. Every other value is an object with a "type".
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import MetadataRequest

from jointfit.io.migrations import migrated
from jointfit.io.stored_types import ESTIMATORS, TYPES, stored_name

SPARSE = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}


class UnknownNameError(Exception):
    """The file has a type, field or parameter that this release lacks."""


@dataclass
class Encoder:
    """Turns values into JSON, and collects what the JSON refers to by position."""

    arrays: list[np.ndarray] = field(default_factory=list)
    foreign: list[Any] = field(default_factory=list)
    _positions: dict[Hashable, int] = field(default_factory=dict)

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"type": "float", "value": str(value)}
        if kind is list:
            return [self(item) for item in value]
        if kind is tuple:
            return {"type": "tuple", "items": self([*value])}
        if kind is dict:
            return {"type": "dict", "keys": self([*value]), "items": self([*value.values()])}
        if isinstance(value, np.generic) and value.dtype.kind in "biufU":
            return {"type": "scalar", "dtype": value.dtype.str, "value": self(value.item())}
        if kind in (np.ndarray, np.memmap) and value.dtype == object:
            return {"type": "objects", "shape": [*value.shape], "items": self([*value.flat])}
        if kind in (np.ndarray, np.memmap):
            if (twin := _view(value.T)) != _view(value) and twin in self._positions:
                return {"type": "transposed", "index": self._positions[twin]}
            return {"type": "array", "index": self._set_aside(value, _view(value), self.arrays)}
        if kind in SPARSE.values():
            parts = self([value.data, value.indices, value.indptr])
            return {"type": kind.__name__, "shape": [*map(int, value.shape)], "items": parts}
        if is_index(value):
            return {"type": "index", "items": self(value.tolist())}
        if kind is MetadataRequest:  # which refers back to its estimator
            methods = {
                key: part.requests
                for key, part in vars(value).items()
                if hasattr(part, "add_request")
            }
            owner = value.owner if isinstance(value.owner, str) else type(value.owner).__name__
            return {"type": "request", "owner": owner, "items": self(methods)}
        if name := stored_name(kind):
            return self._own(name, value)
        return {"type": "foreign", "index": self._set_aside(value, id(value), self.foreign)}

    def _own(self, name: str, value: Any) -> dict[str, Any]:
        node: dict[str, Any] = {"type": name}
        if type(value) is not TYPES[name].resolve():
            others = [key for key in vars(value) if key not in TYPES[name].fields.values()]
            node["subclass"] = self(type(value))
            node["attributes"] = {key: self(vars(value)[key]) for key in others}
        elif name in ESTIMATORS:
            parameters = value.get_params(deep=False)
            node["parameters"] = {key: self(item) for key, item in parameters.items()}
        node["fields"] = {
            key: self(getattr(value, attribute))
            for key, attribute in TYPES[name].fields.items()
            if name not in ESTIMATORS or attribute in vars(value)
        }
        return node

    def _set_aside(self, value: Any, key: Hashable, others: list[Any]) -> int:
        if key not in self._positions:
            self._positions[key] = len(others)
            others.append(value)
        return self._positions[key]


def is_index(value: Any) -> bool:
    """Whether it is a pandas index, which often names columns, and which skops cannot store."""
    return type(value).__module__.startswith("pandas") and type(value).__name__.endswith("Index")


def _view(array: np.ndarray) -> Hashable:
    """Tell arrays apart by the memory that they show, so that none is stored twice."""
    return array.ctypes.data, array.shape, array.strides, array.dtype


@dataclass
class Decoder:
    """The inverse of `Encoder`, given ways to fetch what was set aside."""

    array: Callable[[int], np.ndarray]
    foreign: Callable[[int], Any]

    def __call__(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self(item) for item in node]
        if not isinstance(node, dict):
            return node
        match name := node["type"]:
            case "float":
                return float(node["value"])
            case "tuple":
                return tuple(self(node["items"]))
            case "dict":
                return dict(zip(self(node["keys"]), self(node["items"]), strict=True))
            case "scalar":
                return np.dtype(node["dtype"]).type(self(node["value"]))
            case "objects":
                return np.fromiter(self(node["items"]), object).reshape(node["shape"])
            case "array":
                return self.array(node["index"])
            case "transposed":
                return self.array(node["index"]).T
            case "index":
                return import_module("pandas").Index(self(node["items"]))
            case "request":
                request = MetadataRequest(owner=node["owner"])
                for method, aliases in self(node["items"]).items():
                    for parameter, alias in aliases.items():
                        getattr(request, method).add_request(param=parameter, alias=alias)
                return request
            case "foreign":
                return self.foreign(node["index"])
        if name in SPARSE:
            matrix = SPARSE[name](tuple(self(node["items"])), tuple(node["shape"]))
            matrix.check_format()  # SciPy's products follow the indices unchecked
            return matrix
        return self._own(name, node)

    def _own(self, name: str, node: dict[str, Any]) -> Any:
        if name not in TYPES:
            raise UnknownNameError(f"the type {name!r}")
        kind, attributes = TYPES[name].resolve(), TYPES[name].fields
        parameters, fields = node.get("parameters", {}), node["fields"]
        unknown = fields.keys() - attributes | parameters.keys() - signature(kind).parameters
        if unknown:
            raise UnknownNameError(f"{min(unknown)!r} in a {name}")
        state = {attributes[key]: self(item) for key, item in fields.items()}
        if name not in ESTIMATORS:
            return kind(**state)
        if "subclass" in node:
            if not issubclass(subclass := self(node["subclass"]), kind):
                raise TypeError(f"{subclass.__name__} is no {name}")
            estimator = object.__new__(subclass)
            state |= {key: self(item) for key, item in node["attributes"].items()}
            vars(estimator).update(defaults(kind))
        else:
            estimator = kind(**{key: self(item) for key, item in parameters.items()})
        vars(estimator).update(state)
        return migrated(estimator)


def defaults(kind: type) -> dict[str, Any]:
    """Return the defaults of a class's parameters, for those that an older file lacks."""
    parameters = signature(kind).parameters.values()
    return {one.name: one.default for one in parameters if one.default is not one.empty}
