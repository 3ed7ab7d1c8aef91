"""Changes to numba's compiler, for the kernels alone."""

import contextlib
import gc
from typing import Any

from numba import types
from numba.core import codegen, compiler, compiler_machinery, config, ir, registry, typed_passes
from numba.core.untyped_passes import InlineClosureLikes

_register_pass: Any = compiler_machinery.register_pass


def _unsigned(index: Any) -> Any:
    if isinstance(index, types.Tuple | types.UniTuple):
        return types.Tuple([_unsigned(each) for each in index.types])
    return types.uintp if isinstance(index, types.Integer) else index


@_register_pass(mutates_CFG=False, analysis_only=False)
class _IndexFromStart(compiler_machinery.FunctionPass):
    """Only a constant index may count from the end. Testing each one costs up to a third more."""

    _name = "streamnb_index_from_start"

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    def run_pass(self, state: Any) -> bool:
        for node, signature in list(state.calltypes.items()):
            indexes = isinstance(node, ir.SetItem) or getattr(node, "op", "") == "getitem"
            if indexes and signature and isinstance(signature.args[0], types.Array):
                array, index, *value = signature.args
                del state.calltypes[node]
                state.calltypes[node] = signature.replace(args=(array, _unsigned(index), *value))
        return True


class EntryCompiler(compiler.CompilerBase):
    """Compiles a kernel that Python calls, without the passes that no kernel needs."""

    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_IndexFromStart, typed_passes.InlineOverloads)
        unused = typed_passes.NopythonRewrites, InlineClosureLikes
        passes.passes = [each for each in passes.passes if each[0] not in unused]
        passes.finalize()
        return [passes]

    def compile_extra(self, function: Any) -> Any:
        with contextlib.ExitStack() as stack:
            # Kernels cannot run as Python, so NUMBA_DISABLE_JIT is left to the user's own code.
            stack.callback(setattr, config, "DISABLE_JIT", vars(config)["DISABLE_JIT"])
            vars(config)["DISABLE_JIT"] = False
            if gc.isenabled():  # Collecting would take a tenth of the time.
                stack.callback(gc.enable)
                gc.disable()
            return super().compile_extra(function)  # type: ignore[no-untyped-call]


class _Unfinished(codegen.JITCodeLibrary):
    """A library that stays unoptimised LLVM code, to be linked into an entry."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class StepCompiler(EntryCompiler):
    """Leaves optimising and machine code to the entry. numba would redo both at every level."""

    def compile_extra(self, function: Any) -> Any:
        target = self.state.targetctx
        self.state.library = _Unfinished(target.codegen(), function.__qualname__)  # type: ignore[no-untyped-call]
        self.state.flags.no_compile = True
        key = object().__sizeof__  # numba files a function under some builtin of its own.
        result = super().compile_extra(function)._replace(entry_point=key)
        target.insert_user_function(key, result.fndesc, [result.library])
        return result


class Step(registry.CPUDispatcher):
    """A kernel that only kernels call, compiled once for each set of types.

    numba's own dispatcher would compile it once more for each constant that it is given.
    """

    def get_call_template(self, args: Any, kws: Any) -> Any:
        return super().get_call_template(list(map(types.unliteral, args)), kws)
