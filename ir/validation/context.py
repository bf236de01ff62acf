"""What every structural check shares: the program, its names, and the faults so far."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from ir.declarations import Uniform
from ir.errors import Diagnostic
from ir.operands import Operand
from ir.program import Declaration, Program
from ir.text.printer import format_operand
from ir.validation.codes import Code
from ir.validation.sites import FaultSite, Listing

EXECUTION_SIZES = (1, 2, 4, 8, 16, 32)


class Context:
    """The state of one validation.

    A check sets `place`, then reports the faults that it finds there.
    """

    def __init__(self, program: Program) -> None:
        self.program = program
        self.place: FaultSite = None
        self.diagnostics: list[Diagnostic] = []
        self.symbols: dict[str, Declaration] = {}
        self.uniform_surfaces: dict[int, Uniform] = {}
        # Faults in declarations, which are not reported again at each use.
        self.ambiguous_names: set[str] = set()
        self.missized_registers: set[int] = set()
        self.has_register_file = True
        self._width_reported = False
        self._listing = Listing(program)
        self._subject = ""
        self._last_place: FaultSite = None
        self._said_there: set[str] = set()

    def fault(self, code: Code, message: str) -> None:
        """Reports a fault, once, however many operands of the line repeat it."""
        if self.place is not self._last_place:
            self._last_place, self._said_there = self.place, set()
        message = self._subject + message
        if message not in self._said_there:
            self._said_there.add(message)
            self.diagnostics.append(self._listing.diagnostic(code.name, message, self.place))

    @contextlib.contextmanager
    def about(self, subject: str) -> Iterator[None]:
        """Names what the faults are in, where no line of the listing shows it."""
        self._subject = f"{subject}: "
        yield
        self._subject = ""

    def show(self, operand: Operand) -> str:
        return format_operand(operand, self.program)

    def dispatch_lanes(self) -> int:
        """The lanes of something that runs at the dispatch width; 1 if nothing can."""
        width = self.program.width
        if width in EXECUTION_SIZES:
            return width
        if not self._width_reported:
            self._width_reported = True
            self.fault(
                Code.InvalidDispatchWidth,
                f"nothing can run at a dispatch width of {width}; use a power of two up to 32",
            )
        return 1
