"""Set up the doctests, skip a case study that lacks its data, and run the browser tests last."""

import numpy as np
import pytest
import torch

import drise_lit as dl
from book._ext.needs import get_unavailable_reason, prepare_kernels, read_declarations


@pytest.fixture(autouse=True)
def prepare_doctest(request, doctest_namespace):
    """Run a doctest in a temporary directory, with `dl`, `np` and `torch` imported."""
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch = request.getfixturevalue("monkeypatch")
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
        doctest_namespace.update(dl=dl, np=np, torch=torch)


def pytest_runtest_setup(item):
    if item.path.suffix != ".ipynb":
        return
    prepare_kernels()
    data_names = read_declarations(item.path).get("needs", [])
    if reason := get_unavailable_reason(data_names):
        pytest.skip(reason)


def pytest_collection_modifyitems(items):
    # Playwright keeps an event loop running to the end, and `asyncio.run` fails inside one.
    items.sort(key=lambda item: item.path.parent.name == "browser")
