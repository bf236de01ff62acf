"""Whether two pointer types point to types that logically match."""

from __future__ import annotations

from collections import defaultdict

from ir.spirv.validation.context import Context

_Decorations = set[tuple[int | None, tuple[int, ...]]]  # each with its member, if it has one


class LogicalMatcher:
    """Arrays and structs match part by part, if the given one has the wanted one's decorations."""

    def __init__(self, context: Context) -> None:
        self._definitions = context.definitions
        self._decorations = _decorations(context)
        self._known: dict[tuple[int, int], bool] = {}

    def pointers(self, given: int, wanted: int) -> bool:
        if (given, wanted) not in self._known:
            self._known[given, wanted] = self._pointers(given, wanted)
        return self._known[given, wanted]

    def _pointers(self, given: int, wanted: int) -> bool:
        a, b = self._definitions[given], self._definitions[wanted]
        if not (a.name == b.name == "TypePointer" and self._is_decorated_as(given, wanted)):
            return False
        pending = [(a.operands[1], b.operands[1])]
        seen = set()
        while pending:
            given, wanted = pair = pending.pop()
            if given == wanted or pair in seen:
                continue
            seen.add(pair)
            a, b = self._definitions[given], self._definitions[wanted]
            if a.name != b.name or not self._is_decorated_as(given, wanted):
                return False
            if a.name == "TypeArray" and a.operands[1] == b.operands[1]:
                pending.append((a.operands[0], b.operands[0]))
            elif a.name == "TypeStruct" and len(a.operands) == len(b.operands):
                pending += zip(a.operands, b.operands, strict=True)
            else:
                return False
        return True

    def _is_decorated_as(self, given: int, wanted: int) -> bool:
        return self._decorations[given] >= self._decorations[wanted]


def _decorations(context: Context) -> defaultdict[int, _Decorations]:
    found: defaultdict[int, _Decorations] = defaultdict(set)
    for name in ("Decorate", "DecorateId", "DecorateString"):
        for inst in context.by_name[name]:
            found[inst.operands[0]].add((None, inst.operands[1:]))
    for name in ("MemberDecorate", "MemberDecorateString", "MemberDecorateIdEXT"):
        for inst in context.by_name[name]:
            found[inst.operands[0]].add((inst.operands[1], inst.operands[2:]))
    for inst in context.by_name["GroupDecorate"]:
        for target in inst.operands[1:]:
            found[target] |= found[inst.operands[0]]
    for inst in context.by_name["GroupMemberDecorate"]:
        for target, member in zip(inst.operands[1::2], inst.operands[2::2], strict=True):
            found[target] |= {(member, words) for _, words in found[inst.operands[0]]}
    return found
