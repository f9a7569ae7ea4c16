"""import-linter checks the order of the packages; this checks what is inside them."""

from graphlib import TopologicalSorter

import grimp

from quickset.runtime.jit.identity import TOP_LAYERS


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and for type checking count. Compiling is the one exception."""
    graph = grimp.build_graph("quickset", cache_dir=None)
    modules = {name for name in graph.modules if ".jit.codegen" not in name}
    imports = {name: graph.find_modules_directly_imported_by(name) & modules for name in modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(modules)


def test_the_layers_that_the_kernel_cache_ignores_have_no_kernels():
    graph = grimp.build_graph("quickset", cache_dir=None)
    users = graph.find_modules_that_directly_import("quickset.runtime.jit.kernels")
    assert not {name.split(".")[1] for name in users} & set(TOP_LAYERS)
