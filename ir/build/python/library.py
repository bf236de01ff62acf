"""Python's builtins and `math`, and numpy's functions on scalars, as the builder's operations."""

from __future__ import annotations

import builtins
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import attrs

from ir.build.kernel.arrays import Array
from ir.build.kernel.builder import KernelBuilder
from ir.build.kernel.control import copies_asked
from ir.build.kernel.draft import misuse
from ir.build.kernel.operands import number_type, plain
from ir.build.kernel.values import Value
from ir.build.kernel.vectors import Vector
from ir.build.python import text
from ir.build.python.effects import Reach, is_of_kernel
from ir.build.python.expressions import OPERATORS
from ir.build.python.loops import Counted
from ir.build.python.numbers import Number, is_number
from ir.build.python.paths import Names, Slot
from ir.types import FLOAT_TYPES, Type, f32, i32, u32

if TYPE_CHECKING:
    from ir.build.python.statements import Interpreter

_NOTHING: Any = object()
_IDS = ("global_id", "local_id", "workgroup_id", "local_index", "subgroup_id", "subgroup_lane")
_COUNTS = ("num_workgroups", "subgroup_size", "num_subgroups")
# Where `math` or numpy has another word than the builder's.
_SPELLINGS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "deg2rad": "radians",
    "rad2deg": "degrees",
    "around": "round",
    "fabs": "abs",
    "absolute": "abs",
    "rint": "round_even",
    "where": "select",
    "minimum": "min",
    "maximum": "max",
    "clip": "clamp",
}
# numpy's names for Python's operators.
_UFUNCS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
}
_BY_IDENTITY = (set, frozenset, hash, id, repr, ascii, type)  # they would not see a value's number


class Library:
    """The functions that mean something else, or something more, inside a kernel."""

    def __init__(self, walk: Interpreter) -> None:
        self.walk, self.numbers, self.k = walk, walk.numbers, walk.k

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """What a call gives, or NotImplemented if Python should make it."""
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if isinstance(owner, KernelBuilder):
            return self._call_builder(function, name, args, kwargs)
        if is_of_kernel(owner) or is_of_kernel(function):
            return function(*args, **kwargs)
        if isinstance(function, Type):
            return self._convert(function, *args, **kwargs)
        if type(owner) is list and name == "append":  # often, so without a copy of the list
            self.walk.effects.require_settled(owner)
            function(*args, **kwargs)
            return self.walk.paths.undos.append(owner.pop)
        is_builtin = getattr(builtins, name, None) is function
        if is_builtin and (own := getattr(self, f"_any_{name}", None)):
            return own(*args, **kwargs)
        if not Reach([*args, *kwargs.values()]).is_of_kernel:
            return NotImplemented
        is_builtin = is_builtin or function in (functools.reduce, math.prod)
        if is_builtin and (own := getattr(self, f"_on_{name}", None)):
            return own(*args, **kwargs)
        if function in OPERATORS.values():
            return self.walk.operate(function, *args)
        if function is str.format or (isinstance(owner, str) and name == "format"):
            return text.formatted(*([] if owner is None else [owner]), *args, **kwargs)
        if isinstance(owner, str) and name == "join":
            return text.simplest(text.joined(self.walk.iterate(*args), owner))
        is_lookup = (
            isinstance(owner, dict | set) and name != "update" and Reach(args[:1]).is_of_kernel
        )
        if function in (set, frozenset) and not Reach(items := self._any_list(*args)).is_of_kernel:
            return self.walk.paths.adopt(function(items))
        if is_lookup or function in _BY_IDENTITY:
            raise misuse(f"{name} needs a value that is known while building")
        module = getattr(function, "__module__", None) or type(function).__module__
        are_numbers = all(is_number(x) or isinstance(x, Vector) for x in args)
        if module.startswith(("math", "numpy")) and are_numbers:
            if kwargs:
                raise misuse(f"{name} takes no {next(iter(kwargs))}= with a run-time value")
            return self._call_math(module, name, function, args)
        return NotImplemented

    def _call_builder(self, method: Any, name: str, args: Sequence[Any], kwargs: Any) -> Any:
        numbers = self.numbers
        if name == "range":
            return self._counted(*args, **kwargs)
        if name in ("print", "assert_") and args and isinstance(args[-1], text.Text):
            args = [*args[:-1], args[-1].format, *args[-1].values]
        if not kwargs and all(map(is_number, args)) and any(isinstance(x, Value) for x in args):
            if name in ("min", "max") and len(args) == 2:
                return numbers.binary(min if name == "min" else max, *args)
            if name == "clamp" and len(args) == 3:
                return self._on_min(self._on_max(*args[:2]), args[2])
            if name == "select" and len(args) == 3:
                return self.walk.choose(
                    numbers.truth(args[0]), lambda: args[1], lambda: args[2], True
                )
        result = method(*args, **kwargs)
        if name == "local_id":
            return numbers.position(
                result, 0, self.k.workgroup_size[[*args, *kwargs.values(), 0][0]] - 1
            )
        if name == "local_index":
            return numbers.position(result, 0, math.prod(self.k.workgroup_size) - 1)
        return numbers.position(result, int(name in _COUNTS)) if name in _IDS + _COUNTS else result

    def _call_math(self, module: str, name: str, function: Any, args: Sequence[Any]) -> Any:
        for type in Type if module != "math" else ():
            if function is type.dtype.type:
                return self._convert(type, *args)
        own = _SPELLINGS.get(name, name)
        if module == "math":
            if name in ("floor", "ceil", "trunc"):  # they give ints
                return self._on_int(self._rounded(getattr(self.k, name), *args))
            if name == "pow":
                return self._on_pow(*map(self._on_float, args))
            if name == "log" and len(args) == 2:
                logs = [self.walk.call(math.log2, [x], {}) for x in args]
                return self.walk.operate(operator.truediv, *logs)
            floats = 1 if name == "ldexp" else len(args)
            args = [*map(self._on_float, args[:floats]), *args[floats:]]
        elif name in _UFUNCS:
            return self.walk.operate(_UFUNCS[name], *args)
        if name == "log10":
            return self.walk.operate(operator.mul, self.k.log2(*args), math.log10(2))
        if name == "remainder" or not hasattr(KernelBuilder, own):
            raise misuse(
                f"{module}.{name} cannot take a run-time value; "
                "help(ir.KernelBuilder) lists the functions that can"
            )
        return self.walk.call(getattr(self.k, own), args, {})

    def _rounded(self, round: Callable[[Any], Value], x: Any) -> Any:
        return round(x) if x.type is not bool and x.type.is_float else x

    # Ranges.

    def _counted(
        self, start: Any, stop: Any = None, step: Any = 1, *, type: Any = None, unroll: Any = None
    ) -> Counted:
        start, stop = (0, start) if stop is None else (start, stop)
        type = type and number_type(type)
        start, stop, step = map(plain, (start, stop, step))
        return Counted(start, stop, step, type=type, unroll=copies_asked(unroll), is_asked=True)

    def _on_range(self, *bounds: Any) -> Counted:
        return attrs.evolve(self._counted(*bounds), is_asked=False)

    def countable(self, items: Any) -> Counted | None:
        """An array or a range as what a loop of the kernel can count through."""
        if isinstance(items, Array):
            return Counted(0, self._any_len(items), item=functools.partial(self.walk.item, items))
        if isinstance(items, range):
            return Counted(items.start, items.stop, items.step)
        return items if isinstance(items, Counted) else None

    def _from_zero(self, items: Any) -> Counted:
        """The same items, counted from 0 in steps of 1."""
        counted, operate = self.countable(items), self.walk.operate
        if counted is None or isinstance(counted.step, Value):
            raise misuse("this takes only arrays, and ranges with a constant step, at run time")
        start, stop, step = (self._as_int(x) for x in (counted.start, counted.stop, counted.step))
        if isinstance(start, int) and (start, step) == (0, 1):
            return counted
        span = operate(operator.sub, *((stop, start) if step > 0 else (start, stop)))
        count = operate(operator.floordiv, operate(operator.add, span, abs(step) - 1), abs(step))

        def item(n: Any) -> Any:
            return counted.item(operate(operator.add, start, operate(operator.mul, n, step)))

        return attrs.evolve(counted, start=0, stop=count, step=1, item=item)

    def _as_int(self, x: Any) -> Any:
        x = self.numbers.signed(x)
        is_count = isinstance(x, Value) and x.type is u32 and not isinstance(x, Number)
        return self.numbers.position(x) if is_count else x

    def _is_counted(self, *sources: Any) -> bool:
        """Whether some items are arrays and ranges, and perhaps too many to go through here."""
        counted = [self.countable(items) for items in sources]
        return bool(sources) and all(c and (c.constant is None or c.constant[32:]) for c in counted)

    def _lazily(self, items: Iterator[Any]) -> Any:
        return self.walk.paths.adopt(items)

    def _any_enumerate(self, iterable: Any, start: Any = 0) -> Any:
        add = functools.partial(self.walk.operate, operator.add, start)
        if not self._is_counted(iterable):
            return self._lazily((add(n), x) for n, x in enumerate(self.walk.iterate(iterable)))
        counted = self._from_zero(iterable)
        return attrs.evolve(counted, item=lambda n: (add(n), counted.item(n)))

    def _any_zip(self, *sources: Any, strict: bool = False) -> Any:
        if not self._is_counted(*sources) or strict:
            return self._lazily(zip(*map(self.walk.iterate, sources), strict=strict))
        parts = [self._from_zero(items) for items in sources]
        count = self._on_min([part.stop for part in parts])
        return Counted(0, count, item=lambda n: tuple(part.item(n) for part in parts))

    def _any_reversed(self, items: Any) -> Any:
        if isinstance(items, range):
            return items[::-1]
        if not (counted := self.countable(items)):
            return self._lazily(reversed(items))
        if isinstance(counted.step, Value) or counted.step != 1:
            counted = self._from_zero(counted)
        last, before = (
            self.walk.operate(operator.sub, self._as_int(end), 1)
            for end in (counted.stop, counted.start)
        )
        return attrs.evolve(counted, start=last, stop=before, step=-1)

    def _any_len(self, items: Any) -> Any:
        if isinstance(items, Array):
            shape = hasattr(items, "shape") and self.walk.attribute(items, "shape")
            return shape[0] if shape else self.walk.attribute(items, "length")
        return len(items)

    # Numbers.

    def _convert(self, type: Type, x: Any, /) -> Value:
        return self.numbers.cast(x, type)

    def _on_abs(self, x: Any) -> Any:
        return self.numbers.unary(abs, x)

    def _on_bool(self, x: Any) -> Any:
        return self.numbers.truth(x)

    def _on_int(self, x: Any) -> Any:
        x = self.numbers.counted(x)
        return x.cast(i32) if x.type.is_float else self.numbers.whole(x)

    def _on_float(self, x: Any) -> Any:
        x = self.numbers.counted(x)
        if not isinstance(x, Value):
            return float(x)
        if isinstance(x, Number):
            held = self.numbers.float
            return self.numbers.make(self.numbers.convert(x, held.type), held)
        return x if x.type in FLOAT_TYPES else x.cast(f32)

    def _on_round(self, x: Any, ndigits: None = None) -> Any:
        if ndigits is not None:
            raise misuse("round takes no digits at run time; write k.round_even(x * 100) / 100")
        return self._on_int(self._rounded(self.k.round_even, x))

    def _on_divmod(self, a: Any, b: Any) -> Any:
        return self.walk.operate(operator.floordiv, a, b), self.walk.operate(operator.mod, a, b)

    def _on_pow(self, a: Any, b: Any, mod: None = None) -> Any:
        if mod is not None:
            raise misuse("pow takes no modulus at run time; write a loop that squares")
        return self.walk.operate(operator.pow, a, b)

    def _any_isinstance(self, thing: Any, kinds: Any) -> bool:
        if isinstance(thing, Value) and not isinstance(thing, kinds):
            thing = False if thing.type is bool else 0.0 if thing.type.is_float else 0
        return isinstance(thing, kinds)

    # Folds.

    def _on_reduce(self, function: Any, items: Any, initial: Any = _NOTHING) -> Any:
        def step(a: Any, b: Any) -> Any:
            return self.walk.call(function, [a, b], {})

        start = [] if initial is _NOTHING else [initial]
        return functools.reduce(step, self.walk.iterate(items), *start)

    def _on_sum(self, items: Any, /, start: Any = _NOTHING) -> Any:
        return self._fold(operator.add, items, start, 0)

    def _on_prod(self, items: Any, /, *, start: Any = _NOTHING) -> Any:
        return self._fold(operator.mul, items, start, 1)

    def _fold(self, operate: Any, items: Any, total: Any, neutral: int) -> Any:
        for item in self.walk.iterate(items):
            if total is _NOTHING and is_number(item):
                total = self.numbers.counted(item)
            else:
                total = self.walk.operate(operate, neutral if total is _NOTHING else total, item)
        return neutral if total is _NOTHING else total

    def _extreme(self, pick: Any, *args: Any, key: Any = None, default: Any = _NOTHING) -> Any:
        walk, items = self.walk, list(self.walk.iterate(args[0]) if len(args) == 1 else args)
        if not items:
            return pick(items) if default is _NOTHING else default
        if key is None and all(map(is_number, items)):
            return functools.reduce(functools.partial(self._pick, pick), items)
        pairs = [(walk.call(key, [item], {}) if key else item, item) for item in items]

        def better(a: Any, b: Any) -> Any:
            wins = walk.operate(operator.lt if pick is min else operator.gt, b[0], a[0])
            return walk.choose(self.numbers.truth(wins), lambda: b, lambda: a, cheap=True)

        return functools.reduce(better, pairs)[1]

    def _pick(self, pick: Any, a: Any, b: Any) -> Any:
        is_late = isinstance(a, Value) or isinstance(b, Value)
        return self.numbers.binary(pick, a, b) if is_late else pick(a, b)

    _on_min = functools.partialmethod(_extreme, min)
    _on_max = functools.partialmethod(_extreme, max)

    def _all(self, is_and: bool, items: Any) -> Any:
        """Stops at the first item that decides, as later ones may be unsafe to compute."""
        walk, paths, rest = self.walk, self.walk.paths, self.walk.iterate(items)
        if not isinstance(items, Iterator):
            return walk.all_of(
                [(functools.partial(self.numbers.truth, x), True) for x in rest], is_and
            )
        result, label = Slot(Names(), "?"), paths.label("decided")
        paths.assign(result, not is_and)
        for item in rest:
            holds = self.numbers.truth(item)
            if isinstance(holds, Value):
                paths.jump_if(~holds if is_and else holds, label)
            elif holds is not is_and:
                break
        else:
            paths.assign(result, is_and)
        paths.jump(label)
        paths.place(label)
        result.owner.has_ended = True
        return result.get()

    _on_all = functools.partialmethod(_all, True)
    _on_any = functools.partialmethod(_all, False)

    def _on_map(self, function: Any, *sources: Any) -> Any:
        rows = zip(*map(self.walk.iterate, sources), strict=False)
        return self._lazily(self.walk.call(function, row, {}) for row in rows)

    def _any_list(self, items: Any = ()) -> Any:
        return self.walk.paths.adopt(list(self.walk.iterate(items)))

    def _any_tuple(self, items: Any = ()) -> Any:
        return tuple(self.walk.iterate(items))

    # Text.

    def _on_str(self, thing: Any) -> Any:
        return text.simplest(text.shown(thing))

    def _on_format(self, thing: Any, spec: str = "") -> Any:
        return text.simplest(text.shown(thing, spec))

    def _any_print(
        self, *things: Any, sep: str | None = " ", flush: bool = False, **other: Any
    ) -> None:
        if other:
            raise misuse(f"a kernel prints whole lines, and takes no {next(iter(other))}=")
        line = text.joined(things, " " if sep is None else sep)
        self.k.print(line.format, *line.values)
