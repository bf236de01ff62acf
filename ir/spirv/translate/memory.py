"""Instructions on pointers (chains, loads, stores, atomics, barriers), and what marks them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import attrs

from ir.analysis.worklist import closure
from ir.build.builder import PlacedBuilder
from ir.build.scalars import FeatureError, MalformedError, flat, view
from ir.identities import Number
from ir.opcodes import IMAGE_ATOMICS, OPCODES
from ir.operands import FlagImm, Imm
from ir.ordering import ACQUIRES, Ordering, Semantics
from ir.spirv.enums import Decoration, Scope, StorageClass
from ir.spirv.module import Inst
from ir.spirv.translate.access import Usage
from ir.spirv.translate.arithmetic import choose, select
from ir.spirv.translate.context import Context, Handlers
from ir.spirv.translate.interface import BUFFER_CLASSES
from ir.spirv.translate.modes import Contraction
from ir.spirv.translate.ordering import (
    ACQUIRE_BITS,
    RELEASE_BITS,
    MemoryModel,
    MemoryOperands,
    memory_operands,
)
from ir.spirv.translate.types import PHYSICAL, PointerType, Repeated, Struct, number_type
from ir.spirv.translate.values import (
    ZERO,
    Descriptor,
    Pointer,
    Registers,
    Texel,
    Value,
    conform,
    zero,
)
from ir.spirv.translate.variables import PushConstants, Variables
from ir.types import Type, f32, i32

_COMMON_CLASSES = (*BUFFER_CLASSES, PHYSICAL, StorageClass.Workgroup)  # which invocations share
_VOLATILE_SEMANTICS = 0x8000


class CodeContext(Context):
    """A context in which functions can be translated, because it has variables."""

    def __init__(
        self, definitions: Context, builder: PlacedBuilder, usage: Usage, contraction: Contraction
    ) -> None:
        super().__init__(definitions.annotations, builder)
        self.types, self.constants = definitions.types, definitions.constants
        self.derivative_group = definitions.derivative_group
        self.s.in_function = True
        self.loops: list[int] = []  # the merge block of each loop around the current block
        self.usage = usage
        self.contraction = contraction

    def declare_variables(self) -> None:
        self.variables = Variables(self, self.usage)
        self.access = self.variables.access
        self.memory_model = MemoryModel(self)
        self._volatile = _DecoratedPointers(self, Decoration.Volatile)
        self._coherent = _DecoratedPointers(self, Decoration.Coherent)

    @contextmanager
    def accessing(
        self, id: int, operands: MemoryOperands, atomic: Ordering | None = None
    ) -> Iterator[Value]:
        """Gives a pointer or an image.

        The accesses emitted meanwhile are as volatile and coherent as it is.
        """
        pointer = self.value(id)
        if isinstance(pointer, Pointer) and pointer.storage == PHYSICAL:
            pointer = self.access.aligned(pointer, operands.alignment)
        volatile = operands.volatile or self._volatile.covers(id)
        if isinstance(pointer, Descriptor | Texel):
            is_decorated = volatile or self._coherent.covers(id)
            self.s.volatile = volatile
            self.s.ordering = atomic or self.memory_model.of_access(operands, False, is_decorated)
        elif volatile and _can_change(pointer):
            self.s.volatile = True
            for target in pointer.targets:
                if isinstance(target, Registers):
                    self.usage.indexed.add(target.variable)  # only memory has accesses
        if isinstance(pointer, Pointer) and pointer.storage in _COMMON_CLASSES:
            is_shared = pointer.storage == StorageClass.Workgroup
            self.s.ordering = atomic or self.memory_model.of_access(
                operands, is_shared, volatile or self._coherent.covers(id)
            )
        yield pointer
        self.s.volatile, self.s.ordering = False, None

    def global_value(self, id: int) -> Value:
        if self.variables.is_global(id):
            return self.variables.global_pointer(id)
        value = super().global_value(id)
        is_undef = self.module.definitions[id].name == "Undef"
        if is_undef and isinstance(value, Imm | FlagImm | tuple):
            return self.variables.global_undef(id)
        return value


def _can_change(pointer: Pointer | PushConstants) -> bool:
    """Whether what a pointer points to can change.

    Push constants, built-ins and tables of constants cannot, and need not be in memory.
    """
    if isinstance(pointer, PushConstants):
        return False
    return pointer.storage in BUFFER_CLASSES or not any(t.read_only for t in pointer.targets)


CODE: Handlers[CodeContext] = Handlers()


@CODE.of("Variable")
def _variable(context: CodeContext, inst: Inst) -> Value:
    if inst.operands[0] != StorageClass.Function:
        raise MalformedError("a variable in a function must have the storage class Function")
    return context.variables.local_pointer(inst, in_loop=bool(context.loops))


@CODE.of("Undef")
def _undef(context: CodeContext, inst: Inst) -> Value:
    return context.variables.unset(context.result_type(inst))


@CODE.of("AccessChain", "InBoundsAccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")
def _access_chain(context: CodeContext, inst: Inst) -> Value:
    pointer, *indices = context.operands(inst)
    if isinstance(pointer, PushConstants) and indices:
        pointer = pointer.members[indices.pop(0).bits]
        pointer = pointer.part(pointer.type, pointer.targets[0].symbol.name)
    elif "Ptr" in inst.name:
        pointer = context.access.advance(pointer, indices.pop(0), _stride(context, inst))
    if indices and not pointer.path:
        pointer = pointer.part(pointer.type, context.annotations.names.get(inst.operands[0], ""))
    for index in indices:
        pointer = context.access.member(pointer, index)
    return pointer


def _stride(context: CodeContext, inst: Inst) -> int:
    type = context.type_of(inst.operands[0])
    assert isinstance(type, PointerType)
    return type.stride or type.pointee.size + -type.pointee.size % type.pointee.alignment


def _load_through(context: CodeContext, id: int, words: Sequence[int]) -> Value:
    with context.accessing(id, memory_operands(words, -1, writes=False)) as pointer:
        if isinstance(pointer, PushConstants):
            return tuple(map(context.access.load, pointer.members))
        if pointer.storage == StorageClass.UniformConstant:
            return context.variables.descriptors.load(pointer)
        return context.access.load(pointer)


@CODE.of("Load")
def _load(context: CodeContext, inst: Inst) -> Value:
    return _load_through(context, inst.operands[0], inst.operands[1:])


@CODE.of("Store")
def _store(context: CodeContext, inst: Inst) -> None:
    target, id, *operands = inst.operands
    fills = context.module.definitions[target].name == "Variable" and id in context.constants
    value = context.value(id)
    with context.accessing(target, memory_operands(operands, 0, writes=True)) as pointer:
        context.access.store(pointer, value, id if fills else 0)


@CODE.of("CopyMemory")
def _copy_memory(context: CodeContext, inst: Inst) -> None:
    """Translates OpCopyMemory. If it has one set of memory operands, that serves both pointers."""
    target, source, *operands = inst.operands
    value = _load_through(context, source, operands)
    with context.accessing(target, memory_operands(operands, 0, writes=True)) as pointer:
        context.access.store(pointer, value)


@CODE.of("ArrayLength")
def _array_length(context: CodeContext, inst: Inst) -> Value:
    s, pointer, member = context.s, context.value(inst.operands[0]), inst.operands[1]
    block = pointer.type
    assert isinstance(block, Struct)
    array = block.members[member]
    if not isinstance(array, Repeated) or array.length is not None:
        raise MalformedError("that member is not a run-time array")
    length = context.access.array_length(pointer, block.offsets[member], array.stride)
    return s.convert(length, number_type(context.result_type(inst)))


@CODE.of("Select")
def _select(context: CodeContext, inst: Inst) -> Value:
    condition, a, b = context.operands(inst)
    if not any(isinstance(item, Pointer | Descriptor) for item in flat(a)):
        return select(context, inst)
    access, type = context.access, context.result_type(inst)
    pairs = zip(*(access.scalars(conform(x, type)) for x in (a, b)), strict=True)
    return access.assemble(type, (choose(context.s, condition, x, y) for x, y in pairs))


@CODE.of("VectorExtractDynamic")
def _extract_dynamic(context: CodeContext, inst: Inst) -> Value:
    (vector, index), value = context.operands(inst), zero(context.result_type(inst))
    for when, component in zip(context.access.component(index, len(vector)), vector, strict=True):
        value = choose(context.s, when, component, value)
    return value


@CODE.of("VectorInsertDynamic")
def _insert_dynamic(context: CodeContext, inst: Inst) -> Value:
    vector, new, index = context.operands(inst)
    pairs = zip(context.access.component(index, len(vector)), vector, strict=True)
    return tuple(choose(context.s, when, new, old) for when, old in pairs)


@CODE.of("PtrEqual", "PtrNotEqual")
def _same_pointer(context: CodeContext, inst: Inst) -> Value:
    s, (a, b) = context.s, context.operands(inst)
    same_place = s.test("eq", context.access.position(a), context.access.position(b))
    same = s.combine("and", s.test("eq", a.selector, b.selector), same_place)
    return same if inst.name == "PtrEqual" else s.invert(same)


@CODE.of("PtrDiff")
def _pointer_difference(context: CodeContext, inst: Inst) -> Value:
    s, (a, b) = context.s, context.operands(inst)
    distance = view(s.op("sub", context.access.position(a), context.access.position(b)), i32)
    elements = s.op("quotient", distance, _stride(context, inst))
    return s.convert(elements, number_type(context.result_type(inst)))


@attrs.frozen
class _Atomic:
    opcode: str
    signedness: str = ""
    implied: int | None = None  # an operand that the instruction does not have


_ATOMICS = {
    "AtomicLoad": _Atomic("atomic_load"),
    "AtomicStore": _Atomic("atomic_store"),
    "AtomicExchange": _Atomic("atomic_exchange"),
    "AtomicCompareExchange": _Atomic("atomic_compare_exchange"),
    "AtomicCompareExchangeWeak": _Atomic("atomic_compare_exchange"),
    "AtomicIIncrement": _Atomic("atomic_add", implied=1),
    "AtomicIDecrement": _Atomic("atomic_sub", implied=1),
    **{f"AtomicI{op}": _Atomic(f"atomic_{op.lower()}") for op in ("Add", "Sub")},
    **{f"Atomic{op}": _Atomic(f"atomic_{op.lower()}") for op in ("And", "Or", "Xor")},
    **{f"AtomicF{op}EXT": _Atomic(f"atomic_{op.lower()}") for op in ("Add", "Min", "Max")},
    **{f"AtomicS{op}": _Atomic(f"atomic_{op.lower()}", "signed") for op in ("Min", "Max")},
    **{f"AtomicU{op}": _Atomic(f"atomic_{op.lower()}", "unsigned") for op in ("Min", "Max")},
}


@CODE.of(*_ATOMICS)
def _atomic(context: CodeContext, inst: Inst) -> Value:
    atomic, (pointer, _, _, *operands) = _ATOMICS[inst.name], context.operands(inst)
    declared = number_type(pointer.type)
    only_moves = atomic.opcode in ("atomic_load", "atomic_store", "atomic_exchange")
    type: Type = declared.unsigned if only_moves else declared
    type = getattr(type, atomic.signedness, type)
    if type.size < 4 or (type.is_float and type is not f32) or isinstance(pointer.type, Repeated):
        raise FeatureError(f"this atomic on {declared}, which Gen9 lacks")
    semantics, has_result = context.integer(inst.operands[2]), bool(inst.result_id)
    ordering = context.memory_model.of_operands(*inst.operands[1:3])
    if atomic.opcode == "atomic_compare_exchange":
        _, new, expected = operands
        semantics |= context.integer(inst.operands[3])  # those of a comparison that fails
        if ordering.semantics & ACQUIRES and not context.integer(inst.operands[3]) & ACQUIRE_BITS:
            ordering = Ordering(ordering.scope, ordering.semantics | Semantics.RELAXED_FAILURE)
        operands = [expected, new]
    elif atomic.implied is not None:
        operands = [Imm(atomic.implied, type)]
    if semantics & RELEASE_BITS:
        _emit_fence_for(context, ordering)
    sources = [view(operand, type) for operand in operands]
    volatile = MemoryOperands(volatile=bool(semantics & _VOLATILE_SEMANTICS))
    with context.accessing(inst.operands[0], volatile, ordering):
        if isinstance(pointer, Texel):
            old = _on_texel(context, atomic.opcode, pointer, type, has_result, sources)
        else:
            old = context.access.on_memory(
                atomic.opcode, pointer, 0, type if has_result else None, *sources
            )
    if semantics & ACQUIRE_BITS:
        _emit_fence_for(context, ordering)
    return view(old, declared) if has_result else None


def _on_texel(
    context: CodeContext, name: str, texel: Texel, type: Type, has_result: bool, data: list[Number]
) -> Number:
    opcode = IMAGE_ATOMICS[OPCODES[name]]
    if type.is_float or type not in opcode.types:
        raise FeatureError(f"this atomic on an image of {type}, which Gen9 lacks")
    operands = *texel.position, *data
    results = context.access.on_descriptors(opcode.name, [texel.image], has_result, type, *operands)
    return results[0] if results else ZERO


def _emit_fence_for(context: CodeContext, ordering: Ordering) -> None:
    """Emits the fence that carries out a neighbour's semantics. It has none of its own."""
    context.s.emit("fence", ordering=Ordering(ordering.scope))


@CODE.of("ControlBarrier")
def _control_barrier(context: CodeContext, inst: Inst) -> None:
    execution, memory, semantics = map(context.integer, inst.operands)
    if execution not in (Scope.Workgroup, Scope.Subgroup):
        raise FeatureError("a barrier of another scope than the workgroup or the subgroup")
    ordering = context.memory_model.of_control_barrier(inst)
    # Each barrier of the IR orders memory among those who meet at it. A wider scope needs a fence.
    if semantics and memory not in (execution, Scope.Subgroup, Scope.Invocation):
        _emit_fence_for(context, ordering)
    opcode = "barrier" if execution == Scope.Workgroup else "subgroup_barrier"
    context.s.emit(opcode, ordering=ordering)


@CODE.of("MemoryBarrier")
def _memory_barrier(context: CodeContext, inst: Inst) -> None:
    context.s.emit("fence", ordering=context.memory_model.of_operands(*inst.operands))


# Which pointers the module calls volatile or coherent

_CHAINS = ("AccessChain", "InBoundsAccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")


class _DecoratedPointers:
    """Follows a decoration, such as Volatile, from variables, members and parameters to pointers.

    A pointer that may have it counts as having it. So does a choice between such a pointer and a
    plain one, and a parameter that any call gives such a pointer.
    """

    def __init__(self, context: Context, decoration: Decoration) -> None:
        self._context, self._definitions = context, context.module.definitions
        notes = context.annotations
        self._decorated = {k for k in notes.decorations if notes.has(k, decoration)}
        self._holders = {key[0] for key in self._decorated if isinstance(key, tuple)}
        self._pointers: set[int] = set()
        if self._decorated:
            self._find_holders()
            self._find_pointers()

    def covers(self, pointer: int) -> bool:
        """Whether an image, or any part of what a pointer points to, has the decoration."""
        if not self._decorated:
            return False
        if self._is_image(pointer):
            return pointer in self._pointers
        return pointer in self._pointers or self._pointee(pointer) in self._holders

    def _find_holders(self) -> None:
        """Finds the types that have a decorated member at any depth."""
        for inst in self._context.module.instructions:
            if self._holders.intersection(_member_types(inst)):
                self._holders.add(inst.result_id)

    def _find_pointers(self) -> None:
        flows: dict[int, list[int]] = defaultdict(list)
        pending = [key for key in self._decorated if isinstance(key, int)]
        for source, target in self._flows():
            flows[source].append(target)
        for inst in self._context.module.instructions:
            self._context.visit(inst)
            if inst.name in _CHAINS and self._enters_decorated_member(inst):
                pending.append(inst.result_id)
        self._pointers = closure(pending, flows.__getitem__)

    def _flows(self) -> Iterator[tuple[int, int]]:
        """Pairs of an id and one that may be the same pointer, or point inside it.

        A function stands for what it returns, and a pointer type for the pointers of that type
        that are kept in memory or in composites.
        """
        parameters: dict[int, list[int]] = defaultdict(list)
        calls, function = [], 0
        for inst in self._context.module.instructions:
            self._context.visit(inst)
            words, result = inst.operands, inst.result_id
            sources: Sequence[int] = ()
            kept: Sequence[int] = ()
            match inst.name:
                case "Function":
                    function = result
                case "FunctionParameter":
                    parameters[function].append(result)
                case "FunctionCall":
                    calls.append(words)
                    sources = words[:1]
                case "ReturnValue":
                    yield words[0], function
                case name if name in _CHAINS or name in ("CopyObject", "ImageTexelPointer"):
                    sources = words[:1]
                case "Select":
                    sources = words[1:]
                case "Phi":
                    sources = words[::2]
                case "Load" if self._is_image(result):
                    sources = (words[0], inst.type_id)
                case "Load" | "CompositeExtract":
                    sources = (inst.type_id,)
                case "Store" | "Variable":
                    kept = words[1:2]
                case "CompositeInsert":
                    kept = words[:1]
                case "CompositeConstruct":
                    kept = words
            yield from ((source, result) for source in sources)
            yield from ((id, self._definitions[id].type_id) for id in kept)
        for callee, *arguments in calls:
            yield from zip(arguments, parameters[callee], strict=False)

    def _is_image(self, id: int) -> bool:
        return self._definitions[self._definitions[id].type_id].name == "TypeImage"

    def _pointee(self, pointer: int) -> int:
        return self._definitions[self._definitions[pointer].type_id].operands[1]

    def _enters_decorated_member(self, chain: Inst) -> bool:
        type = self._pointee(chain.operands[0])
        for index in chain.operands[2 if "Ptr" in chain.name else 1 :]:
            if type not in self._holders:
                break
            declaration, position = self._definitions[type], 0
            if declaration.name == "TypeStruct":
                member = self._context.constants[index]
                assert isinstance(member, Imm)
                if (type, position := member.bits) in self._decorated:
                    return True
            type = declaration.operands[position]
        return False


def _member_types(inst: Inst) -> Sequence[int]:
    if inst.name in ("TypeArray", "TypeRuntimeArray"):
        return inst.operands[:1]
    return inst.operands if inst.name == "TypeStruct" else ()
