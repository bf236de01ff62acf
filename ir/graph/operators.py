"""What a node takes and gives: the tensor operators of TOSA 1.0, and dispatches of kernels.

The shape rules come first, then the table of operators, then the checks of a dispatch.
"""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeAlias, TypeGuard

import attrs

from ir.declarations import Buffer, Uniform
from ir.errors import BuildError
from ir.graph.model import Dispatch, Operator, TensorArrayType, TensorType, ValueType, listed
from ir.opcodes import Trait
from ir.operands import Symbol
from ir.program import Program, Property
from ir.types import Type, f32, fits_shape, i32, spell_shape

Shape: TypeAlias = tuple[int, ...]

MAX_TENSOR_BYTES = 2**31 - 1  # of TOSA's level 8K


def is_integer(value: object) -> TypeGuard[int]:
    return isinstance(value, int) and not isinstance(value, bool)


def check_tensor_type(type: object) -> TensorType:
    if isinstance(type, TensorArrayType):
        raise BuildError(f"{type} is an array of tensors; take one element, as in x[0]")
    if not isinstance(type, TensorType):
        raise BuildError(f"{type!r} is no tensor type; use ir.TensorType(ir.f32, shape)")
    if not isinstance(type.element, Type):
        raise BuildError(f"{type.element!r} is no element type; use one such as ir.f32 or ir.i32")
    integers("the shape", type.shape, least=1)
    if type.size > MAX_TENSOR_BYTES:
        raise BuildError(f"{type} has {type.size} bytes; split it into tensors of under 2 GiB")
    return type


def integers(name: str, values: object, *, least: int, of: str = "") -> Shape:
    """Checks a tuple of integers. `of` names its items, if their number is fixed."""
    if (
        not isinstance(values, tuple)
        or (of and len(values) != len(of.split()))
        or not all(is_integer(value) and value >= least for value in values)
    ):
        form = f"({of}), all " if of else ""
        raise BuildError(f"{name} is {values!r}; give {form}integers of at least {least}")
    return values


def broadcast(operator: Operator, *shapes: Shape) -> Shape:
    if len(set(map(len, shapes))) > 1:
        raise BuildError("the ranks differ; reshape the lower one, with sizes of 1 in front")
    for axis, sizes in enumerate(zip(*shapes, strict=True)):
        _check_broadcast(sizes, f"axis {axis}")
    return tuple(max(sizes) for sizes in zip(*shapes, strict=True))


def _check_broadcast(sizes: Shape, where: str) -> None:
    if len(set(sizes) - {1}) > 1:
        raise BuildError(
            f"sizes {sizes[0]} and {sizes[1]} on {where} do not broadcast; "
            "make them equal, or one of them 1"
        )


def reduction(operator: Operator, shape: Shape) -> Shape:
    axis = operator.get("axis")
    if not shape:
        raise BuildError("a tensor of rank 0 has no axis; reshape it to (1,)")
    if not is_integer(axis) or not 0 <= axis < len(shape):
        raise BuildError(f"there is no axis {axis!r}; use one from 0 to {len(shape) - 1}")
    return (*shape[:axis], 1, *shape[axis + 1 :])


def matmul(operator: Operator, left: Shape, right: Shape) -> Shape:
    _check_layout("the first operand", left, "batch, rows, inner")
    _check_layout("the second operand", right, "batch, inner, columns")
    if left[2] != right[1]:
        raise BuildError(
            f"the first operand has {left[2]} columns and the second {right[1]} rows; "
            "make them equal, or transpose one"
        )
    if left[0] != right[0]:
        raise BuildError(f"the batch sizes are {left[0]} and {right[0]}; make them equal")
    return left[0], left[1], right[2]


def conv2d(operator: Operator, image: Shape, weight: Shape, bias: Shape) -> Shape:
    _check_layout("the input", image, "batch, height, width, channels")
    _check_layout("the weight", weight, "output channels, height, width, input channels")
    if image[3] != weight[3]:
        raise BuildError(
            f"the input has {image[3]} channels and the weight takes {weight[3]}; "
            "make them equal, with the channels on the last axis of both"
        )
    if bias not in ((1,), weight[:1]):
        raise BuildError(
            f"the bias has shape {bias}; give it ({weight[0]},), one for each output channel, "
            "or (1,)"
        )
    dilation = integers("dilation", operator.get("dilation"), least=1, of="y, x")
    window = [(size - 1) * step + 1 for size, step in zip(weight[1:3], dilation, strict=True)]
    return image[0], *_window_positions(operator, image, tuple(window)), weight[0]


def max_pool2d(operator: Operator, image: Shape) -> Shape:
    _check_layout("the input", image, "batch, height, width, channels")
    kernel = integers("kernel", operator.get("kernel"), least=1, of="y, x")
    pad = _pad(operator)
    if max(pad[:2]) >= kernel[0] or max(pad[2:]) >= kernel[1]:
        raise BuildError(
            f"with pad {pad}, a window of {kernel} would hold only padding; "
            "make each pad less than the kernel's size on its axis"
        )
    return image[0], *_window_positions(operator, image, kernel), image[3]


def _pad(operator: Operator) -> Shape:
    return integers("pad", operator.get("pad"), least=0, of="top, bottom, left, right")


def _window_positions(operator: Operator, image: Shape, window: Shape) -> Shape:
    """How many times a window fits down and across. TOSA lets no row or column be left over."""
    pad = _pad(operator)
    stride = integers("stride", operator.get("stride"), least=1, of="y, x")
    positions = []
    for axis, (extent, side) in enumerate((("height", "bottom"), ("width", "right"))):
        padded = image[1 + axis] + pad[2 * axis] + pad[2 * axis + 1]
        if window[axis] > padded:
            raise BuildError(
                f"the window's {extent} is {window[axis]} and the padded input's is {padded}; "
                "pad more, or use a smaller window"
            )
        steps, rest = divmod(padded - window[axis], stride[axis])
        if rest:
            raise BuildError(
                f"a window of {window[axis]} with stride {stride[axis]} leaves {rest} of the "
                f"padded {extent} of {padded} over; change the stride, or add "
                f"{stride[axis] - rest} to the {extent} or to the {side} pad"
            )
        positions.append(steps + 1)
    return tuple(positions)


def reshape(operator: Operator, shape: Shape) -> Shape:
    wanted = integers("the new shape", operator.get("shape"), least=1)
    if math.prod(wanted) != math.prod(shape):
        raise BuildError(
            f"shape {wanted} has {math.prod(wanted)} elements; "
            f"choose sizes whose product is {math.prod(shape)}"
        )
    return wanted


def transpose(operator: Operator, shape: Shape) -> Shape:
    if not shape:
        raise BuildError("a tensor of rank 0 has no axes to reorder; use it as it is")
    perms = operator.get("perms")
    if not (
        isinstance(perms, tuple)
        and all(map(is_integer, perms))
        and sorted(perms) == list(range(len(shape)))
    ):
        raise BuildError(f"perms is {perms!r}; name each axis from 0 to {len(shape) - 1} once")
    return tuple(shape[axis] for axis in perms)


def _check_layout(name: str, shape: Shape, axes: str) -> None:
    if len(shape) != axes.count(",") + 1:
        raise BuildError(f"{name} has rank {len(shape)}; reshape it to [{axes}]")


# The table of operators

NAN_MODES = ("propagate", "ignore")


@attrs.frozen
class Row:
    """A tensor operator.

    All its operands and its result have one element type, which is among `types`.
    """

    name: str
    arity: int
    types: tuple[Type, ...]
    attributes: tuple[str, ...] = ()
    shape: Callable[..., Shape] = broadcast  # of the operator and operands' shapes

    @property
    def is_elementwise(self) -> bool:
        return self.shape is broadcast


_FLOAT, _BOTH = (f32,), (f32, i32)

OPERATORS = {
    row.name: row
    for row in (
        Row("add", 2, _BOTH),
        Row("sub", 2, _BOTH),
        Row("mul", 2, _BOTH, ("shift",)),
        Row("maximum", 2, _BOTH, ("nan_mode",)),
        Row("minimum", 2, _BOTH, ("nan_mode",)),
        Row("negate", 1, _BOTH),
        Row("abs", 1, _BOTH),
        Row("exp", 1, _FLOAT),
        Row("log", 1, _FLOAT),
        Row("reciprocal", 1, _FLOAT),
        Row("rsqrt", 1, _FLOAT),
        Row("sigmoid", 1, _FLOAT),
        Row("tanh", 1, _FLOAT),
        Row("clamp", 1, _FLOAT, ("low", "high", "nan_mode")),
        Row("reduce_sum", 1, _BOTH, ("axis",), reduction),
        Row("reduce_max", 1, _BOTH, ("axis", "nan_mode"), reduction),
        Row("reduce_min", 1, _BOTH, ("axis", "nan_mode"), reduction),
        Row("matmul", 2, _FLOAT, (), matmul),
        Row("conv2d", 3, _FLOAT, ("pad", "stride", "dilation"), conv2d),
        Row("max_pool2d", 1, _FLOAT, ("kernel", "stride", "pad", "nan_mode"), max_pool2d),
        Row("reshape", 1, _BOTH, ("shape",), reshape),
        Row("transpose", 1, _BOTH, ("perms",), transpose),
    )
}


def result_type(operator: Operator, input_types: Sequence[ValueType]) -> TensorType:
    """What an operator gives for these operands. Raises `BuildError` if it cannot take them."""
    row = OPERATORS.get(operator.name)
    if row is None:
        raise BuildError(
            f"there is no tensor operator {operator.name!r}; use one of {listed(list(OPERATORS))}"
        )
    try:
        operands = _operands(row, input_types)
        element = operands[0].element
        _check_attributes(row, operator, element)
        result = TensorType(element, row.shape(operator, *(type.shape for type in operands)))
        check_tensor_type(result)
    except BuildError as error:
        raise BuildError(f"{row.name}({listed(input_types)}): {error}") from None
    return result


def _operands(row: Row, types: Sequence[ValueType]) -> list[TensorType]:
    if len(types) != row.arity:
        raise BuildError(f"it has {len(types)} operands; give it {row.arity}")
    operands = [check_tensor_type(type) for type in types]
    if len({type.element for type in operands}) > 1:
        raise BuildError(
            "the element types differ; give them one type, as with array.astype(np.float32)"
        )
    if operands[0].element not in row.types:
        raise BuildError(
            f"it does not take {operands[0].element}; "
            f"use tensors of {' or '.join(map(str, row.types))}, or dispatch a kernel of your own"
        )
    return operands


def _check_attributes(row: Row, operator: Operator, element: Type) -> None:
    """Checks the attributes that do not bear on the shape."""
    names = [name for name, _ in operator.attributes]
    if sorted(names) != sorted(row.attributes):
        raise BuildError(f"its attributes are ({listed(names)}); give ({listed(row.attributes)})")
    if "nan_mode" in names and (mode := operator.get("nan_mode")) not in NAN_MODES:
        raise BuildError(f"nan_mode is {mode!r}; use 'propagate' or 'ignore'")
    if "shift" in names:
        shift = operator.get("shift")
        if not is_integer(shift) or not 0 <= shift <= 63:
            raise BuildError(f"shift is {shift!r}; use an integer from 0 to 63")
        if shift and element.is_float:
            raise BuildError(f"shift is {shift}, but only integers are shifted; use 0")
    if "low" in names:
        low, high = operator.get("low"), operator.get("high")
        for name, bound in (("low", low), ("high", high)):
            if not isinstance(bound, int | float) or bound != bound:
                raise BuildError(f"{name} is {bound!r}; use a number, or an infinity for no bound")
        if low > high:
            raise BuildError(f"low ({low}) is above high ({high}); swap them")


def check_dispatch(dispatch: Dispatch, input_types: Sequence[ValueType]) -> None:
    """Checks a dispatch node against the buffers and uniforms that its kernel declares."""
    program = dispatch.program
    try:
        if Property.RESOURCES in program.properties:
            raise BuildError("its buffers are lowered already; give the program as it was built")
        integers("groups", dispatch.groups, least=1, of="x, y, z")
        _check_buffers(dispatch, input_types)
        uniforms = [uniform for uniform in program.uniforms if uniform.is_given]
        _check_names("uniform", [name for name, _ in dispatch.uniforms], uniforms, "uniforms")
        by_name = {uniform.name: uniform for uniform in uniforms}
        for name, value in dispatch.uniforms:
            _check_uniform(by_name[name], value)
    except BuildError as error:
        raise BuildError(f"dispatch of {program.name!r}: {error}") from None


def _check_buffers(dispatch: Dispatch, input_types: Sequence[ValueType]) -> None:
    inputs, outputs = dispatch.inputs, dispatch.outputs
    if (len(input_types), len(dispatch.types)) != (len(inputs), len(outputs)):
        raise BuildError(
            f"it binds ({listed(inputs)}) -> ({listed(outputs)}) to ({listed(input_types)}) -> "
            f"({listed(dispatch.types)}); give each buffer one tensor"
        )
    if not outputs:
        raise BuildError("it has no output; name the buffers that the kernel writes in outputs")
    buffers = {buffer.name: buffer for buffer in dispatch.program.buffers if not buffer.contents}
    _check_names("buffer", (*inputs, *outputs), list(buffers.values()), "inputs or outputs")
    for name, type in zip((*inputs, *outputs), (*input_types, *dispatch.types), strict=True):
        element, declared = check_tensor_type(type).element, buffers[name].type
        if declared not in (None, element):
            raise BuildError(
                f"buffer {name!r} holds {declared}, but its tensor is {type}; give them one type"
            )
        if (shape := buffers[name].shape) and not fits_shape(shape, check_tensor_type(type).shape):
            raise BuildError(
                f"buffer {name!r} has the dimensions {spell_shape(shape)}, but its tensor is "
                f"{type}; reshape the tensor"
            )
    for name in inputs:
        if name in _written_buffers(dispatch.program):
            raise BuildError(
                f"the kernel writes its input {name!r}, but a tensor never changes; "
                "have it write another buffer, and name that in outputs"
            )


@functools.lru_cache(maxsize=32)
def _written_buffers(program: Program) -> frozenset[str]:
    return frozenset(
        source.name
        for instruction in program.instructions()
        if instruction.opcode.has(Trait.WRITES_MEMORY)
        for source in instruction.sources
        if isinstance(source, Symbol)
    )


def _check_names(
    kind: str, given: Sequence[str], declared: Sequence[Buffer | Uniform], where: str
) -> None:
    names = [declaration.name for declaration in declared]
    for name, count in Counter(given).items():
        if name not in names:
            mend = f"use one of {listed(names)}" if names else "leave it out"
            raise BuildError(f"the kernel has no {kind} {name!r}; {mend}")
        if count > 1:
            raise BuildError(f"{kind} {name!r} is given twice; name it once, in {where}")
    for declaration in declared:
        if declaration.name not in given and not declaration.optional:
            raise BuildError(f"{kind} {declaration.name!r} is missing; add it to {where}")


def _check_uniform(uniform: Uniform, value: object) -> None:
    name, type = f"uniform {uniform.name!r}", uniform.type
    if isinstance(value, bytes):
        if len(value) < uniform.size:
            raise BuildError(f"{name} has {len(value)} bytes; give it {uniform.size}")
        return
    numbers = value if isinstance(value, tuple) else (value,)
    count = uniform.length - len(set(uniform.padding))
    if len(numbers) not in (count, uniform.length):
        raise BuildError(f"{name} has {len(numbers)} numbers; give it {count}")
    for number in numbers:
        check_number(name, number, type)


def check_number(name: str, number: object, type: Type) -> None:
    """Refuses what would not survive as a `type`. Floats may round."""
    if not isinstance(number, int | float):
        raise BuildError(f"{name} is {number!r}; give a number of type {type}")
    if type.is_float:
        if math.isinf(type.from_bits(type.to_bits(number))) and abs(number) != math.inf:
            raise BuildError(f"{name} is {number}, too large for {type}; give less, or an infinity")
    elif not type.lowest <= number <= type.highest or number != math.floor(number):
        raise BuildError(
            f"{name} is {number}, which does not fit {type}; "
            f"give a whole number from {type.lowest} to {type.highest}"
        )
