"""Python's expressions, on any mix of Python objects and kernel values."""

from __future__ import annotations

import abc
import ast
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from ir.build.kernel.arrays import Array, Pointer
from ir.build.kernel.builder import KernelBuilder
from ir.build.kernel.draft import Node, misuse
from ir.build.kernel.operands import plain
from ir.build.kernel.values import Value
from ir.build.kernel.vectors import Vector, map_components
from ir.build.python import text
from ir.build.python.effects import Effects, Reach, is_of_kernel, is_users
from ir.build.python.frames import Closure, Frame, signature_of
from ir.build.python.numbers import COMPARISONS, Binary, Number, Numbers, is_number, is_truth
from ir.build.python.paths import Names, Paths, Slot
from ir.build.python.shapes import Shape, Unusable, join, shape_of, shaped
from ir.build.python.source import assigned_names
from ir.build.python.tables import Tables
from ir.location import WALKED_LINE, Location
from ir.types import INTEGER_TYPES, i64, u32, u64

OPERATORS: dict[type, Binary] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_SIGNS: dict[type, Callable[[Any], Any]] = {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
# The builder's own control flow, and the Python that takes its place.
_REPLACED = {
    "var": "a plain variable, as in total = 0.0",
    "if_": "if c:",
    "elif_": "elif c:",
    "else_": "else:",
    "while_": "while c:",
    "loop": "while True:",
    "break_": "break",
    "continue_": "continue",
    "return_": "return",
    "function": "a plain def",
    "finish": "nothing, as calling the kernel gives its program",
}
_CHEAP = (
    *(ast.Name, ast.Constant, ast.Compare, ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.IfExp),
    *(ast.Tuple, ast.expr_context, ast.cmpop, ast.boolop, ast.unaryop),
    *(ast.Add, ast.Sub, ast.Mult, ast.BitAnd, ast.BitOr, ast.BitXor),
)

_location = functools.lru_cache(4096)(Location)


class Expressions(abc.ABC):
    """Evaluates expressions in the current `frame`, along the current path."""

    frame: Frame

    def __init__(self, numbers: Numbers, spent: dict[int, object]) -> None:
        self.numbers, self.k = numbers, numbers.k
        self.paths = Paths(numbers)
        self.effects = Effects(self.paths, spent)
        self.tables = Tables(self)
        self.call_sites: list[ast.AST] = []

    @abc.abstractmethod
    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """What a call gives."""

    @abc.abstractmethod
    def assign(self, target: ast.expr, value: Any) -> None:
        """Binds a target of an assignment or of a loop."""

    def at(self, node: ast.expr | ast.stmt) -> None:
        """Makes a node's line the place of the next instructions and errors."""
        WALKED_LINE.set(_location(self.frame.function.__code__.co_filename, node.lineno))

    def evaluate(self, node: ast.expr) -> Any:
        self.at(node)
        return getattr(self, f"_on_{type(node).__name__.lower()}", self.refuse)(node)

    def refuse(self, node: ast.AST) -> NoReturn:
        raise misuse(f"a kernel does not support `{ast.unparse(node).splitlines()[0]}`")

    def test(self, node: ast.expr) -> Value | bool:
        """The truth of an expression."""
        if isinstance(node, ast.BoolOp):
            self.at(node)
            parts = [(functools.partial(self.test, v), _is_cheap(v)) for v in node.values]
            return self.all_of(parts, isinstance(node.op, ast.And))  # type: ignore[no-any-return]
        return self.numbers.truth(self.evaluate(node))

    def iterate(self, items: Any) -> Iterator[Any]:
        """The items of something that Python can go through while building."""
        if isinstance(items, Array) and isinstance(length := self.call(len, [items], {}), int):
            return (items[n] for n in range(length))
        if isinstance(items, Value | Array):
            raise misuse(f"Python cannot go through {items!r} while building; write a for loop")
        return map(_usable, self.effects.follow(items) if isinstance(items, Iterator) else items)

    # Choices.

    def choose(
        self,
        holds: Value | bool,
        then: Callable[[], Any],
        otherwise: Callable[[], Any],
        cheap: bool,
    ) -> Any:
        """What `then() if holds else otherwise()` gives. `cheap` sides may both be computed."""
        if not isinstance(holds, Value):
            return then() if holds else otherwise()
        paths, numbers, line = self.paths, self.numbers, WALKED_LINE.get()
        if cheap:
            a, b = then(), otherwise()
            WALKED_LINE.set(line)
            shape = join(numbers, shape_of(numbers, a), shape_of(numbers, b))
            if isinstance(shape, Shape) and shape.type:
                return self._select(holds, a, b, shape)
            then, otherwise = (lambda: a), (lambda: b)
        result, label = Slot(Names(), "?"), paths.label("endif")
        other = Node("else", line)
        for block, side in (paths.branch(holds, other, label.node), then), (other, otherwise):
            paths.start(block, "conditional expression")
            paths.assign(result, side())
            WALKED_LINE.set(line)
            paths.jump(label)
            paths.take_back(label.trail)
            paths.close_scopes(label.depth)
        paths.place(label)
        result.owner.has_ended = True
        return _usable(result.get())

    def _select(self, holds: Value, a: Any, b: Any, shape: Shape) -> Any:
        if shape.identity is not None:
            return a
        if shape.type is bool and (b is False or a is True):
            return holds & a if b is False else holds | b
        chosen = self.k.select(holds, *(self.numbers.adopt(x, shape.type) for x in (a, b)))
        return shaped(self.numbers, shape, chosen)

    def all_of(self, parts: Sequence[tuple[Callable[[], Any], bool]], is_and: bool) -> Any:
        """The truth of `and` or `or`. Each part gives a truth, and says whether it is cheap."""
        holds: Any = is_and
        for part, cheap in parts:
            if not isinstance(holds, Value):
                if holds is not is_and:
                    break
                holds = part()
            elif cheap:
                if isinstance(other := part(), Value):
                    holds = holds & other if is_and else holds | other
                elif other is not is_and:
                    return other
            else:
                then, otherwise = (part, lambda: False) if is_and else (lambda: True, part)
                holds = self.choose(holds, then, otherwise, cheap=False)
        return holds

    def _on_boolop(self, node: ast.BoolOp, first: int = 0) -> Any:
        left, is_and = self.evaluate(node.values[first]), isinstance(node.op, ast.And)
        if first == len(node.values) - 1:
            return left
        holds, numbers = self.numbers.truth(left), self.numbers
        if not isinstance(holds, Value):
            return self._on_boolop(node, first + 1) if holds is is_and else left
        are_truths = [is_truth(left)]

        def go_on() -> Any:
            right = self._on_boolop(node, first + 1)
            are_truths.append(is_truth(right))
            return right if are_truths[0] else numbers.counted(right)

        def stop() -> Any:
            if not are_truths[0]:
                return left
            return not is_and if are_truths[1] else int(not is_and)

        cheap = all(map(_is_cheap, node.values[first + 1 :]))
        if is_and:
            return self.choose(holds, go_on, stop, cheap)
        if cheap:
            right = go_on()
            return self.choose(holds, stop, lambda: right, cheap)
        return self.choose(~holds, go_on, stop, cheap)

    def _on_ifexp(self, node: ast.IfExp) -> Any:
        holds = self.test(node.test)
        self.at(node)
        then, otherwise = (functools.partial(self.evaluate, s) for s in (node.body, node.orelse))
        return self.choose(holds, then, otherwise, _is_cheap(node.body) and _is_cheap(node.orelse))

    # Operators.

    def operate(self, operate: Binary, a: Any, b: Any) -> Any:
        """What a binary operator gives."""
        if isinstance(a, Vector) or isinstance(b, Vector):
            if operate is operator.matmul or a is None or b is None:
                return operate(a, b) if operate is operator.matmul else operate(0, None)
            if all(is_number(x) or isinstance(x, tuple | list) for x in (a, b)):
                return map_components(functools.partial(self.operate, operate), a, b)
        if isinstance(a, Value) or isinstance(b, Value):
            if is_number(a) and is_number(b):
                return self.numbers.binary(operate, a, b)
            if operate in (operator.eq, operator.ne) and (a is None or b is None):
                return operate is operator.ne
        name = operate.__name__.rstrip("_")
        for own, other, method in (a, b, f"__{name}__"), (b, a, f"__r{name}__"):
            if is_users(function := getattr(type(own), method, None)):
                return self.call(function, [own, other], {})
        if isinstance(a, tuple | list | str) and Reach([a, b]).is_of_kernel:
            if operate in COMPARISONS:
                return self._compare_sequences(operate, a, b)
            if isinstance(a, str) and operate is operator.mod:
                raise misuse("% cannot format a run-time value; write an f-string")
        result = operate(a, b)
        return self.paths.adopt(result) if isinstance(result, list | dict | set) else result

    def _compare_sequences(self, operate: Binary, a: Any, b: Any) -> Any:
        if not isinstance(b, list if isinstance(a, list) else tuple) or isinstance(a, str):
            raise misuse(f"cannot compare {a!r} with {b!r}")
        holds: Any = operate(len(a), len(b))
        for x, y in reversed(list(zip(a, b, strict=False))):
            same = self.numbers.truth(self.operate(operator.eq, x, y))
            if operate in (operator.eq, operator.ne):
                differing = functools.partial(operate, 0, 1)
            else:
                differing = functools.partial(self.operate, operate, x, y)
            holds = self.choose(same, functools.partial(_usable, holds), differing, cheap=True)
        return holds

    def _on_binop(self, node: ast.BinOp) -> Any:
        chain = [node]  # a long sum leans left, and must not use up Python's stack
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        result = self.evaluate(chain[-1].left)
        for link in reversed(chain):
            right = self.evaluate(link.right)
            self.at(link)
            result = self.operate(OPERATORS[type(link.op)], result, right)
        return result

    def negate(self, holds: Value | bool) -> Value | bool:
        return ~holds if isinstance(holds, Value) else not holds

    def _on_unaryop(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return self.negate(self.test(node.operand))
        return self.numbers.unary(_SIGNS[type(node.op)], self.evaluate(node.operand))

    def _on_compare(self, node: ast.Compare) -> Any:
        return self._compare_from(node, 0, self.evaluate(node.left))

    def _compare_from(self, node: ast.Compare, n: int, left: Any) -> Any:
        op, side = node.ops[n], node.comparators[n]
        is_member = isinstance(op, ast.In | ast.NotIn)
        right = (
            self._items(side.elts)
            if is_member and isinstance(side, ast.Set)
            else self.evaluate(side)
        )
        self.at(node)
        if is_member:
            result = self._contains(right, left)
            result = self.negate(result) if isinstance(op, ast.NotIn) else result
        elif isinstance(op, ast.Is | ast.IsNot):
            if is_number(left) and is_number(right) and Reach([left, right]).is_of_kernel:
                raise misuse("`is` cannot compare run-time numbers; write == or !=")
            result = (left is right) == isinstance(op, ast.Is)
        else:
            result = self.operate(OPERATORS[type(op)], left, right)
            result = plain(result) if is_number(result) and is_truth(result) else result
        if n + 1 == len(node.ops):
            return result
        rest = functools.partial(self._compare_from, node, n + 1, right)
        cheap = all(map(_is_cheap, node.comparators[n + 1 :]))
        return self.choose(self.numbers.truth(result), rest, lambda: False, cheap)

    def _contains(self, items: Any, thing: Any) -> Any:
        searched = items if isinstance(items, tuple | list | Array) else ()
        if not Reach([thing, searched]).is_of_kernel and not is_of_kernel(items):
            return self.call(operator.contains, [items, thing], {})
        truth, found = self.numbers.truth, self.operate
        is_whole = isinstance(thing, Value) and thing.type in INTEGER_TYPES
        if isinstance(items, range) and items.step == 1 and is_whole:
            return found(operator.ge, thing, items.start) & found(operator.lt, thing, items.stop)
        equals = [truth(found(operator.eq, thing, item)) for item in self.iterate(items)]
        return self.all_of([(functools.partial(_usable, e), True) for e in equals], is_and=False)

    # Names, attributes and items.

    def _on_constant(self, node: ast.Constant) -> Any:
        return node.value

    def _on_name(self, node: ast.Name) -> Any:
        return self.frame.read(node.id)

    def _on_namedexpr(self, node: ast.NamedExpr) -> Any:
        self.assign(node.target, value := self.evaluate(node.value))
        return value

    def _on_attribute(self, node: ast.Attribute) -> Any:
        owner = self.evaluate(node.value)
        self.at(node)
        return self.attribute(owner, node.attr)

    def attribute(self, owner: Any, name: str) -> Any:
        if isinstance(owner, KernelBuilder) and name in _REPLACED:
            raise misuse(f"k.{name} is not for an @ir.kernel; write {_REPLACED[name]}")
        if name == "cast" and is_number(owner):
            return functools.partial(self.numbers.cast, owner)
        if name in ("bitcast", "type") and is_number(owner):
            owner = self.numbers.typed(owner)
        if isinstance(found := getattr(type(owner), name, None), property) and is_users(found.fget):
            return self.call(found.fget, [owner], {})
        value = _usable(getattr(owner, name))
        if isinstance(owner, Array) and name in ("length", "size", "shape"):
            counts = [
                self.numbers.position(n) if isinstance(n, Value) else n
                for n in (value if name == "shape" else [value])
            ]
            return tuple(counts) if name == "shape" else counts[0]
        return value

    def _on_subscript(self, node: ast.Subscript) -> Any:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        self.at(node)
        return self.item(owner, index)

    def item(self, owner: Any, index: Any) -> Any:
        if is_users(function := getattr(type(owner), "__getitem__", None)):
            return self.call(function, [owner, index], {})
        if self.tables.takes(owner, index):
            return self.tables.read(owner, index)
        index = self.index(owner, index)
        if isinstance(owner, dict) and index not in owner:  # a defaultdict changes
            return self.call(operator.getitem, [owner, index], {})
        item = _usable(owner[index])
        return self.paths.adopt(item) if isinstance(index, slice) and type(item) is list else item

    def index(self, owner: Any, index: Any) -> Any:
        """An index in the form that its owner takes."""
        if isinstance(index, tuple):
            return tuple(self.index(owner, part) for part in index)
        if not is_of_kernel(owner):
            parts = (index.start, index.stop, index.step) if isinstance(index, slice) else (index,)
            if any(isinstance(part, Value) for part in parts):
                raise misuse(
                    f"a Python {type(owner).__name__} needs an index that is known while building; "
                    "copy its items into k.private(...), or pass them as an argument"
                )
            return index
        is_wide = isinstance(index, Number) and index.type in (u64, i64)
        if is_wide and not isinstance(owner, Pointer):
            return self.k.min(index.bitcast(u64), u32.highest).cast(u32)
        return self.numbers.counted(index)

    def _on_slice(self, node: ast.Slice) -> slice:
        return slice(
            *(part and self.evaluate(part) for part in (node.lower, node.upper, node.step))
        )

    # Calls and functions.

    def _on_call(self, node: ast.Call) -> Any:
        function, args = self.evaluate(node.func), self._items(node.args)
        kwargs: dict[str, Any] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            kwargs = dict(**kwargs, **({keyword.arg: value} if keyword.arg else value))
        self.at(node)
        self.call_sites.append(node)
        try:
            return self.call(function, args, kwargs)
        finally:
            self.call_sites.pop()

    def _on_lambda(self, node: ast.Lambda | ast.FunctionDef) -> Closure:
        frame: Frame | None = self.frame
        while frame:
            frame.is_captured, frame = True, frame.parent
        return Closure(node, self.frame, signature_of(node.args, self.evaluate), self.call)

    # Containers and strings.

    def _items(self, nodes: Sequence[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                items += self.iterate(self.evaluate(node.value))
            else:
                items.append(self.evaluate(node))
        return items

    def _on_tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self._items(node.elts))

    def _on_list(self, node: ast.List) -> Any:
        return self.paths.adopt(self._items(node.elts))

    def _on_set(self, node: ast.Set) -> Any:
        return self.call(set, [self._items(node.elts)], {})

    def _on_dict(self, node: ast.Dict) -> Any:
        made: dict[Any, Any] = {}
        for key, value in zip(node.keys, node.values, strict=True):
            if key is None:
                made.update(self.evaluate(value))
            else:
                index = self.index(made, self.evaluate(key))
                made[index] = self.evaluate(value)
        return self.paths.adopt(made)

    def _on_generatorexp(self, node: ast.GeneratorExp | ast.ListComp | ast.SetComp) -> Any:
        return self.comprehend(node.generators, node.elt, self.evaluate(node.generators[0].iter))

    def _on_listcomp(self, node: ast.ListComp) -> Any:
        return self.paths.adopt(list(self._on_generatorexp(node)))

    def _on_setcomp(self, node: ast.SetComp) -> Any:
        return self.call(set, [list(self._on_generatorexp(node))], {})

    def _on_dictcomp(self, node: ast.DictComp) -> Any:
        pair = ast.copy_location(ast.Tuple([node.key, node.value], ast.Load()), node)
        pairs = self.comprehend(node.generators, pair, self.evaluate(node.generators[0].iter))
        return self.paths.adopt({self.index({}, key): value for key, value in pairs})

    def comprehend(self, clauses: list[ast.comprehension], element: ast.expr, first: Any) -> Any:
        """A generator, whose outermost clause goes through `first`."""
        names = frozenset(assigned_names(clause.target for clause in clauses))
        frame = Frame(self.frame.function, self.frame, names)

        def generate(depth: int, items: Iterator[Any]) -> Iterator[Any]:
            for item in items:
                self.assign(clauses[depth].target, item)
                if not all(self._keeps(test) for test in clauses[depth].ifs):
                    continue
                if depth + 1 == len(clauses):
                    yield self.evaluate(element)
                else:
                    inner = self.evaluate(clauses[depth + 1].iter)
                    yield from generate(depth + 1, self.iterate(inner))

        items = generate(0, self.iterate(first))
        return self.paths.adopt(Comprehension(self, frame, items))

    def _keeps(self, test: ast.expr) -> bool:
        if isinstance(holds := self.test(test), Value):
            raise misuse(
                "a comprehension's `if` must be known while building; "
                "write `x if c else 0` as its element, or a for loop"
            )
        return holds

    def _on_joinedstr(self, node: ast.JoinedStr) -> Any:
        return text.simplest(text.joined(self._items(node.values)))

    def _on_formattedvalue(self, node: ast.FormattedValue) -> text.Text:
        value = self.evaluate(node.value)
        spec = str(self.evaluate(node.format_spec)) if node.format_spec else ""
        return text.shown(value, spec, chr(node.conversion) if node.conversion > 0 else None)


class Comprehension(Iterator[Any]):
    """A generator expression, which builds the code of each item when that is asked for."""

    def __init__(self, walk: Expressions, frame: Frame, items: Iterator[Any]) -> None:
        self._walk, self._frame, self._items = walk, frame, items

    def __next__(self) -> Any:
        walk, line = self._walk, WALKED_LINE.get()
        outer, walk.frame = walk.frame, self._frame
        try:
            item = next(self._items)
        except StopIteration:
            self._frame.names.has_ended = not self._frame.is_captured
            raise
        finally:
            walk.frame = outer
        WALKED_LINE.set(line)
        return item


def _usable(thing: Any) -> Any:
    if isinstance(thing, Unusable):
        raise thing.error()
    return thing


@functools.lru_cache(4096)
def _is_cheap(node: ast.expr) -> bool:
    """Whether to compute an expression needlessly costs little, and can neither fail nor show."""
    waiting: list[ast.AST] = [node]
    for inner in waiting:
        match inner:
            case ast.Subscript(ast.Attribute(ast.Name(), "shape"), ast.Constant()):
                pass
            case ast.Attribute(ast.Name(), "length" | "size"):
                pass
            case ast.Call(ast.Name("len" | "abs" | "min" | "max"), args, []):
                waiting += args
            case ast.BinOp(
                left, ast.Mod() | ast.FloorDiv() | ast.RShift() | ast.LShift(), ast.Constant()
            ):
                waiting.append(left)
            case _ if isinstance(inner, _CHEAP):
                waiting += ast.iter_child_nodes(inner)
            case _:
                return False
    return True
