from functools import cache
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import pytest

MODELS = SimpleNamespace(**run_path(str(Path(__file__).with_name("models.py"))))
MODELS.fitted = cache(MODELS.fitted)
EXPORTS = SimpleNamespace(**run_path(str(Path(__file__).with_name("exports.py"))))


@pytest.fixture(scope="session")
def models():
    """The names of models.py. Fitted models are shared, so tests must not change them."""
    return MODELS


@pytest.fixture(params=MODELS.RECIPES)
def case(request):
    _, X, y = MODELS.RECIPES[request.param]
    return SimpleNamespace(name=request.param, model=MODELS.fitted(request.param), X=X, y=y)


@pytest.fixture
def exports():
    """The names of exports.py."""
    return EXPORTS


@pytest.fixture(params=EXPORTS.STEPS, ids=repr)
def step(request):
    return request.param


@pytest.fixture(params=["in_c", "in_onnx"])
def answers(request, exports):
    if request.param == "in_c":
        request.getfixturevalue("compiler")
    return getattr(exports, request.param)
