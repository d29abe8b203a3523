"""A lazy import fails only on first use, so every name of each facade is resolved here."""

from importlib import import_module

import pytest


@pytest.mark.parametrize("facade", ["results", "inputs", "admin", "publish", "integrations"])
def test_facade_names_resolve(facade):
    module = import_module(f"attestory.{facade}")
    for name in dir(module):
        getattr(module, name)
