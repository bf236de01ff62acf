"""The tensors that a graph's author holds, and the operators on them.

The operators take numpy's habits, and turn them into TOSA's strict forms.
"""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import attrs

from ir.build.kernel.draft import misuse
from ir.errors import BuildError
from ir.graph import operators
from ir.graph.model import (
    Constant,
    Node,
    Operation,
    Operator,
    Tensor,
    TensorArrayType,
    TensorType,
    ValueType,
)
from ir.graph.operators import check_number
from ir.location import caller_location
from ir.types import Type, f32, i32

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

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
        """The tensor's size along each axis."""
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
    """A value made hashable, with Python's numbers for numpy's and tuples for lists and arrays."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    return tuple(map(plain, value)) if isinstance(value, list | tuple | range) else value


if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Sizes: TypeAlias = int | Sequence[int]


class ExpressionBuilder:
    """The operators of a graph builder.

    An operand is a tensor, a numpy array or a number, and `name` labels the node in reports.
    """

    def __init__(self) -> None:
        self._nodes: list[Node] = []
        self._constants: list[Constant] = []
        self._constant_ids: set[int] = set()
        self._tensor_ids = itertools.count()

    def constant(self, array: ArrayLike, *, id: int | None = None) -> TensorValue:
        """A constant tensor with a copy of an array.

        Python's floats become f32 and its ints i32.
        """
        id = plain(id)
        with self._step():
            if id is not None and not (operators.is_integer(id) and 0 <= id < 2**32):
                raise BuildError(f"the id is {id!r}; give an integer from 0 to 2**32 - 1, or None")
            if id in self._constant_ids:
                raise BuildError(f"another constant has id {id}; choose another")
            value = self._constant(*_encode_constant(array, None), id)
        if id is not None:
            self._constant_ids.add(id)
        return value

    def add(self, x: Operand, y: Operand, *, name: str = "") -> TensorValue:
        """The sum `x + y`."""
        return self._elementwise("add", (x, y), name)

    def sub(self, x: Operand, y: Operand, *, name: str = "") -> TensorValue:
        """The difference `x - y`."""
        return self._elementwise("sub", (x, y), name)

    def mul(self, x: Operand, y: Operand, *, shift: int = 0, name: str = "") -> TensorValue:
        """The product `x * y`.

        An i32 product is shifted right by `shift` bits, rounding halves up.
        """
        return self._elementwise("mul", (x, y), name, shift=shift)

    def maximum(
        self, x: Operand, y: Operand, *, nan_mode: str = "propagate", name: str = ""
    ) -> TensorValue:
        """The greater of each pair."""
        return self._elementwise("maximum", (x, y), name, nan_mode=nan_mode)

    def minimum(
        self, x: Operand, y: Operand, *, nan_mode: str = "propagate", name: str = ""
    ) -> TensorValue:
        """The lesser of each pair."""
        return self._elementwise("minimum", (x, y), name, nan_mode=nan_mode)

    def negate(self, x: Operand, *, name: str = "") -> TensorValue:
        """The negation `-x`."""
        return self._elementwise("negate", (x,), name)

    def abs(self, x: Operand, *, name: str = "") -> TensorValue:
        """The magnitude `abs(x)`."""
        return self._elementwise("abs", (x,), name)

    def exp(self, x: Operand, *, name: str = "") -> TensorValue:
        """The exponential `e ** x`."""
        return self._elementwise("exp", (x,), name)

    def log(self, x: Operand, *, name: str = "") -> TensorValue:
        """The natural logarithm."""
        return self._elementwise("log", (x,), name)

    def reciprocal(self, x: Operand, *, name: str = "") -> TensorValue:
        """The reciprocal `1 / x`."""
        return self._elementwise("reciprocal", (x,), name)

    def rsqrt(self, x: Operand, *, name: str = "") -> TensorValue:
        """The reciprocal square root `1 / sqrt(x)`."""
        return self._elementwise("rsqrt", (x,), name)

    def sigmoid(self, x: Operand, *, name: str = "") -> TensorValue:
        """The logistic function `1 / (1 + exp(-x))`."""
        return self._elementwise("sigmoid", (x,), name)

    def tanh(self, x: Operand, *, name: str = "") -> TensorValue:
        """The hyperbolic tangent."""
        return self._elementwise("tanh", (x,), name)

    def clamp(
        self,
        x: Operand,
        low: float = -math.inf,
        high: float = math.inf,
        *,
        nan_mode: str = "propagate",
        name: str = "",
    ) -> TensorValue:
        """The tensor with each element brought into the range from `low` to `high`."""
        return self._elementwise("clamp", (x,), name, low=low, high=high, nan_mode=nan_mode)

    def reduce_sum(
        self, x: Operand, axis: int, *, keepdims: bool = True, name: str = ""
    ) -> TensorValue:
        """The sums along an axis, which stays with size 1 unless `keepdims` is false."""
        return self._reduce("reduce_sum", x, axis, keepdims, name)

    def reduce_max(
        self,
        x: Operand,
        axis: int,
        *,
        keepdims: bool = True,
        nan_mode: str = "propagate",
        name: str = "",
    ) -> TensorValue:
        """The greatest elements along an axis."""
        return self._reduce("reduce_max", x, axis, keepdims, name, nan_mode=nan_mode)

    def reduce_min(
        self,
        x: Operand,
        axis: int,
        *,
        keepdims: bool = True,
        nan_mode: str = "propagate",
        name: str = "",
    ) -> TensorValue:
        """The least elements along an axis."""
        return self._reduce("reduce_min", x, axis, keepdims, name, nan_mode=nan_mode)

    def matmul(self, x: Operand, y: Operand, *, name: str = "") -> TensorValue:
        """The matrix product `x @ y`, with numpy's rules for vectors and batches."""
        with self._step():
            left, right = self._operands(x, y)
            about = f"matmul({left.type}, {right.type})"
            if not left.shape or not right.shape:
                raise BuildError(f"{about}: an operand has rank 0; scale with * instead")
            rows, columns = left.shape[-2:-1], right.shape[1:][-1:]  # empty for a vector
            rank = max(left.type.rank, right.type.rank, 2)
            first = _padded(left.shape, rank)
            second = _padded(right.shape if columns else (*right.shape, 1), rank)
            try:
                batch = operators.broadcast(Operator("matmul"), first[:-2], second[:-2])
            except BuildError as error:
                raise BuildError(f"{about}: {error}") from None
            if math.prod(second[:-2]) == 1:  # one matrix for all, so the batch is more rows
                left = self._reshape_to(left, (1, math.prod(first[:-1]), first[-1]))
                right = self._reshape_to(right, (1, *second[-2:]))
            else:
                left, right = (
                    self._broadcast_batch(left, first, batch),
                    self._broadcast_batch(right, second, batch),
                )
            product = self._apply("matmul", (left, right), name)
            return self._reshape_to(product, (*batch, *rows, *columns))

    def conv2d(
        self,
        x: Operand,
        weight: Operand,
        bias: Operand | None = None,
        *,
        pad: Sizes = 0,
        stride: Sizes = 1,
        dilation: Sizes = 1,
        name: str = "",
    ) -> TensorValue:
        """Correlates `x` [N, H, W, IC] with `weight` [OC, KH, KW, IC], and adds `bias` [OC]."""
        with self._step():
            *operands, offset = self._operands(x, weight, 0 if bias is None else bias)
            operands.append(self._reshape_to(offset, offset.shape or (1,)))
            window = {"pad": _sides(pad), "stride": _pair(stride), "dilation": _pair(dilation)}
            return self._apply("conv2d", operands, name, **window)

    def max_pool2d(
        self,
        x: Operand,
        kernel: Sizes,
        *,
        stride: Sizes | None = None,
        pad: Sizes = 0,
        nan_mode: str = "propagate",
        name: str = "",
    ) -> TensorValue:
        """The greatest in each window of `x` [N, H, W, C]. `stride` defaults to `kernel`."""
        step = kernel if stride is None else stride
        window = {"kernel": _pair(kernel), "stride": _pair(step), "pad": _sides(pad)}
        with self._step():
            return self._apply("max_pool2d", self._operands(x), name, **window, nan_mode=nan_mode)

    def reshape(self, x: Operand, shape: Sizes, *, name: str = "") -> TensorValue:
        """The same elements in another shape. One size may be -1, for what is left."""
        with self._step():
            (value,), sizes = self._operands(x), as_shape(shape)
            if all(map(operators.is_integer, sizes)) and sizes.count(-1) == 1:
                count, known = value.type.count, -math.prod(sizes)
                if known <= 0 or count % known:
                    raise BuildError(
                        f"reshape({value.type}): nothing fits the -1 in {sizes}; "
                        f"choose positive sizes whose product divides {count}"
                    )
                sizes = tuple(count // known if size == -1 else size for size in sizes)
            return self._apply("reshape", (value,), name, shape=sizes)

    def transpose(
        self, x: Operand, perms: Sequence[int] | None = None, *, name: str = ""
    ) -> TensorValue:
        """The tensor with its axes reordered; by default, reversed.

        Axis `i` of the result is axis `perms[i]` of `x`.
        """
        with self._step():
            (value,) = self._operands(x)
            rank = value.type.rank
            axes = as_shape(range(rank)[::-1] if perms is None else perms)
            if not rank and not axes:  # TOSA's operator needs an axis
                return value
            return self._apply("transpose", (value,), name, perms=[_axis(a, rank) for a in axes])

    @contextlib.contextmanager
    def _step(self) -> Iterator[None]:
        """Wraps one call, so that an error gets the user's line and leaves no half-made nodes."""
        nodes, constants = len(self._nodes), len(self._constants)
        try:
            yield
        except BuildError as error:
            del self._nodes[nodes:], self._constants[constants:]
            raise misuse(str(error)) from None

    def _tensor(self, type: ValueType) -> Tensor:
        return Tensor(next(self._tensor_ids), type)

    def _constant(self, type: TensorType, data: bytes, id: int | None = None) -> TensorValue:
        self._constants.append(Constant(tensor := self._tensor(type), id, data))
        return TensorValue(self, tensor.id, type)

    def _node(
        self, operation: Operation, inputs: Sequence[Tensor], name: str
    ) -> tuple[TensorValue, ...]:
        if not isinstance(name, str):
            raise BuildError(f"the name is {name!r}; give a string")
        types = operation.output_types([tensor.type for tensor in inputs])
        values = tuple(TensorValue(self, next(self._tensor_ids), type) for type in types)
        outputs = [value.tensor for value in values]
        self._nodes.append(Node(operation, inputs, outputs, name, caller_location()))
        return values

    def _apply(
        self, operator: str, operands: Sequence[TensorValue], name: str = "", /, **attributes: Any
    ) -> TensorValue:
        operation = Operator(operator, plain(list(attributes.items())))
        return self._node(operation, [operand.tensor for operand in operands], name)[0]

    def _operands(self, *operands: Operand, one_rank: bool = False) -> list[TensorValue]:
        """Makes tensors of some operands.

        Numbers take the element type of the tensor beside them.
        """
        tensors = [operand for operand in operands if isinstance(operand, TensorValue)]
        self._check_owner(*tensors)
        element = tensors[0].type.element if tensors else None
        items = [
            x if isinstance(x, TensorValue) else _encode_constant(x, element) for x in operands
        ]
        types = [item.type if isinstance(item, TensorValue) else item[0] for item in items]
        rank = max(type.rank for type in types) if one_rank else 0
        return [
            self._reshape_to(item, _padded(type.shape, rank))
            if isinstance(item, TensorValue)
            else self._constant(TensorType(type.element, _padded(type.shape, rank)), item[1])
            for item, type in zip(items, types, strict=True)
        ]

    def _check_owner(self, *values: TensorValue | ArrayValue) -> None:
        for value in values:
            if value.owner is not self:
                raise BuildError(f"{value!r} is another builder's; make it an input of this graph")

    def _elementwise(
        self, operator: str, operands: Sequence[Operand], name: str, **attributes: Any
    ) -> TensorValue:
        with self._step():
            values = self._operands(*operands, one_rank=True)
            return self._apply(operator, values, name, **attributes)

    def _reduce(
        self, operator: str, x: Operand, axis: int, keepdims: bool, name: str, **attributes: Any
    ) -> TensorValue:
        with self._step():
            (value,) = self._operands(x)
            axis = _axis(plain(axis), value.type.rank)
            result = self._apply(operator, (value,), name, axis=axis, **attributes)
            if keepdims:
                return result
            return self._reshape_to(result, value.shape[:axis] + value.shape[axis + 1 :])

    def _reshape_to(self, value: TensorValue, shape: operators.Shape) -> TensorValue:
        return value if shape == value.shape else self._apply("reshape", (value,), shape=shape)

    def _broadcast_batch(
        self, value: TensorValue, shape: operators.Shape, batch: operators.Shape
    ) -> TensorValue:
        """Broadcasts and reshapes a matrix operand to [N, rows, columns].

        TOSA's matmul does not broadcast, but a product with ones does.
        """
        if shape[:-2] != batch:
            element = value.type.element
            one = element.to_bits(1).to_bytes(element.size, "little")
            ones = self._constant(TensorType(element, (*batch, 1, 1)), one * math.prod(batch))
            value = self._apply("mul", (self._reshape_to(value, shape), ones), shift=0)
        return self._reshape_to(value, (math.prod(batch), *shape[-2:]))


def as_shape(sizes: object) -> tuple[Any, ...]:
    sizes = plain(sizes)
    return sizes if isinstance(sizes, tuple) else (sizes,)


def _padded(shape: operators.Shape, rank: int) -> operators.Shape:
    return (1,) * (rank - len(shape)) + shape


def _axis(axis: Any, rank: int) -> Any:
    """An axis counted from the start.

    One that is out of range is left for the operator to refuse.
    """
    return axis + rank if operators.is_integer(axis) and -rank <= axis < 0 else axis


def _pair(sizes: Sizes) -> tuple[Any, ...]:
    given = as_shape(sizes)
    return given * 2 if len(given) == 1 else given


def _sides(pad: Sizes) -> tuple[Any, ...]:
    given = _pair(pad)
    return (given[0], given[0], given[1], given[1]) if len(given) == 2 else given


def _encode_constant(value: Any, element: Type | None) -> tuple[TensorType, bytes]:
    """The type and the bytes of a constant.

    A numpy array keeps its type. Numbers, and lists of them, take `element` if there is one.
    """
    import numpy as np  # not at the top, to keep `import ir` quick

    if isinstance(value, ArrayValue):
        operators.check_tensor_type(value.type)
    try:
        array = np.asarray(value)
    except ValueError:
        raise BuildError("the rows of the list differ in length; make them equal") from None
    if array.dtype.kind not in "fiu" or array.dtype.itemsize > 8:
        what = f"an array of {array.dtype}" if isinstance(value, np.ndarray) else repr(value)
        raise BuildError(f"{what} makes no constant; give integers or floats, or an array of them")
    if isinstance(value, np.ndarray) or (element is None and isinstance(value, np.generic)):
        element = Type(f"{array.dtype.kind}{array.dtype.itemsize * 8}")
    else:
        element = element or (f32 if array.dtype.kind == "f" else i32)
        for number in array.ravel().tolist():
            check_number("a constant", number, element)
    type = operators.check_tensor_type(TensorType(element, array.shape))
    return type, array.astype(element.dtype).tobytes()
