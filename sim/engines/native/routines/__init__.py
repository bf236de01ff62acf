"""Out-of-line code for accesses with no useful shape.

Each routine is defined once in a module, which keeps kernels quick to compile. All take the
memory's base and size, the enabled lanes as bits, the stage, and what to report if a lane is out
of bounds.
"""

from __future__ import annotations

from collections.abc import Callable

from ir.types import Type
from sim.engines.llvm.text import Module
from sim.engines.native.routines.stage import DATA
from sim.engines.native.vectors import Code

_PARAMETERS = "ptr %base, i64 %size, i32 %lanes, ptr noalias %stage, ptr %note, i64 %who"


class Routines:
    def __init__(self, module: Module) -> None:
        self._module = module
        self.definitions: dict[str, str] = {}

    def get(self, build: Callable[..., None], type: Type, *options: object) -> str:
        """The symbol of `build(code, type, *options)`, which leaves for the label `done`."""
        symbol = ".".join(map(str, (f"@{build.__name__}", type, *options)))
        if symbol not in self.definitions:
            code = Code(self._module)
            code.start("entry")
            code.do(f"%data = getelementptr i8, ptr %stage, i64 {DATA}")
            code.do(f"%last = sub i64 %size, {type.size}")
            build(code, type, *options)
            code.start("done")
            code.do("ret void")
            body = "\n".join(code.lines)
            header = f"define internal fastcc void {symbol}({_PARAMETERS}) noinline nounwind"
            self.definitions[symbol] = f"{header} {{\n{body}\n}}"
        return symbol
