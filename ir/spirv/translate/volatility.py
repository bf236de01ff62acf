"""Finds the accesses that a module calls volatile."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from ir.operands import Imm
from ir.spirv.enums import Decoration
from ir.spirv.module import Inst
from ir.spirv.translate.context import Context

_VOLATILE_OPERAND = 0x1
# Aligned, MakePointerAvailable, MakePointerVisible and INTEL's alias lists each take a word.
_OPERANDS_WITH_A_WORD = 0x2 | 0x8 | 0x10 | 0x10000 | 0x20000
_CHAINS = ("AccessChain", "InBoundsAccessChain", "PtrAccessChain", "InBoundsPtrAccessChain")


def volatile_operands(words: Sequence[int]) -> list[bool]:
    """Whether each set of memory operands says Volatile. No set at all counts as one."""
    found, at = [], 0
    while at < len(words):
        found.append(bool(words[at] & _VOLATILE_OPERAND))
        at += 1 + (words[at] & _OPERANDS_WITH_A_WORD).bit_count()
    return found or [False]


class Volatility:
    """Follows the Volatile decoration from variables, members and parameters to pointers.

    A pointer that may be volatile is: so is a choice between a volatile pointer and a plain one,
    and a parameter that any call gives a volatile one.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._definitions = context, context.module.definitions
        notes = context.annotations
        self._decorated = {k for k in notes.decorations if notes.has(k, Decoration.Volatile)}
        self._holders = {key[0] for key in self._decorated if isinstance(key, tuple)}
        self._pointers: set[int] = set()
        if self._decorated:
            self._find_holders()
            self._find_pointers()

    def covers(self, pointer: int) -> bool:
        """Whether any part of what a pointer points to is volatile."""
        if not self._decorated:
            return False
        return pointer in self._pointers or self._pointee(pointer) in self._holders

    def _find_holders(self) -> None:
        """They are the types that have a volatile member at any depth."""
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
            if inst.name in _CHAINS and self._enters_volatile_member(inst):
                pending.append(inst.result_id)
        while pending:
            if (id := pending.pop()) not in self._pointers:
                self._pointers.add(id)
                pending += flows[id]

    def _flows(self) -> Iterator[tuple[int, int]]:
        """From an id to one that may be the same pointer, or point inside it.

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
                case name if name in _CHAINS or name == "CopyObject":
                    sources = words[:1]
                case "Select":
                    sources = words[1:]
                case "Phi":
                    sources = words[::2]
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

    def _pointee(self, pointer: int) -> int:
        return self._definitions[self._definitions[pointer].type_id].operands[1]

    def _enters_volatile_member(self, chain: Inst) -> bool:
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
