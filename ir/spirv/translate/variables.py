"""Gives each variable its storage: registers, a table, private or shared memory, or a binding."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

import attrs

from ir.blocks import Branch, Jump, LoopMerge
from ir.build.scalars import FeatureError, MalformedError, Scalar, flat
from ir.declarations import Uniform
from ir.location import Location
from ir.operands import FlagImm, Format, Imm, Symbol, VFlag, VReg
from ir.spirv.enums import BuiltIn, Decoration, StorageClass
from ir.spirv.module import Inst, Module
from ir.spirv.translate.access import PointerAccess, Usage
from ir.spirv.translate.context import Context
from ir.spirv.translate.derivatives import QUADS, ids_in_quads
from ir.spirv.translate.descriptors import Descriptors
from ir.spirv.translate.glsl_text import DEBUG_INFO
from ir.spirv.translate.interface import BUFFER_CLASSES, Interface, Names
from ir.spirv.translate.limits import MAX_REGISTER_SCALARS
from ir.spirv.translate.scopes import Scopes
from ir.spirv.translate.subgroup import lane_mask
from ir.spirv.translate.types import (
    Layout,
    PointerType,
    Repeated,
    Struct,
    leaves,
    member_path,
    parts,
    sole_type,
)
from ir.spirv.translate.values import Memory, Pointer, Registers, Value, conform
from ir.types import Type, u32

_MOST_TABLE_BYTES = 32768


@attrs.frozen
class PushConstants:
    """A pointer to the whole block, whose members are separate uniforms."""

    members: list[Pointer]


class Variables:
    """The storage of a shader's variables, and the prologue that sets them up."""

    def __init__(self, context: Context, usage: Usage) -> None:
        self.context, self.s, self.usage = context, context.s, usage
        self._names = Names()
        self.access = PointerAccess(context, usage, self._names.fresh)
        self.prologue = [context.s.block]
        self.large: set[int] = set()  # in memory for their size alone
        self._globals: dict[int, Inst] = {}
        for inst in context.module.instructions:
            if inst.name == "Function":
                break
            if inst.name == "Variable" and inst.result_id not in usage.hidden:
                self._globals[inst.result_id] = inst
        self._declarations = _Declarations(context)
        self.scopes = Scopes(context, set(self._declarations.unset.values()))
        self.interface = Interface(context, self._names, list(self._globals.values()))
        self.descriptors = Descriptors(context, self.access, self._names, self._globals.values())
        self._pointers: dict[int, Pointer | PushConstants] = {}
        self._undefs: dict[int, Value] = {}
        self._private: dict[int, Memory] = {}
        self._tables: dict[int, Uniform] = {}
        self._shared: dict[int, tuple[Memory, Type, int]] = {}  # aliased blocks are under 0
        self._zeroed: dict[int, None] = {}
        self.access.numbered.update((target.number, target) for target in self.interface.targets())
        self._shared_numbers = {
            id: self.interface.numbers_used + 1 + i for i, id in enumerate((0, *self._globals))
        }
        escaping = usage.escaping.get(StorageClass.Workgroup, ())
        for id, inst in self._globals.items():
            is_shared = inst.operands[0] == StorageClass.Workgroup
            if is_shared and self._shared_numbers[self._shared_key(inst)] in escaping:
                self.global_pointer(id)

    def is_global(self, id: int) -> bool:
        return id in self._globals

    def global_pointer(self, id: int) -> Pointer | PushConstants:
        """The pointer to a global variable.

        It is declared at its first use, so that unused ones cost nothing.
        """
        if id not in self._pointers:
            with self._in_prologue():
                self._pointers[id] = self._declare(self._globals[id])
        return self._pointers[id]

    def local_pointer(self, inst: Inst, in_loop: bool = False) -> Pointer:
        """The pointer to a new Function or Private variable, with its initializer applied."""
        id, type = inst.result_id, self._pointee(inst)
        is_reused = in_loop or id in self._private
        is_large = type.scalars > MAX_REGISTER_SCALARS
        if is_large:
            self.large.add(id)
        target: Registers | Memory
        if is_large or id in self.usage.indexed:
            target = self._table(id, type) or self._private_array(id, type)
        else:
            name, scalars = self.context.annotations.names.get(id, ""), dict[int, Scalar]()
            spelt, line = self._declarations.names.get(id), self._declarations.locations.get(id)
            for (offset, leaf), path in zip(
                leaves(type), _scalar_paths(spelt or "", type), strict=True
            ):
                scalars[offset] = self.access.new_scalar(leaf, name)
                with self.context.placed_at(line):
                    self.s.emit("undef", scalars[offset], *([Format(path)] if spelt else ()))
            if len(scalars) < sum(1 for _ in leaves(type)):
                raise MalformedError("the members of its type overlap")
            target = Registers(id, scalars)
        pointer = Pointer(inst.operands[0], type, (target,))
        if is_reused and isinstance(target, Memory) and not inst.operands[1:]:
            self.forget(pointer)
        for initializer in inst.operands[1:]:
            constant = initializer if initializer in self.context.constants else 0
            self.access.store(pointer, self.context.value(initializer), constant)
        return pointer

    def declared_unset(self, inst: Inst) -> int | None:
        """The variable that an instruction declares with no value, if it is such a declaration."""
        return self._declarations.unset.get(inst.result_id)

    def begin_turn(self, head: int, pointers: Mapping[int, Value]) -> None:
        """Makes the variables unset again that the source text declares in a loop."""
        for id, location in self.scopes.declared_by.get(head, ()):
            with self.context.placed_at(location):
                self.forget(pointers[id])

    def forget(self, pointer: Pointer) -> None:
        """Tells the checks that a whole variable is unset again. It keeps its contents."""
        (target,) = pointer.targets
        if isinstance(target, Registers):
            spelt = self._declarations.names.get(target.variable)
            paths = _scalar_paths(spelt or "", pointer.type)
            for scalar, path in zip(target.scalars.values(), paths, strict=True):
                self.s.emit("forget", scalar, scalar, *([Format(path)] if spelt else ()))
        elif not target.read_only:
            self.s.emit("forget_array", (), target.symbol)

    def unset(self, type: Layout) -> Value:
        return self.access.assemble(type, iter([self._unset_scalar(t) for _, t in leaves(type)]))

    def global_undef(self, id: int) -> Value:
        """The value of an OpUndef outside any function."""
        if id not in self._undefs:
            with self._in_prologue():
                self._undefs[id] = self.unset(self.context.type_of(id))
        return self._undefs[id]

    @cached_property
    def clock(self) -> VReg:
        """The register that holds each invocation's last reading of the shader clock."""
        with self._in_prologue():
            return self.s.value("mov", u32, 0)

    def _unset_scalar(self, type: Type | None) -> VReg | VFlag:
        """A new register or flag with an `undef`, which is dead if a store precedes each read."""
        scalar = self.access.new_scalar(type)
        self.s.emit("undef", scalar)
        return scalar

    def tables(self, start: int) -> Iterator[Uniform]:
        """The tables of constants, as uniforms from byte `start`, after the push constants."""
        for table in self._tables.values():
            start += -start % table.type.size
            yield attrs.evolve(table, offset=start)
            start += table.size

    def finish_prologue(self, then: str) -> None:
        with self._in_prologue():
            for key in self._zeroed:
                self._zero(*self._shared[key])
            if self._zeroed:
                self.s.emit("barrier")
            self.context.builder.set_terminator(self.s.block, Jump(then))

    @contextmanager
    def _in_prologue(self) -> Iterator[None]:
        block, self.s.block = self.s.block, self.prologue[-1]
        yield
        self.s.block = block

    def _pointee(self, inst: Inst) -> Layout:
        type = self.context.type(inst.type_id)
        if type.missing:
            raise FeatureError(type.missing)
        if not isinstance(type, PointerType) or type.storage != inst.operands[0]:
            raise MalformedError(f"variable %{inst.result_id} needs a pointer of its storage class")
        return type.pointee

    def _name(self, id: int, default: str) -> str:
        return self._names.fresh(self.context.annotations.names.get(id) or default)

    def _declare(self, inst: Inst) -> Pointer | PushConstants:
        storage, type = inst.operands[0], self._pointee(inst)
        if storage in BUFFER_CLASSES:
            return self.interface.buffer_pointer(inst, type)
        if storage == StorageClass.UniformConstant:
            return self.descriptors.pointer(inst, type)
        if storage == StorageClass.PushConstant:
            return PushConstants(self.interface.push_constant_members(inst, type))
        if storage == StorageClass.Private:
            return self.local_pointer(inst)
        if storage == StorageClass.Workgroup:
            target = self._shared_array(inst)
            return Pointer(storage, type, (target,), Imm.of(target.number))
        if storage == StorageClass.Input:
            number = self.context.annotations.literal(inst.result_id, Decoration.BuiltIn)
            value = conform(_builtin_value(self.context, number), type)
            scalars = {offset: x for (offset, _), x in zip(leaves(type), flat(value), strict=True)}
            return Pointer(storage, type, (Registers(inst.result_id, scalars, read_only=True),))
        name = {member.value: member.name for member in StorageClass}.get(storage, storage)
        raise FeatureError(f"the storage class {name}")

    def _private_array(self, id: int, type: Layout) -> Memory:
        """The private memory of a variable.

        Calls of one function share it, since they never overlap.
        """
        if id not in self._private:
            name = self._name(id, "private")
            symbol = self.context.builder.add_private_array(name, *_as_array(type))
            self._private[id] = Memory(id, symbol)
        return self._private[id]

    def _table(self, id: int, type: Layout) -> Memory | None:
        """A table in place of a variable that only ever holds one constant, if there is room.

        glslang copies a constant array to a variable wherever it is indexed.
        """
        constant, element = self.usage.sole_constant(id), sole_type(type)
        if not constant or element is None:
            return None
        if constant not in self._tables:
            if type.size + sum(table.size for table in self._tables.values()) > _MOST_TABLE_BYTES:
                return None
            contents = [0] * -(-type.size // element.size)
            for (offset, _), x in zip(
                leaves(type), flat(self.context.value(constant)), strict=True
            ):
                if offset % element.size or not isinstance(x, Imm | FlagImm):
                    return None
                contents[offset // element.size] = _bits(x)
            name = self._names.fresh("table")
            self._tables[constant] = Uniform(name, element, 0, len(contents), contents)
        return Memory(id, Symbol(self._tables[constant].name), read_only=True)

    def _shared_key(self, inst: Inst) -> int:
        type = self.context.type(inst.type_id)
        pointee = type.pointee if isinstance(type, PointerType) else None
        return 0 if isinstance(pointee, Struct) and pointee.is_block else inst.result_id

    def _shared_array(self, inst: Inst) -> Memory:
        """The shared memory of a variable.

        With an explicit layout, all Workgroup blocks are views of the same bytes.
        """
        key = self._shared_key(inst)
        if key not in self._shared:
            views = [
                v
                for v in (self._globals.values() if key == 0 else [inst])
                if v.operands[0] == StorageClass.Workgroup and self._shared_key(v) == key
            ]
            arrays = [_as_array(self._pointee(v)) for v in views]
            element = max((type for type, _ in arrays), key=lambda type: type.size)
            length = -(-max(type.size * n for type, n in arrays) // element.size)
            name = self._name(inst.result_id, "shared")
            symbol = self.context.builder.add_shared_array(name, element, length)
            target = Memory(inst.result_id, symbol, self._shared_numbers[key])
            self.access.numbered[target.number] = target
            self._shared[key] = target, element, length
            for view in views:
                for initializer in view.operands[1:]:
                    if self.context.module.definitions[initializer].name != "ConstantNull":
                        raise MalformedError("a Workgroup variable's initializer must be null")
                    self._zeroed[key] = None
        return self._shared[key][0]

    def _zero(self, target: Memory, element: Type, length: int) -> None:
        s, builder = self.s, self.context.builder
        x, y, z = builder.workgroup_size
        index = s.value("local_index", u32)
        head, body, done = (builder.add_block(f"zero.{part}") for part in ("head", "body", "done"))
        self.prologue += (head, body, done)
        builder.set_terminator(s.block, Jump(head))
        s.block = head
        more = s.test("lt", index, length)
        assert isinstance(more, VFlag)
        builder.set_merge(head, LoopMerge(done, body))
        builder.set_terminator(head, Branch(more, body, done))
        s.block = body
        s.emit("store", (), target.symbol, s.op("mul", index, element.size), Imm(0, element))
        s.emit("add", index, index, Imm.of(x * y * z))
        builder.set_terminator(body, Jump(head))
        s.block = done


def _bits(constant: Value) -> int:
    return constant.bits if isinstance(constant, Imm) else int(constant.value)


def _as_array(type: Layout) -> tuple[Type, int]:
    element = sole_type(type) or Type(f"u{8 * type.alignment}")
    return element, max(1, -(-type.size // element.size))


# Built-in input variables

_NAMES = {builtin.value: builtin.name for builtin in BuiltIn}
_VECTORS = {
    "GlobalInvocationId": "global_id",
    "LocalInvocationId": "local_id",
    "WorkgroupId": "workgroup_id",
    "NumWorkgroups": "num_workgroups",
}
_SCALARS = {
    "LocalInvocationIndex": "local_index",
    "SubgroupId": "subgroup_id",
    "SubgroupLocalInvocationId": "subgroup_lane",
    "SubgroupSize": "subgroup_size",
    "NumSubgroups": "num_subgroups",
}


def _builtin_value(context: Context, number: int | None) -> Value:
    """Emits the value of a built-in input variable."""
    if number is None:
        raise FeatureError("stage inputs")
    s, name = context.s, _NAMES.get(number, f"number {number}")
    if context.derivative_group == QUADS and name in (ids := ids_in_quads(s)):
        return ids[name]
    if name in _VECTORS:
        return tuple(s.value(_VECTORS[name], u32, Imm.of(axis)) for axis in range(3))
    if name in _SCALARS:
        return s.value(_SCALARS[name], u32)
    if name == "WorkgroupSize":
        return tuple(map(Imm.of, s.builder.workgroup_size))
    if name == "DeviceIndex":
        return Imm.of(0)
    if name.startswith("Subgroup") and name.endswith("Mask"):
        return lane_mask(s, name)
    raise FeatureError(f"the built-in {name}")


# What the source calls each variable, and where it declares it

_DEBUG_GLOBAL_VARIABLE, _DEBUG_DECLARE, DEBUG_LINE = 18, 28, 103
# The instructions that can use a variable, and how many of their first operands may be it.
_TAKE_POINTERS = {
    **dict.fromkeys(("Load", "Store", "AccessChain", "InBoundsAccessChain", "CopyObject"), 1),
    "CopyMemory": 2,
    "FunctionCall": None,
    "ExtInst": None,
}
_ARGUMENT_COPY = "param"  # glslang's name for the variable through which it passes an argument


class _Declarations:
    """The name of each variable and where the source declares it, by id.

    Without debug information, a local has the line of its function.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self.names = dict(context.annotations.names)
        self.locations: dict[int, Location] = {}
        self.unset = _unset_declarations(context.module)
        line: Location | None = None
        parameters: dict[int, list[int]] = {}
        function, calls, current = 0, [], context.current
        for inst in context.module.instructions:
            context.current = inst
            if inst.name == "Line":
                line = Location(context.module.string(inst.operands[0]), inst.operands[1])
            elif inst.name in ("NoLine", "FunctionEnd"):
                line = None
            elif inst.name == "Function":
                function = inst.result_id
            elif inst.name == "FunctionParameter":
                parameters.setdefault(function, []).append(inst.result_id)
            elif inst.name == "FunctionCall":
                calls.append((inst, line))
            elif inst.name == "Variable" and line:
                self.locations.setdefault(inst.result_id, line)
            elif inst.name == "ExtInst" and context.module.string(inst.operands[0]).startswith(
                DEBUG_INFO
            ):
                self._read_debug_info(inst)
        context.current = current
        for call, line in calls:
            callee, *arguments = call.operands
            for argument, parameter in zip(arguments, parameters.get(callee, ()), strict=False):
                if self.names.get(argument) == _ARGUMENT_COPY and parameter in self.names:
                    self.names[argument] = self.names[parameter]
                    if place := self.locations.get(parameter, line):
                        self.locations[argument] = place

    def _read_debug_info(self, inst: Inst) -> None:
        definitions = self._context.module.definitions
        if inst.operands[1] == _DEBUG_DECLARE:
            described, variable = definitions[inst.operands[2]], inst.operands[3]
        elif inst.operands[1] == _DEBUG_GLOBAL_VARIABLE:
            described, variable = inst, inst.operands[9]
        else:
            return
        if location := debug_location(self._context, *described.operands[4:6]):
            self.locations[variable] = location


def debug_location(context: Context, source: int = 0, line: int = 0) -> Location | None:
    """The place that a DebugSource and a constant give, or None if they are left blank."""
    described, number = context.module.definitions.get(source), context.constants.get(line)
    if described is None or len(described.operands) < 3 or not isinstance(number, Imm):
        return None
    file = context.module.definitions.get(described.operands[2])
    if file is None or file.name != "String" or not number.bits:
        return None
    return Location(context.module.string(file.result_id), number.bits)


def _unset_declarations(module: Module) -> dict[int, int]:
    """The variable of each DebugDeclare that stands where the source declares it with no value.

    Some compilers put it after the first store, or just before the first use. Those show nothing.
    """
    sets = {
        inst.result_id
        for inst in module.instructions
        if inst.name == "ExtInstImport" and module.string(inst.result_id).startswith(DEBUG_INFO)
    }
    found: dict[int, int] = {}
    unused: set[int] = set()
    in_block: dict[int, int] = {}  # the declarations of this block, by their variable
    in_line: set[int] = set()
    for inst in module.instructions if sets else ():
        if inst.name == "Variable":
            unused.update([inst.result_id] * (inst.operands == (StorageClass.Function,)))
        elif inst.name == "Label":
            in_block.clear()
        elif inst.name == "ExtInst" and inst.operands[0] in sets:
            if inst.operands[1] == DEBUG_LINE:
                in_line.clear()
            elif inst.operands[1] == _DEBUG_DECLARE and unused.intersection(inst.operands[3:4]):
                variable = found[inst.result_id] = inst.operands[3]
                in_block[variable] = inst.result_id
                in_line.add(variable)
        elif inst.name in _TAKE_POINTERS:
            is_store = inst.name == "Store"
            for variable in unused.intersection(inst.operands[: _TAKE_POINTERS[inst.name]]):
                unused.remove(variable)
                if variable in in_block and (is_store or variable in in_line):
                    del found[in_block[variable]]
    return found


def _scalar_paths(path: str, type: Layout) -> Iterator[str]:
    """What the source calls each scalar of a variable, in the order of `leaves`."""
    if isinstance(type, Struct | Repeated):
        for position, member in enumerate(parts(type)):
            yield from _scalar_paths(member_path(path, type, position), member)
    else:
        yield from (path for _ in leaves(type))
