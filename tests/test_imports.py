"""Import rules that the contracts in pyproject.toml cannot express."""

import graphlib

import grimp
import pytest

MAX_CORE_MODULES_IN_CONSOLE = 10


@pytest.fixture(scope="module")
def imports_by_module():
    graph = grimp.build_graph("attestory", "attestory_console", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def test_imports_have_no_cycle(imports_by_module):
    assert len([*graphlib.TopologicalSorter(imports_by_module).static_order()]) > 400


def test_console_imports_few_core_modules(imports_by_module):
    core_modules = {
        imported
        for module, imports in imports_by_module.items()
        for imported in imports
        if module.startswith("attestory_console") and not imported.startswith("attestory_console")
    }
    assert 0 < len(core_modules) <= MAX_CORE_MODULES_IN_CONSOLE, core_modules
