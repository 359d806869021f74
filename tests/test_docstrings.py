"""Everything that the docs show is documented for `help()`, and every docstring's example runs."""

import doctest
import importlib
import inspect
import shutil

import pytest

import churncast
from churncast import decisions, metrics, promotions
from tests.conftest import ROOT

PACKAGES = "churncast", "churncore", "preprocessor", "serving", "trainer"
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for package in PACKAGES
    for path in sorted((ROOT / package).rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
MODEL_METHODS = "predict", "survival", "risk", "importance", "plot", "save", "to_keras"
DOCUMENTED = [
    *(getattr(churncast, name) for name in ("fit", "load", "run", "decide", "SurvivalEstimator")),
    *(getattr(churncast.Model, name) for name in MODEL_METHODS),
    *(getattr(some, name) for some in (decisions, metrics, promotions) for name in some.__all__),
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_run(name, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted
    assert not failed


@pytest.mark.parametrize("function", DOCUMENTED, ids=lambda function: function.__qualname__)
def test_the_documented_api_has_its_parameters_its_result_and_an_example(function):
    text, signature = inspect.getdoc(function), inspect.signature(function)
    for name in signature.parameters.keys() - {"self"}:
        assert f"{name}:" in text
    assert "Returns:" in text or signature.return_annotation in (None, "None")
    assert ">>>" in text
