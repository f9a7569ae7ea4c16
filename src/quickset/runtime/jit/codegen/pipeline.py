"""Numba's compiler with only the passes that kernels need, which takes half the time.

Kernels have no reference counts, exceptions, generators or array expressions. A helper is always
inlined, so it is left as it was lowered, and optimised once as part of each kernel.
"""

from collections.abc import Callable
from typing import Any

from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("kernel")
        for each in _PASSES:
            passes.add_pass(each)
        passes.finalize()
        return [passes]


class _KernelLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _HelperLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def compiled(function: Callable[..., Any], parameters: tuple[Any, ...], returns: Any = None) -> Any:
    """Numba's `CompileResult`: of a kernel, or of a helper if its result's type is left open."""
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.error_model, flags.nrt, flags.forceinline = "numpy", False, returns is None
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    kind = _HelperLibrary if returns is None else _KernelLibrary
    library = kind(context.codegen(), function.__qualname__)
    library.enable_object_caching()
    return compiler.compile_extra(
        cpu_target.typing_context, context, function, parameters, returns, flags, {},
        library=library, pipeline_class=_Compiler,
    )  # fmt: skip
