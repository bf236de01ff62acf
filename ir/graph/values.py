"""The tensors that a graph's author holds."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import attrs

from ir.build.kernel.draft import misuse
from ir.errors import BuildError
from ir.graph.model import Tensor, TensorArrayType, TensorType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from ir.graph.expressions import ExpressionBuilder

Operand: TypeAlias = "TensorValue | ArrayLike"


def _operator(name: str, *, reflected: bool = False) -> Callable[[Any, Operand], TensorValue]:
    def method(self: TensorValue, other: Operand) -> TensorValue:
        operands = (other, self) if reflected else (self, other)
        result: TensorValue = getattr(self.owner, name)(*operands)
        return result

    return method


@attrs.frozen(eq=False, repr=False)
class TensorValue:
    """A tensor of a graph that is being built."""

    owner: ExpressionBuilder
    id: int
    type: TensorType

    __array_ufunc__ = None  # so that numpy leaves `array + tensor` to us

    @property
    def shape(self) -> tuple[int, ...]:
        """Its size along each axis."""
        return self.type.shape

    @property
    def tensor(self) -> Tensor:
        return Tensor(self.id, self.type)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", reflected=True)

    def __neg__(self) -> TensorValue:
        return self.owner.negate(self)

    def __abs__(self) -> TensorValue:
        return self.owner.abs(self)

    def __truediv__(self, other: object) -> NoReturn:
        raise misuse("there is no operator for division; write x * g.reciprocal(y)")

    __rtruediv__ = __truediv__

    def __bool__(self) -> NoReturn:
        raise misuse("a tensor has no value until its graph runs; branch in a kernel of your own")

    def __repr__(self) -> str:
        return f"<tensor %{self.id}: {self.type}>"


@attrs.frozen(eq=False, repr=False)
class ArrayValue:
    """An input that is an array of tensors. Index it, or iterate over it."""

    owner: ExpressionBuilder
    type: TensorArrayType
    read: Callable[[int | None], Tensor]  # gives an element, or the whole for None

    def __getitem__(self, index: int) -> TensorValue:
        length, element = self.type.length, plain(index)
        if not isinstance(element, int) or not (
            element >= 0 if length is None else -length <= element < length
        ):
            limit = "up" if length is None else f"to {length - 1}"
            raise misuse(f"{self.type} has no element {index!r}; use an integer from 0 {limit}")
        try:
            tensor = self.read(element if length is None else element % length)
        except BuildError as error:
            raise misuse(str(error)) from None
        return TensorValue(self.owner, tensor.id, self.type.tensor)

    def __iter__(self) -> Iterator[TensorValue]:
        if self.type.length is None:
            raise misuse(f"{self.type} has no fixed length; take elements by number, as in x[0]")
        return (self[index] for index in range(self.type.length))

    def __repr__(self) -> str:
        return f"<{self.type}>"


def plain(value: Any) -> Any:
    """With Python's numbers for numpy's, and tuples for lists and arrays, so that it hashes."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple | range) else value
