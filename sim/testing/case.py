"""A program with its arguments and grid."""

from __future__ import annotations

from typing import Any, TypeVar

import attrs

import ir
from gen9 import files
from ir.wording import how_to_get_a_kernel
from sim.errors import ArgumentError, MemoryFor
from sim.runtime.binaries import Grid, dimensions
from sim.runtime.binding.names import Arguments
from sim.runtime.running import run
from sim.testing import case_text
from sim.testing.under_hypothesis import untraced
from sim.tools.arguments import Kernel, by_name, copied

_Kernel = TypeVar("_Kernel")
_OTHER_LANGUAGES = (".py", ".comp", ".glsl", ".spv", ".spvasm")  # a case may replace its own file


@attrs.frozen(eq=False, repr=False, init=False)
class Case:
    """A program with all that a run of it needs. `args` is keyed by the declared names.

    `str(case)` is a `.gir` file whose comments hold the grid and the arguments.
    """

    program: ir.Program
    args: dict[str, Any]
    groups: tuple[int, int, int]

    @untraced()
    def __init__(self, program: ir.Program, args: Arguments | None = None, groups: Grid = 1):
        if not isinstance(program, ir.Program):
            hint = how_to_get_a_kernel(program)
            raise ArgumentError(f"a case holds an ir.Program, not a {type(program).__name__}{hint}")
        self.__attrs_init__(program, by_name(program, args), dimensions(groups, "groups"))

    @untraced()
    def run(self, kernel: Kernel | None = None, **options: Any) -> dict[str, Any]:
        """Runs the program, or `kernel` in its place, on copies of `args`, and gives them."""
        args = copied(self.args)
        run(self.program if kernel is None else kernel, args, self.groups, **options)
        return args

    @classmethod
    def parse(cls, text: str | bytes, *, file: str = "<text>") -> Case:
        """The case that `str(case)` spells. Raises `ir.ParseError`."""
        return cls(ir.parse(text, file=file), *case_text.read_comments(text, file))

    @classmethod
    def load(cls, path: files.FilePath) -> Case:
        """Reads a file that `save` wrote."""
        text, file = files.read(path, "a case")
        return cls.parse(text, file=file)

    def save(self, path: files.FilePath) -> None:
        """Writes a `.gir` file, whole or not at all, and never over its script or shader."""
        read = {step.location.file for step in self.program.instructions() if step.location}
        sources = [file for file in read if file.lower().endswith(_OTHER_LANGUAGES)]
        with MemoryFor("the text of a case"):
            files.write(path, str(self).encode(), sources=sources)

    def __str__(self) -> str:
        comments = case_text.comments(self.program, self.args, self.groups)
        return "\n".join([str(self.program).rstrip(), "", *comments, ""])

    def __repr__(self) -> str:
        try:
            text = str(self).replace("\\", "\\\\").replace("'", "\\'")
        except ir.Error:
            return f"<sim.testing.Case of {self.program!r}>"
        return f"sim.testing.Case.parse('''\\\n{text}''')"

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        """Hypothesis would otherwise print the fields."""
        printer.text(repr(self))


def unpacked(
    kernel: _Kernel | Case, args: Arguments | None, groups: Grid
) -> tuple[_Kernel | ir.Program, Arguments | None, Grid]:
    """The kernel, arguments and grid of a call that may have been given a case."""
    if not isinstance(kernel, Case):
        return kernel, args, groups
    if args is not None or groups != 1:
        raise ArgumentError("a case has its own args and groups; leave them out")
    return kernel.program, kernel.args, kernel.groups
