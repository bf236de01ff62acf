"""Python's bytecode as expressions, stores and jumps that are the same in every version.

Only this module knows opcodes. One that it does not name is read from its effect on the stack, as
an operation on what it pops.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple, TypeAlias

import attrs

from ir.analysis.worklist import Worklist

Kind: TypeAlias = Literal[
    "constant",
    "name",
    "attribute",
    "item",
    "call",  # its parts are the callee and the arguments; `value` has the keywords, or None for `*`
    "binary",
    "tuple",
    "text",  # an f-string
    "chosen",  # its part, if control came through instruction `at`
    "exit",  # the `__exit__` of a `with`
    "other",
]


@attrs.define(eq=False, repr=False)
class Expression:
    """A value that instruction `at` computes.

    `path` spells a name, or an attribute or item of one.
    """

    kind: Kind
    at: int
    parts: tuple[Expression, ...] = ()
    value: Any = None
    path: str | None = None


class Store(NamedTuple):
    """An assignment, or a `del`."""

    target: Expression
    value: Expression


class Instruction(NamedTuple):
    """One step of the stack machine. `offset` is that of its first prefix."""

    name: str
    argument: Any
    offset: int
    raw: dis.Instruction


_NULL = Expression("other", 0)
_CLOSURE = 8  # the flag of a function that captures names
_PREFIXES = {"EXTENDED_ARG", "PRECALL"}
_IDLE = {"NOP", "NOT_TAKEN", "RESUME", "MAKE_CELL", "COPY_FREE_VARS", "TO_BOOL", "KW_NAMES"}
_GOTOS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_CONSTANTS = {"LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"}
if sys.version_info >= (3, 15):  # before that it loads only builtins, and `dis` gives their index
    _CONSTANTS.add("LOAD_COMMON_CONSTANT")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_SCOPES = ("FAST", "DEREF", "CLASSDEREF", "CLOSURE", "NAME", "GLOBAL")
_COLLECTING = {"LIST_APPEND", "LIST_EXTEND", "SET_ADD", "SET_UPDATE", "MAP_ADD"}
_COLLECTING |= {"DICT_UPDATE", "DICT_MERGE"}


def _instructions(code: CodeType) -> Iterator[Instruction]:
    """Splits the fused instructions, and gives one name to the variants of each."""
    prefix = None
    for raw in dis.get_instructions(code):
        name, offset = raw.opname, raw.offset if prefix is None else prefix
        prefix = offset if name in _PREFIXES else None
        words = name.split("_")
        if prefix is not None:
            continue
        if words[0] in ("LOAD", "STORE", "DELETE") and words[1] in _SCOPES:
            verbs = [word for word in words if word in ("LOAD", "STORE", "DELETE")]
            names = raw.argval if len(verbs) > 1 else [raw.argval]
            for verb, variable in zip(verbs, names, strict=True):
                yield Instruction(verb, variable, offset, raw)
        elif name in _CONSTANTS:
            yield Instruction("CONSTANT", raw.argval, offset, raw)
            if name == "RETURN_CONST":
                yield Instruction("RETURN_VALUE", None, offset, raw)
        elif name == "KW_NAMES":
            yield Instruction(name, code.co_consts[raw.arg or 0], offset, raw)
        else:
            yield Instruction("GOTO" if name in _GOTOS else name, raw.argval, offset, raw)


class Bytecode:
    """What the instructions of a code object do. Everything is listed by instruction number."""

    def __init__(self, code: CodeType) -> None:
        self.instructions = list(_instructions(code))
        self.offsets = [instruction.offset for instruction in self.instructions]
        self._numbers = {offset: n for n, offset in reversed(list(enumerate(self.offsets)))}
        self.successors: dict[int, list[int]] = {}
        self.handlers: dict[int, int] = {}  # where an exception goes
        self.operations: dict[int, Expression] = {}
        self.loads: dict[str, list[int]] = {}
        self.stores: dict[int, Store] = {}
        self.tests: dict[int, Expression] = {}
        self.results: list[Expression] = []  # what is returned or yielded
        self.entries: set[int] = set()  # the calls of `__enter__` that `with` statements make
        self.exits: dict[int, int] = {}  # each call of `__exit__`, and its entry
        self._stacks: dict[int, list[Expression]] = {0: []}
        self._waiting = Worklist([0])
        self._keywords: tuple[str, ...] = ()
        self._guards = {
            self._numbers[offset]: entry
            for entry in dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
            for offset in range(entry.start, entry.end, 2)
            if offset in self._numbers
        }
        for at in self._waiting:
            self._visit(at)
        del self._stacks, self._guards

    def is_idle(self, at: int) -> bool:
        """Whether an instruction does nothing but pass control on."""
        return self.instructions[at].name == "GOTO" or self.instructions[at].name in _IDLE

    def _visit(self, at: int) -> None:
        name, argument, offset, raw = self.instructions[at]
        stack, self.successors[at] = self._stacks.pop(at), []
        if guard := self._guards.get(self._numbers[offset]):
            handler = self.handlers[at] = self._numbers[guard.target]
            if handler not in self._stacks:
                self._arrive(at, handler, stack[: guard.depth] + [_NULL] * (1 + guard.lasti))
        if name == "GOTO":
            self._go(at, self._numbers[argument], stack)
        elif raw.opcode in _JUMPS:
            top = self.tests[at] = stack[-1] if stack else _NULL
            for target, jump in ((at + 1, False), (self._numbers[argument], True)):
                effect = dis.stack_effect(raw.opcode, raw.arg, jump=jump)
                pushed = [Expression("other", at, (top,))] * effect
                self._go(at, target, stack[: len(stack) + effect] + pushed)
            self.operations[at] = top
        elif name == "RETURN_VALUE":
            self.results.append(Expression("chosen", at, _pop(stack, 1)))
        elif name not in ("RAISE_VARARGS", "RERAISE"):
            self._execute(at, stack)
            self._go(at, at + 1, stack)

    def _go(self, at: int, target: int, stack: list[Expression]) -> None:
        self.successors[at].append(target)
        self._arrive(at, target, stack)

    def _arrive(self, at: int, target: int, stack: list[Expression]) -> None:
        if target in self.successors:
            return
        known = self._stacks.setdefault(target, stack)
        if known is stack:
            self._waiting.add(target)
        for depth, (old, new) in enumerate(zip(known, stack, strict=False)):
            if old is not new and _NULL not in (old, new):
                known[depth] = Expression("other", at, (old, Expression("chosen", at, (new,))))

    def _execute(self, at: int, stack: list[Expression]) -> None:
        name, argument, _, raw = self.instructions[at]
        effect = dis.stack_effect(raw.opcode, raw.arg)
        if name in _IDLE:
            self._keywords = argument if name == "KW_NAMES" else self._keywords
        elif name == "CONSTANT":
            stack.append(Expression("constant", at, (), argument))
        elif name == "PUSH_NULL":
            stack.append(_NULL)
        elif name == "COPY":
            stack.append(stack[-argument])
        elif name == "SWAP":
            stack[-1], stack[-argument] = stack[-argument], stack[-1]
        elif name == "LOAD":
            stack.append(self._load(Expression("name", at, (), argument, argument)))
            stack += [_NULL] * (raw.opname == "LOAD_GLOBAL" and effect - 1)
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            stack += [self._load(_attribute(at, _pop(stack, 1)[0], argument)), *[_NULL] * effect]
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and raw.argrepr == "[]"):
            stack.append(self._load(_item(at, *_pop(stack, 2))))
        elif name.startswith(("STORE", "DELETE")):
            self._store(at, stack, effect)
        elif name in ("CALL", "CALL_KW", "CALL_FUNCTION_EX"):
            self._call(at, stack, effect)
        elif name == "BEFORE_WITH":
            self.entries.add(at)
            self.operations[at] = Expression("other", at, _pop(stack, 1))
            stack += [Expression("exit", at), self.operations[at]]
        elif name == "LOAD_SPECIAL":
            manager = _pop(stack, 1)
            if raw.argrepr == "__enter__":
                self.entries.add(at + 1)
                stack[-2].at = at + 1
            kind: Kind = "exit" if raw.argrepr == "__exit__" else "other"
            stack += [Expression(kind, at, manager), _NULL]
        elif name in _COLLECTING:
            added = Expression("chosen", at, _pop(stack, -effect))
            stack[-argument].parts += (added,)
        elif name.startswith(("POP_", "END_FOR")):
            _pop(stack, -effect)
        else:
            self._operate(at, stack, effect)

    def _operate(self, at: int, stack: list[Expression], effect: int) -> None:
        name, _, _, raw = self.instructions[at]
        unpacks = name.startswith("UNPACK_")
        # From Python 3.15 on, GET_ITER leaves an index beside the iterator.
        parts = _pop(stack, 1 if unpacks or name == "GET_ITER" else max(0, 1 - effect))
        result = self.operations[at] = Expression("other", at, parts)
        if name in ("BINARY_OP", "COMPARE_OP"):
            result.kind, result.value = "binary", raw.argrepr
        elif name == "BUILD_TUPLE":
            result.kind = "tuple"
        elif name.startswith("FORMAT_") or name == "BUILD_STRING":
            result.kind = "text"
        elif name in ("MAKE_FUNCTION", "SET_FUNCTION_ATTRIBUTE") and (raw.arg or 0) & _CLOSURE:
            result.parts = (*parts[:-2], parts[-1])  # to capture a name is not to read it
        elif name == "YIELD_VALUE":
            self.results.append(Expression("chosen", at, parts))
        elif name.startswith(("MATCH_", "GET_LEN")) and not parts:
            result.parts = tuple(stack[-2:])
        if unpacks and parts[0].kind == "tuple" and len(parts[0].parts) == effect + 1:
            stack += reversed(parts[0].parts)
        else:
            stack += [result] * (effect + len(parts))

    def _load(self, load: Expression) -> Expression:
        self.operations[load.at] = load
        if load.path:
            self.loads.setdefault(load.path, []).append(load.at)
        return load

    def _store(self, at: int, stack: list[Expression], effect: int) -> None:
        name, argument, _, _ = self.instructions[at]
        operands = _pop(stack, 1 if name == "STORE" else -effect)
        self.operations[at] = Expression("other", at, operands)
        value, *rest = operands if name.startswith("STORE") else (_NULL, *operands)
        if not rest:
            target = Expression("name", at, (), argument, argument)
        elif name.endswith("ATTR"):
            target = _attribute(at, rest[0], argument)
        else:
            key = rest[1] if len(rest) == 2 else Expression("other", at, tuple(rest[1:]))
            target = _item(at, rest[0], key)
        self.stores[at] = Store(target, value)

    def _call(self, at: int, stack: list[Expression], effect: int) -> None:
        name, count, _, _ = self.instructions[at]
        keywords: tuple[str, ...] | None
        keywords, self._keywords = self._keywords, ()
        if name == "CALL_KW":
            keywords = stack.pop().value
        elif name == "CALL_FUNCTION_EX":
            keywords, count = None, -1 - effect
        parts = tuple(part for part in _pop(stack, count + 2) if part is not _NULL) or (_NULL,)
        if parts[0].kind == "exit":
            self.exits[at] = parts[0].at
        self.operations[at] = Expression("call", at, parts, keywords)
        stack.append(self.operations[at])


def _pop(stack: list[Expression], count: int) -> tuple[Expression, ...]:
    """Pops values off the stack. A generator starts by popping a value that nothing pushed."""
    return tuple(reversed([stack.pop() if stack else _NULL for _ in range(count)]))


def _attribute(at: int, owner: Expression, name: str) -> Expression:
    return Expression("attribute", at, (owner,), name, owner.path and f"{owner.path}.{name}")


def _item(at: int, owner: Expression, key: Expression) -> Expression:
    spelt = repr(key.value) if key.kind == "constant" else key.path
    path = f"{owner.path}[{spelt}]" if owner.path and spelt else None
    return Expression("item", at, (owner, key), None, path)
