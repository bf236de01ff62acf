"""The expression-level builder."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ir import opcodes
from ir.build.builder import Builder
from ir.build.kernel import arithmetic, control
from ir.build.kernel.arrays import Array, Memory, Pointer, ShapedArray
from ir.build.kernel.assemble import assemble
from ir.build.kernel.control import Construct, copies_asked, counted_loop
from ir.build.kernel.draft import Draft, ValueType, misuse
from ir.build.kernel.functions import KernelFunction, emit_return, require_complete
from ir.build.kernel.glsl import GlslFunctions
from ir.build.kernel.images import KernelImage, KernelSampler
from ir.build.kernel.operands import common_type, number_type, value_type, whole_number
from ir.build.kernel.operations import Operations
from ir.build.kernel.record_arrays import RecordArray, element_type, uniform_record
from ir.build.kernel.records import Composite, conform, variable_like
from ir.build.kernel.shapes import bound_shape, fixed_shape, with_lengths
from ir.build.kernel.values import (
    RECIPES,
    Operand,
    UniformValue,
    Value,
    new_variable,
    no_attribute,
    wrap,
)
from ir.build.kernel.vectors import Vector, vector_of
from ir.device import DISPATCH_WIDTHS, DeviceInfo
from ir.float_mode import FloatMode
from ir.image_formats import format_named
from ir.images import Dim
from ir.location import Location, caller_location
from ir.operands import Symbol
from ir.phrases import member_named
from ir.program import Program
from ir.records import RecordType, is_structured
from ir.types import ArrayType, Type, f32, i32, u32


class KernelBuilder(Operations, GlslFunctions):
    """Builds a kernel from Python expressions on typed values, and `with` blocks.

    With `contract`, a compiler may fuse a float `*` with a `+` or `-`, and round once.
    """

    def __init__(
        self,
        name: str = "kernel",
        *,
        workgroup_size: int | Sequence[int] = 1,
        width: int | None = None,
        device: DeviceInfo | None = None,
        contract: bool = False,
        float_mode: FloatMode = FloatMode.NONE,
    ) -> None:
        if not isinstance(contract, bool):
            raise misuse(f"contract is {contract!r}; give True or False")
        self._contract = contract
        self._declared = Builder(
            name, workgroup_size=workgroup_size, width=width, device=device, float_mode=float_mode
        )
        if self.width not in DISPATCH_WIDTHS:
            raise misuse(f"width is {width!r}; give 8, 16 or 32")
        if min(self.workgroup_size) < 1:
            raise misuse(f"workgroup_size is {workgroup_size!r}; each count must be at least 1")
        self._draft = Draft(float_mode)
        self._names: dict[str, Location | None] = {}
        self._bindings: dict[int, dict[int, str]] = {}

    @property
    def workgroup_size(self) -> tuple[int, int, int]:
        """The workgroup's x, y and z sizes."""
        return self._declared.workgroup_size

    @property
    def width(self) -> int:
        """The dispatch width. Code that must survive `ir.with_width` uses `subgroup_size()`."""
        return self._declared.width

    def buffer(self, name: str, type: Any, *, binding: int | None = None, set: int = 0) -> Array:
        """Declares an array that the caller binds; by default, at the set's next binding.

        With a type such as `ir.f32[:, :]`, it has the dimensions of the array that is bound.
        With a structured numpy dtype, it holds records.
        """
        element, shape = (type.element, type.shape) if isinstance(type, ArrayType) else (type, ())
        type = number_type(element) if shape else element_type(element)
        binding = self._free_binding(binding, set)
        if type.size * math.prod(filter(None, shape)) > u32.highest:
            raise misuse(f"buffer {name!r} would take 4 GiB or more; split it")
        scalar, layout = (type, ()) if isinstance(type, Type) else (None, type.layout((0,)))
        symbol = self._declared.add_buffer(
            self._claim(name), scalar, binding=binding, set=int(set), shape=shape, layout=layout
        )
        self._bindings[set][binding] = name
        if isinstance(type, RecordType):
            return RecordArray.of(self._draft, symbol, type, None)
        if len(shape) > 1:
            return ShapedArray(self._draft, symbol, type, bound_shape(self._draft, name, shape))
        return Array(self._draft, symbol, type, shape or None)

    def image(
        self,
        name: str,
        type: Type = f32,
        *,
        dim: str = "2d",
        format: str | None = None,
        count: int | None = None,
        binding: int | None = None,
        set: int = 0,
    ) -> KernelImage:
        """Declares an image that the caller binds, or an array of `count` of them.

        Its texels are of `type`. If the kernel writes it, it is a storage image.
        """
        if type not in (f32, u32, i32):
            raise misuse(f"an image's texels are ir.f32, ir.u32 or ir.i32, not {type!r}")
        if format is not None and (given := format_named(str(format)).type) is not type:
            raise misuse(f"the texels of format {format!r} are {given!r}; give that as the type")
        kind, binding = member_named(Dim, dim, "dim", misuse), self._free_binding(binding, set)
        count = None if count is None else whole_number(count, "the count")
        symbol = self._declared.add_image(
            self._claim(name),
            type,
            dim=kind,
            format=format,
            count=count,
            binding=binding,
            set=int(set),
        )
        self._bindings[set][binding] = name
        return KernelImage(self._draft, symbol, count is not None, type, kind)

    def sampler(
        self, name: str, *, count: int | None = None, binding: int | None = None, set: int = 0
    ) -> KernelSampler:
        """Declares a sampler that the caller binds, or an array of `count` of them."""
        binding = self._free_binding(binding, set)
        count = None if count is None else whole_number(count, "the count")
        symbol = self._declared.add_sampler(
            self._claim(name), count=count, binding=binding, set=int(set)
        )
        self._bindings[set][binding] = name
        return KernelSampler(self._draft, symbol, count is not None)

    def _free_binding(self, binding: int | None, set: int) -> int:
        taken = self._bindings.setdefault(whole_number(set, "the set"), {})
        if binding is None:
            binding = max(taken, default=-1) + 1
        binding = whole_number(binding, "the binding")
        if binding in taken:
            raise misuse(
                f"binding {binding} of set {set} is taken by {taken[binding]!r}; give another"
            )
        return binding

    def uniform(self, name: str, type: Any) -> Any:
        """Declares a number or a record that the caller gives. It may be used anywhere."""
        if isinstance(type := element_type(type), RecordType):
            length, layout = type.size // type.unit.size, type.layout()
            symbol = self._declared.add_uniform(
                self._claim(name), type.unit, length=length, layout=layout
            )
            return uniform_record(self._draft, symbol, type)
        return UniformValue(self._draft, type, self._declared.add_uniform(self._claim(name), type))

    def shared(self, name: str, type: Any, length: int | Sequence[int]) -> Array:
        """Declares an array with one copy for each workgroup. `length` may be a shape."""
        return self._own_array(self._declared.add_shared_array, "shared", name, type, length)

    def private(self, name: str, type: Any, length: int | Sequence[int]) -> Array:
        """Declares an array with one copy for each invocation. `length` may be a shape."""
        return self._own_array(self._declared.add_private_array, "private", name, type, length)

    def _own_array(
        self, declare: Callable[..., Symbol], memory: Memory, name: str, type: Any, length: object
    ) -> Array:
        type, shape = element_type(type), fixed_shape(length)
        if isinstance(type, RecordType):
            units = math.prod(shape) * type.size // type.unit.size
            symbol = declare(self._claim(name), type.unit, units, layout=type.layout(shape))
            return RecordArray.of(self._draft, symbol, type, shape, memory)
        if len(shape) == 1:
            return Array(self._draft, declare(self._claim(name), type, *shape), type, shape, memory)
        symbol = declare(self._claim(name), type, math.prod(shape), shape=shape)
        return ShapedArray(self._draft, symbol, type, shape, memory)

    def pointer(self, address: Operand, type: Type) -> Array:
        """The array of `type` that starts at a u64 address, such as one that `sim.Memory` gave."""
        return Pointer(self._draft, address, number_type(type))

    def const(self, value: float, type: ValueType | None = None) -> Value:
        """A number with a type. It may be used anywhere, functions included."""
        return wrap(arithmetic.snapshot(self._draft, value, _type_of(value, type)))

    def vector(self, *components: Operand | Vector, type: ValueType | None = None) -> Vector:
        """A vector of 2 to 4 components. A vector among them stands for all of its own."""
        groups = (part if isinstance(part, tuple | list) else [part] for part in components)
        parts = [x for group in groups for x in group]
        return vector_of(self._draft, parts, None if type is None else value_type(type))

    def record(self, dtype: Any, /, **fields: Any) -> Composite:
        """A record of a structured numpy dtype. A field that is left out is zero."""
        if not isinstance(type := element_type(dtype), RecordType):
            raise misuse(f"{dtype!r} has no fields; give a structured numpy dtype")
        return conform(self._draft, type, dict.fromkeys(type.names, 0) | fields)  # type: ignore[no-any-return]

    def undef(self, type: ValueType) -> Value:
        """A value that is left unset on purpose."""
        return wrap(arithmetic.compute(self._draft, opcodes.UNDEF, value_type(type)))

    def var(self, initial: Any, type: Any = None, *, name: str = "") -> Any:
        """A variable: the way to carry a value out of a block, or round a loop.

        Change it with `v.set(x)`, or with `v += x` and its like. `v = v + 1` does not change it:
        that only rebinds the Python name.

        `name` is what the program's text and the debugger call a number. It need not be unique.
        """
        if not isinstance(name, str) or (name and not name.isidentifier()):
            raise misuse(f"the name is {name!r}; give an identifier, as in name='total'")
        if is_structured(type):
            initial = conform(self._draft, element_type(type), initial)
        elif isinstance(initial, Vector):
            initial = self.vector(initial, type=type)
        if isinstance(initial, Vector | Composite):
            return variable_like(self._draft, initial, name)
        return new_variable(self._draft, initial, _type_of(initial, type), name)

    def if_(self, condition: Operand) -> Construct[None]:
        """A `with` block for the invocations where the condition holds."""
        return Construct(self._draft, "if_", control.if_(self._draft, condition))

    def elif_(self, condition: Callable[[], Operand] | Operand) -> Construct[None]:
        """A `with` block for a further arm of an `if_`.

        Give `lambda: condition`, so that only the lanes left compute it.
        """
        return Construct(self._draft, "elif_", control.elif_(self._draft, condition))

    def else_(self) -> Construct[None]:
        """A `with` block for the invocations that took no earlier arm."""
        return Construct(self._draft, "else_", control.else_(self._draft))

    def loop(self, *, unroll: bool | int | None = None) -> Construct[None]:
        """A `with` block that repeats until `break_` or `return_`."""
        body = control.loop(self._draft, "k.loop", copies_asked(unroll))
        return Construct(self._draft, "loop", body)

    def while_(
        self, condition: Callable[[], Operand], *, unroll: bool | int | None = None
    ) -> Construct[None]:
        """A `with` block that repeats while `condition()` holds."""
        if not callable(condition):
            raise misuse(
                "k.while_ must compute its condition on each pass; write k.while_(lambda: ...)"
            )
        body = control.while_(self._draft, condition, copies_asked(unroll))
        return Construct(self._draft, "while_", body)

    def range(
        self,
        start: Operand,
        stop: Operand | None = None,
        step: Operand = 1,
        *,
        type: Type | None = None,
        unroll: bool | int | None = None,
    ) -> Construct[Value]:
        """A `with` block that repeats for each number of Python's `range`, and gives it."""
        if stop is None:
            start, stop = 0, start
        counter_type = None if type is None else number_type(type)
        body = counted_loop(self._draft, start, stop, step, counter_type, copies_asked(unroll))
        return Construct(self._draft, "range", body)

    def break_(self) -> None:
        """Leaves the innermost loop."""
        control.leave_iteration(self._draft, again=False)

    def continue_(self) -> None:
        """Goes on with the next pass of the innermost loop."""
        control.leave_iteration(self._draft, again=True)

    def return_(self, *values: Operand) -> None:
        """Leaves a function with its results, or ends the invocation."""
        self._draft.guard.check_operands()
        emit_return(self._draft, values)

    def function(
        self,
        *parameters: ValueType,
        returns: ValueType | Sequence[ValueType] | None = None,
        name: str | None = None,
    ) -> Callable[[Callable[..., object]], KernelFunction]:
        """A decorator that makes a kernel function, given its parameter and result types."""
        if any(map(inspect.isfunction, parameters)):
            raise misuse("k.function needs types; write @k.function(ir.f32, returns=ir.f32), say")
        parameter_types = [value_type(type) for type in parameters]
        gives_tuple = isinstance(returns, tuple | list)
        results = returns if isinstance(returns, tuple | list) else [returns] if returns else []
        result_types = [value_type(type) for type in results]

        def define(body: Callable[..., object]) -> KernelFunction:
            own = self._claim(getattr(body, "__name__", "function") if name is None else name)
            try:
                return KernelFunction(
                    self._draft, own, body, parameter_types, result_types, gives_tuple
                )
            except BaseException:
                del self._names[own]
                raise

        return define

    def finish(self) -> Program:
        """The program so far. The builder stays usable."""
        draft = self._draft
        if draft.routine is not draft.kernel:
            raise misuse(f"finish() is called inside {draft.routine.title}; call it afterwards")
        require_complete(draft.kernel, "finish() is called")
        for name, location in draft.unentered.values():
            raise misuse(f"this k.{name} has no body; write `with k.{name}(...):`", location)
        draft.guard.check_omissions()
        return assemble(draft, with_lengths(self._declared.finish(), draft), self._contract)

    if not TYPE_CHECKING:  # which would take any attribute as declared

        def __getattr__(self, name):
            listed = "help(ir.KernelBuilder) lists what it has"
            raise no_attribute(self, "a KernelBuilder", name, RECIPES, listed)

    def _claim(self, name: str) -> str:
        if not isinstance(name, str) or not name:
            raise misuse(f"the name is {name!r}; give a string that is not empty")
        if name in self._names:
            raise misuse(f"the name {name!r} is declared at {self._names[name]}; choose another")
        self._names[name] = caller_location()
        return name


def _type_of(operand: object, type: ValueType | None) -> ValueType:
    return common_type((operand,)) if type is None else value_type(type)
