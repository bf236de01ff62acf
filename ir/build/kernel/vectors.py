"""Short vectors: tuples of 2 to 4 values of one type, whose operators work on each component."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, TypeVar, cast

from ir import opcodes
from ir.build.kernel.arithmetic import compute, select, snapshot
from ir.build.kernel.draft import Draft, ValueType, misuse, spell
from ir.build.kernel.operands import BaseValue, BaseVector, common_type, plain, read, viewed_as
from ir.build.kernel.shapes import check_index
from ir.build.kernel.values import Value, cannot_set, no_attribute, wrap
from ir.operands import Format, Imm
from ir.types import Type, u32

LENGTHS = range(2, 5)
_LETTERS = "xyzw"

Method = TypeVar("Method", bound=Callable[..., Any])


class Origin(Protocol):
    """The field of a record that a vector was read from."""

    def pick(self, whole: Any, index: Value) -> Any: ...
    def write(self, key: Any, value: object) -> None: ...


def map_components(function: Callable[..., Any], *operands: Any) -> Any:
    """Applies a function to each component. A scalar goes with all of them.

    It gives a vector, or a tuple of vectors if the function gives a tuple.
    """
    count, *others = sorted({len(x) for x in operands if isinstance(x, tuple | list)})
    if others:
        raise misuse(f"vectors of {count} and {others[0]} do not mix; give both the same length")
    columns = [x if isinstance(x, tuple | list) else (x,) * count for x in operands]
    results = list(map(function, *columns))
    if isinstance(results[0], tuple):
        return tuple(map(Vector, zip(*results, strict=True)))
    return Vector(results)


def componentwise(method: Method) -> Method:
    """Lets a method of the builder take vectors where it takes scalars."""

    @functools.wraps(method)
    def extended(self: object, *operands: Any, **options: Any) -> Any:
        if not any(isinstance(x, Vector) for x in (*operands, *options.values())):
            return method(self, *operands, **options)
        count = len(operands)
        return map_components(
            lambda *xs: method(self, *xs[:count], **dict(zip(options, xs[count:], strict=True))),
            *operands,
            *options.values(),
        )

    return cast("Method", extended)


def _forward(operate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: map_components(operate, *operands)


def _reflected(operate: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: map_components(operate, other, self)


class Vector(BaseVector):
    """Two to four values of one type. It never changes."""

    __array_ufunc__ = None  # numpy then leaves `np.float32(2) * v` to `__rmul__`
    _origin: Origin | None = None

    @classmethod
    def _make(cls, components: Iterable[Value]) -> Vector:
        return cls(components)

    @property
    def type(self) -> ValueType:
        """The type of each component."""
        return cast("ValueType", self[0].type)

    def cast(self, type: ValueType) -> Vector:
        """Each component converted to another type."""
        return Vector(x.cast(type) for x in self)

    def bitcast(self, type: Type) -> Vector:
        """The bits of each component, as another type of the same size."""
        return Vector(x.bitcast(type) for x in self)

    def sum(self) -> Value:
        """The sum of the components, from the first on."""
        return functools.reduce(operator.add, self)  # type: ignore[no-any-return]

    def dot(self, other: Sequence[Any]) -> Value:
        """The sum of the products of the components."""
        if not isinstance(other, tuple | list):
            raise misuse(f"a dot product takes two vectors, not {other!r}; write * to scale one")
        return (self * other).sum()  # type: ignore[no-any-return]

    __matmul__ = __rmatmul__ = dot

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _forward(operator.pow), _reflected(operator.pow)
    __lshift__, __rlshift__ = _forward(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _forward(operator.rshift), _reflected(operator.rshift)
    __and__, __rand__ = _forward(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _forward(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _forward(operator.xor), _reflected(operator.xor)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __eq__, __ne__ = _forward(operator.eq), _forward(operator.ne)
    __neg__, __pos__ = _forward(operator.neg), _forward(operator.pos)
    __abs__, __invert__ = _forward(abs), _forward(operator.invert)
    __hash__ = object.__hash__

    def __bool__(self) -> NoReturn:
        raise misuse("a vector is not one truth value; combine its components, as in c.x & c.y")

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self._chosen(range(len(self))[index])
        if isinstance(index, Value):
            return self._origin.pick(self, index) if self._origin else pick(self, index)
        return tuple.__getitem__(self, position(index, len(self)))

    def __setitem__(self, index: Any, value: object) -> None:
        if self._origin is None:
            raise misuse(f"cannot set a component of a vector; {_HOW_TO_WRITE}")
        self._origin.write(index, value)

    def _chosen(self, positions: Sequence[int]) -> Any:
        chosen = [+self[n] for n in positions]
        return Vector(chosen) if len(chosen) in LENGTHS else tuple(chosen)

    def _letters(self, name: str) -> list[int]:
        """The components that a name such as `x` or `zyx` stands for, if it is such a name."""
        positions = [_LETTERS[: len(self)].find(letter) for letter in name]
        return positions if 0 < len(name) <= len(_LETTERS) and min(positions) >= 0 else []

    if not TYPE_CHECKING:  # which would take any attribute as declared

        def __getattr__(self, name):
            if positions := self._letters(name):
                return self._chosen(positions) if positions[1:] else self[positions[0]]
            has = f"its components are {', '.join(_LETTERS[: len(self)])}"
            raise no_attribute(self, f"a vector of {len(self)}", name, {}, has)

        def __setattr__(self, name, value):
            if len(positions := self._letters(name)) != 1:
                raise cannot_set(f"a vector of {len(self)}", name, "set one component at a time")
            self[positions[0]] = value

    def __repr__(self) -> str:
        return f"<kernel vector of {len(self)} {spell(self.type)}>"


_HOW_TO_WRITE = (
    "make a new one, as in k.vector(v.x, 0), or in a KernelBuilder, a variable with k.var(v)"
)


def _in_place(operate: Callable[..., Any]) -> Callable[..., Any]:
    def update(self: VectorVariable, other: object) -> VectorVariable:
        self.set(operate(self, other))
        return self

    return update


class VectorVariable(Vector):
    """A vector whose components are variables."""

    _changes = True

    def get(self) -> Vector:
        """What the variable holds now; later changes leave the result alone."""
        return +self  # type: ignore[no-any-return]

    def set(self, value: object) -> None:
        """Gives the variable a vector, or one scalar in each component."""
        given = value if isinstance(value, tuple | list) else (value,) * len(self)
        fixed = vector_of(self[0]._draft, given, self.type, len(self))
        for variable, component in zip(self, fixed, strict=True):
            variable.set(component)

    def __setitem__(self, index: Any, value: object) -> None:
        if value is not (variable := self[position(index, len(self))]):
            variable.set(value)

    __iadd__, __isub__ = _in_place(operator.add), _in_place(operator.sub)
    __imul__, __itruediv__ = _in_place(operator.mul), _in_place(operator.truediv)
    __ifloordiv__, __imod__ = _in_place(operator.floordiv), _in_place(operator.mod)
    __ilshift__, __irshift__ = _in_place(operator.lshift), _in_place(operator.rshift)
    __iand__, __ior__ = _in_place(operator.and_), _in_place(operator.or_)
    __ixor__, __ipow__ = _in_place(operator.xor), _in_place(operator.pow)


def vector_of(
    draft: Draft, components: object, type: ValueType | None = None, count: int | None = None
) -> Vector:
    """What some values or numbers hold now, as a vector, perhaps of a given type and length."""
    wanted = LENGTHS if count is None else (count,)
    if not isinstance(components, tuple | list) or len(components) not in wanted:
        given = len(components) if isinstance(components, tuple | list) else repr(components)
        raise misuse(f"this takes a vector of {count or '2 to 4'} components, not {given}")
    type = type or common_type(components)
    return Vector(wrap(snapshot(draft, x, type)) for x in components)


def position(index: object, count: int) -> int:
    """A Python index into `count` parts. As in a tuple, a negative one counts from the end."""
    number = plain(index)
    if not isinstance(number, int) or not -count <= number < count:
        raise misuse(f"the index is {index!r}; give a Python int from 0 to {count - 1}")
    return number % count


def pick(parts: Any, index: Value) -> Any:
    """The part that a run-time index chooses. Outside them it is zero, and `sim.check` says so."""
    draft = index._draft
    checked = check_index("a vector", index, len(parts))
    assert isinstance(checked, BaseValue)
    number = viewed_as(read(draft, checked, checked.type), u32)
    limits = Format("index"), number, Imm.of(len(parts))
    chosen = wrap(compute(draft, opcodes.DOMAIN, u32, number, *limits))
    flags = [chosen == n for n in range(len(parts))]

    def choose(options: Sequence[Any]) -> Any:
        if not isinstance(first := options[0], Value):
            return first._make([*map(choose, zip(*options, strict=True))])
        result: Any = False if first.type is bool else 0
        for flag, option in zip(flags, options, strict=True):
            result = wrap(select(draft, flag, option, result))
        return result

    return choose(list(parts))
