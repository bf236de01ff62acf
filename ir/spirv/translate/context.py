"""What the translation of one instruction can see, and how its faults get their place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from ir.build.builder import PlacedBuilder
from ir.build.scalars import FeatureError, MalformedError, Scalars
from ir.errors import UnsupportedError
from ir.location import Location
from ir.operands import Imm
from ir.spirv.module import Inst
from ir.spirv.translate.annotations import Annotations
from ir.spirv.translate.limits import MAX_VALUE_SCALARS
from ir.spirv.translate.types import Layout
from ir.spirv.translate.values import Unavailable, Value

# What Python raises when operands have another shape or count than their opcode takes.
_MISFITS = (
    AssertionError,
    AttributeError,
    IndexError,
    KeyError,
    StopIteration,
    TypeError,
    ValueError,
)


class Context:
    """The types, constants and local values that are known so far, and the emitter."""

    def __init__(self, annotations: Annotations, builder: PlacedBuilder) -> None:
        self.module = annotations.module
        self.annotations = annotations
        self.builder = builder
        self.s = Scalars(builder, builder.add_block("entry"))
        self.types: dict[int, Layout] = {}
        self.packed: dict[Layout, Layout] = {}
        self.constants: dict[int, Value] = {}
        self.locals: dict[int, Value] = {}
        self.line: Location | None = None
        self.current: Inst | None = None
        self.derivative_group: int | None = None  # the execution mode that forms quads

    def value(self, id: int) -> Value:
        value = self.locals[id] if id in self.locals else self.global_value(id)
        if isinstance(value, Unavailable):
            raise FeatureError(value.feature)
        return value

    def global_value(self, id: int) -> Value:
        if id not in self.constants:
            raise MalformedError(f"%{id} is not a value here")
        return self.constants[id]

    def operands(self, inst: Inst, start: int = 0) -> list[Value]:
        return [self.value(id) for id in inst.operands[start:]]

    def integer(self, id: int) -> int:
        value = self.value(id)
        if not isinstance(value, Imm) or value.type.is_float:
            raise MalformedError(f"%{id} must be an integer constant")
        return int(value.value)

    def type(self, id: int) -> Layout:
        if id not in self.types:
            raise MalformedError(f"%{id} is not a type")
        return self.types[id]

    def type_of(self, id: int) -> Layout:
        return self.type(self.module.definitions[id].type_id)

    def result_type(self, inst: Inst) -> Layout:
        return whole(self.type(inst.type_id))

    def visit(self, inst: Inst) -> None:
        self.current = inst
        self.builder.place = self.line or self.module.location(inst)

    @contextmanager
    def placed_at(self, location: Location | None) -> Iterator[None]:
        """Gives what is emitted meanwhile another place, if there is one."""
        place = self.builder.place
        self.builder.place = location or place
        yield
        self.builder.place = place

    @contextmanager
    def placing_faults(self) -> Iterator[None]:
        """Turns a fault into an error at the instruction last visited."""
        try:
            yield
        except FeatureError as error:
            assert self.current is not None
            raise UnsupportedError(
                f"{self.line or self.module.file}: gen9sim does not support {error} "
                f"(Op{self.current.name} at word {self.current.offset})"
            ) from None
        except (MalformedError, *_MISFITS) as error:
            assert self.current is not None
            known = isinstance(error, MalformedError)
            message = str(error) if known else "its operands do not fit it"
            raise self.module.error(self.current, f"{message}; check it with spirv-val") from error


def whole(type: Layout) -> Layout:
    """Checks that a whole value of a type can be held, and gives the type."""
    if type.missing:
        raise FeatureError(type.missing)
    if type.scalars > MAX_VALUE_SCALARS:
        raise FeatureError(f"one value of more than {MAX_VALUE_SCALARS:,} scalars")
    return type


_C = TypeVar("_C", bound=Context)
Handler: TypeAlias = Callable[[_C, Inst], Value]


class Handlers(dict[str, Handler[_C]]):
    """The translation of each opcode, by its name without `Op`."""

    def of(self, *names: str) -> Callable[[Handler[_C]], Handler[_C]]:
        def register(handler: Handler[_C]) -> Handler[_C]:
            self.update(dict.fromkeys(names, handler))
            return handler

        return register


# Instructions that only compute a value from values, and so may also be specialization constants.
PURE: Handlers[Context] = Handlers()
