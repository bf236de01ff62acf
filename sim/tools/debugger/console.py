"""The console of `gen9sim debug`: gdb's commands on a `Debugger`, and their answers."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import click
import numpy as np
from numpy.typing import NDArray

import ir
from ir.text.tokens import suggest
from sim.errors import ArgumentError
from sim.lir.code import SpaceKind
from sim.tools.debugger import DEFAULT_LIMIT, Debugger
from sim.tools.debugger.names import ARCHITECTURE_REGISTERS, IR_REGISTERS
from sim.tools.debugger.results import (
    Stop,
    Trace,
    format_lanes,
    format_place,
    source_line,
    source_lines,
)
from sim.tools.debugger.steps import Line, line_of
from sim.tools.debugger.targets import at_line

_LISTED = 10
_WHO = re.compile(r"(.*?)\s*\b(?:(?:if|in)\s+)?(invocation|workgroup)\s+(?:==\s*)?(\S.*)")
_CONDITION = re.compile(r"(?:^|\s)if\b(?![-.:]|\s*$|\s+(?:invocation|workgroup)\b)")
_ELEMENTS = re.compile(r"(.+?)(?::([uif]\d+))?(?:\[([^\[\]]*)\])?")


class Command(NamedTuple):
    """A command of the console, with its names and its help."""

    names: tuple[str, ...]
    usage: str
    help: str
    repeats: bool = False  # on an empty line


COMMANDS = (
    Command(
        ("break", "b"),
        "[[FILE:]LINE | BLOCK | *OFFSET] [invocation X,Y,Z | workgroup X,Y,Z] [if CONDITION]",
        "Stop at a place; by default, here.",
    ),
    Command(
        ("watch",),
        "NAME[:TYPE][INDEX] | VARIABLE | REGISTER | FLAG [invocation X,Y,Z | workgroup X,Y,Z]",
        "Stop after an element or a register changes.",
    ),
    Command(("delete", "d"), "[NUMBER]...", "Delete breakpoints and watches; by default, all."),
    Command(("run", "r"), "", "Run from the start, with the buffers as they were."),
    Command(("continue", "c"), "[COUNT]", "Run to the next stop.", True),
    Command(("step", "s"), "[COUNT]", "Run this thread to another source line.", True),
    Command(("next", "n"), "[COUNT]", "As step, but over calls.", True),
    Command(("stepi", "si"), "[COUNT]", "Run one instruction.", True),
    Command(
        ("print", "p"),
        "[/x] VARIABLE | REGISTER | FLAG | NAME[:TYPE][INDEX or START:END]",
        "Show a value in each lane, or memory. Inactive lanes are dim, or in parentheses.",
    ),
    Command(("list", "l"), "[[FILE:]LINE]", "Show source, or instructions if there is none.", True),
    Command(("where", "bt", "backtrace"), "", "Show the calls, and where each lane is."),
    Command(
        ("info", "i"),
        "breakpoints | locals | registers | arf | lanes | memory",
        "List them. `arf` is the architecture registers.",
    ),
    Command(("trace",), "X,Y,Z [LIMIT]", "Show all that one invocation runs, in a run of its own."),
    Command(("help", "h"), "[COMMAND]", "Show this."),
    Command(("quit", "q", "exit"), "", "Leave."),
)


def _command(word: str) -> Command:
    found = [c for c in COMMANDS if word in c.names]
    found = found or [c for c in COMMANDS if word and c.names[0].startswith(word)]
    if len(found) != 1:
        hint = suggest(word, [c.names[0] for c in found or COMMANDS], "`help` lists the commands")
        raise ArgumentError(f"{'ambiguous' if found else 'unknown'} command {word!r}; {hint}")
    return found[0]


def _number(text: str, what: str) -> int:
    try:
        return int(text, 10 if text.strip().isdecimal() else 0)
    except ValueError:
        raise ArgumentError(f"{text!r} is not {what}; write a number") from None


def parse_id(text: str) -> list[int]:
    """Parses the id of an invocation or a workgroup, as `5` or `5,2,0`."""
    return [_number(part, "an id") for part in text.strip().strip("()").split(",")]


def _split_who(text: str) -> tuple[str, dict[str, Any]]:
    match = _WHO.fullmatch(text)
    return (match[1], {match[2]: parse_id(match[3])}) if match else (text, {})


class Console:
    """Carries out commands on a debugger, each by the method that has its name.

    `tracer(invocation, limit)` makes a trace from the arguments as they were at first.
    """

    def __init__(
        self, debugger: Debugger, tracer: Callable[[list[int], int], Trace], dims: bool
    ) -> None:
        self._debugger, self._control = debugger, debugger._control
        self._tracer, self._dims = tracer, dims
        self._repeat = ""
        self._listed: Line | None = None  # where `list` goes on
        self.has_quit = False

    def execute(self, line: str) -> None:
        """Carries out one line. Raises `ir.Error` for a command that cannot be carried out."""
        line = line.strip() or self._repeat
        if not line or line.startswith("#"):
            return
        self._repeat = ""
        word = re.split(r"[\s/]", line, maxsplit=1)[0]
        command, rest = _command(word), line[len(word) :].strip()
        if rest and not command.usage:
            raise ArgumentError(f"{command.names[0]} takes nothing after it")
        getattr(self, f"_{command.names[0]}")(rest)
        if command.repeats:
            self._repeat = word if command.names[0] == "list" else line

    def show_stop(self) -> None:
        self._listed = None
        click.echo(_format_stop(self._debugger.stop))

    def _break(self, text: str) -> None:
        text, *condition = _CONDITION.split(text, maxsplit=1)
        place, options = _split_who(text.strip())
        stop = self._debugger.stop
        if place.startswith("*"):
            options["offset"] = _number(place[1:], "a byte offset")
        elif re.fullmatch(r"(.*:)?\d+", place):
            options["line"] = place
        elif place:
            options["block"] = place
        elif not options and stop.location and stop.location.line:
            options["line"] = f"{stop.location.file}:{stop.location.line}"
        elif not options and stop.location:
            options["offset"] = stop.location.byte_offset
        click.echo(self._debugger.break_at(**options, condition=next(iter(condition), None)))

    def _watch(self, text: str) -> None:
        element, options = _split_who(text)
        name, type, index = self._elements(element)
        if (
            element
            and name.removeprefix("@") not in self._control.memories
            and (index is None or name in self._control.names.variables)
        ):
            click.echo(self._debugger.watch_register(_component(element, name, index), **options))
            return
        if index is None or "invocation" in options:
            raise ArgumentError("watch one element, as in `watch x[3]` or `watch x[3] workgroup 1`")
        indices = tuple(_number(each.strip(), "an index") for each in index.split(","))
        click.echo(self._debugger.watch(name, indices, type=type, **options))

    def _elements(self, text: str) -> tuple[str, ir.Type | None, str | None]:
        match = _ELEMENTS.fullmatch(text)
        if match is None or text in self._control.memories or text in self._control.names.variables:
            return text, None, None
        if match[2] and match[2] not in ir.Type.__members__:
            raise ArgumentError(
                f"unknown type {match[2]}; {suggest(match[2], ir.Type.__members__)}"
            )
        return match[1], ir.Type(match[2]) if match[2] else None, match[3]

    def _delete(self, text: str) -> None:
        if not text:
            self._debugger.delete()
        for number in [_number(word, "a breakpoint") for word in text.split()]:
            self._debugger.delete(number)

    def _run(self, _: str) -> None:
        if self._debugger.stop.reason != "start":
            self._debugger.restart()
        self._continue("")

    def _move(self, move: Callable[[], Stop], count: str, passes: tuple[str, ...]) -> None:
        times = _number(count or "1", "a count")
        if times < 1:
            raise ArgumentError(f"the count is {times}; give 1 or more")
        for _ in range(times):
            if move().reason not in passes:
                break
        self.show_stop()

    def _continue(self, text: str) -> None:
        self._move(self._debugger.resume, text, ("breakpoint", "watch"))

    def _step(self, text: str) -> None:
        self._move(self._debugger.step, text, ("step",))

    def _next(self, text: str) -> None:
        self._move(self._debugger.next, text, ("step",))

    def _stepi(self, text: str) -> None:
        self._move(self._debugger.step_instruction, text, ("step",))

    def _print(self, text: str) -> None:
        format, _, rest = text.partition(" ") if text.startswith("/") else ("", "", text)
        if format not in ("", "/x") or not (text := rest.strip()):
            raise ArgumentError("write `print NAME`, or `print/x NAME` for hexadecimal")
        name, type, index = self._elements(text)
        known = self._control.memories
        memory = known.get(name) or known.get(name.removeprefix("@"))
        if memory is None:
            if name in self._control.names.variables:
                text = _component(text, name, index)
            self._print_lanes(text, self._debugger.read(text), bool(format))
            return
        values = self._control.memory(name, type)
        has_lanes = memory.space.kind is SpaceKind.PRIVATE
        if index is not None:
            parts, shape = index.split(","), values.shape[has_lanes:]
            if len(parts) > len(shape):
                raise ArgumentError(f"{name} has no [{index}]; its shape is {shape}")
            subscripts = map(functools.partial(_subscript, name), parts, shape)
            values = values[(*[slice(None)] * has_lanes, *subscripts)]
        if has_lanes:
            values = values.reshape(len(values), -1) if values.ndim > 2 else values
            inactive = ~np.isin(np.arange(len(values)), self._debugger.stop.active)
            mask = np.broadcast_to(inactive, values.T.shape)
            self._print_lanes(text, np.ma.MaskedArray(values.T, mask), bool(format))
        else:
            is_scalar = memory.space.kind is SpaceKind.UNIFORM and values.size == 1
            click.echo(
                _format_memory(
                    text, values[0] if is_scalar and values.ndim else values, bool(format)
                )
            )

    def _print_lanes(
        self, name: str, values: np.ma.MaskedArray[Any, Any], as_hex: bool = False
    ) -> None:
        click.echo(format_lane_values(name, values, as_hex, self._dims), color=self._dims)

    def _list(self, text: str) -> None:
        here, steps = line_of(self._debugger.stop.location), self._control.steps
        if text:
            file, _, number = text.rpartition(":")
            first = min(at_line(steps, f"{file}:0", here)[0])
            file = (steps.all[first].line or ("", 0))[0]
            self._listed = file, _number(number, "a line") - _LISTED // 2
        elif self._listed is None:
            # Once the run has ended there is no present line, so the kernel's first serves.
            has_ended = self._debugger.stop.reason == "end"
            around = next((s.line for s in steps.all if s.line), None) if has_ended else here
            if around and source_lines(around[0]):
                self._listed = around[0], around[1] - _LISTED // 2
        if self._listed is None:
            self._list_instructions()
            return
        file, start = self._listed[0], max(self._listed[1], 1)
        if start > (count := len(source_lines(file))):
            raise ArgumentError(f"{file} has {count} lines" if count else f"cannot read {file}")
        for line in range(start, min(start + _LISTED, count + 1)):
            mark = "=>" if (file, line) == here else ""
            click.echo(f"{mark:2} {line:4}  {source_line(file, line)}".rstrip())
        self._listed = file, start + _LISTED

    def _list_instructions(self) -> None:
        session = self._control.session
        start = max(session.step - _LISTED // 2, 0)
        for number, step in enumerate(self._control.steps.all[start:][:_LISTED], start):
            mark = "=>" if number == session.step and session.stop.reason != "end" else ""
            click.echo(f"{mark:2} {format_place(step.place.location, step.place.instruction)}")

    def _where(self, _: str) -> None:
        click.echo(_format_backtrace(self._debugger.stop, self._control.launch.program.name))

    def _info(self, text: str) -> None:
        debugger = self._debugger
        topics = ("breakpoints", "watchpoints", "locals", "registers", "arf", "lanes", "memory")
        topic = next((topic for topic in topics if text and topic.startswith(text)), None)
        if topic in ("breakpoints", "watchpoints"):
            click.echo("\n".join(map(str, debugger.breakpoints)) or "no breakpoints or watches")
        elif topic in ("locals", "registers"):
            names = debugger.variables() if topic == "locals" else self._control.operands_here()
            for name in names:
                self._print_lanes(name, debugger.read(name))
            if not names:
                click.echo("no named variables" if topic == "locals" else "it uses no registers")
        elif topic == "arf":
            for name in ARCHITECTURE_REGISTERS if self._control.launch.binary else IR_REGISTERS:
                values = debugger.read(name)
                if values.dtype != bool and not name.startswith("acc"):  # it has no lanes
                    values = np.ma.MaskedArray(values.data)
                self._print_lanes(name, values, as_hex=":" not in name)
        elif topic == "lanes":
            click.echo(_format_lane_table(debugger.stop))
        elif topic == "memory":
            for name, (space, dtype, _) in self._control.memories.items():
                length = space.size // dtype.itemsize
                kind = "mapping" if space.kind is SpaceKind.ADDRESS else space.kind.name.lower()
                click.echo(f"{name}: {kind}, {length} of {dtype}")
        else:
            raise ArgumentError(f"write `info` and one of {_command('info').usage}")

    def _trace(self, text: str) -> None:
        words = re.sub(r"\s*,\s*", ",", text).split()
        if not 1 <= len(words) <= 2:
            raise ArgumentError("give an invocation's global id, as in `trace 37` or `trace 5,2`")
        limit = _number(words[1], "a limit") if words[1:] else DEFAULT_LIMIT
        click.echo(self._tracer(parse_id(words[0]), limit))

    def _help(self, text: str) -> None:
        for command in [_command(text)] if text else COMMANDS:
            click.echo(f"{', '.join(command.names)} {command.usage}".rstrip())
            click.echo(f"    {command.help}")

    def _quit(self, _: str) -> None:
        self.has_quit = True


def _component(text: str, name: str, index: str | None) -> str:
    """Respells `v[1]` as `v.1`."""
    return text if index is None else f"{name}.{_number(index, 'a component')}"


def _subscript(name: str, text: str, length: int) -> int | slice:
    start, is_range, end = (part.strip() for part in text.partition(":"))
    low = _number(start or ("0" if is_range else ""), "an index")
    high = _number(end or str(length), "an index") if is_range else low + 1
    if not 0 <= low < high <= length:
        raise ArgumentError(f"{name} has no [{text}]; it has {length} elements, counted from 0")
    return slice(low, high) if is_range else low


_LANES_PER_ROW = 8
_MOST_ELEMENTS = 256


def _format_value(value: Any, as_hex: bool) -> str:
    """Spells one value. In hexadecimal, a float shows its bits."""
    if isinstance(value, np.bool_):
        return str(int(value))
    if as_hex and isinstance(value, np.generic):
        return f"{int.from_bytes(value.tobytes(), 'little'):#0{2 + 2 * value.itemsize}x}"
    return str(value)


def format_lane_values(
    name: str, values: np.ma.MaskedArray[Any, Any], as_hex: bool, dims: bool
) -> str:
    """Spells a value in each lane. Inactive lanes are dim with `dims`, or else in parentheses."""
    if values.ndim > 1:
        rows = (
            format_lane_values(f"{name}[{n}]", row, as_hex, dims) for n, row in enumerate(values)
        )
        return "\n".join(rows)
    inactive = np.ma.getmaskarray(values).tolist()
    texts = [_format_value(value, as_hex) for value in values.data]
    if not dims:
        texts = [f"({text})" if off else text for text, off in zip(texts, inactive, strict=True)]
    width = max(map(len, texts))
    cells = [
        click.style(text.rjust(width), dim=True) if dims and off else text.rjust(width)
        for text, off in zip(texts, inactive, strict=True)
    ]
    lines = (" ".join(cells[n:][:_LANES_PER_ROW]) for n in range(0, len(cells), _LANES_PER_ROW))
    return f"{name} = " + f"\n{' ' * len(name)}   ".join(lines)


def _format_memory(name: str, values: NDArray[Any], as_hex: bool) -> str:
    if not values.ndim:
        return f"{name} = {_format_value(values[()], as_hex)}"
    prefix = f"{name} = "
    return prefix + np.array2string(
        values,
        threshold=_MOST_ELEMENTS,
        prefix=prefix,
        formatter={"all": lambda value: _format_value(value, as_hex)},
    )


def _format_thread(stop: Stop) -> str:
    return f"workgroup {stop.workgroup}, thread {stop.thread}, {format_lanes(stop.active)}"


def _format_stop(stop: Stop) -> str:
    if stop.reason == "end":
        return str(stop)
    lines = [*map(str, stop.changes)]
    if stop.error:
        lines.append(f"error: {stop.error}")
    heading = {"interrupt": "interrupted in ", "start": "at the start of "}.get(stop.reason, "")
    if stop.breakpoint:
        heading = f"{stop.reason} {stop.breakpoint.number}, "
    lines.append(heading + _format_thread(stop))
    if line := line_of(stop.location):
        lines.append(f"{line[0]}:{line[1]}: {source_line(*line).strip()}".rstrip())
    offset = stop.location.byte_offset if stop.location else None
    lines.append(f"=> {'' if offset is None else f'{offset:#06x}  '}{stop.instruction}")
    return "\n".join(lines)


def _format_backtrace(stop: Stop, kernel: str) -> str:
    if stop.reason == "end":
        return str(stop)
    functions = [kernel, *(call.function for call in stop.calls)]
    locations = [*(call.location for call in stop.calls), stop.location]
    frames = zip(reversed(functions), reversed(locations), strict=True)
    lines = [f"#{n} {name}" + f" at {at}" * bool(at) for n, (name, at) in enumerate(frames)]
    lines.append(f"{_format_thread(stop)} at {stop.instruction}, in block {stop.block}")
    lines += map(str, stop.waiting)
    return "\n".join(lines)


def _format_lane_table(stop: Stop) -> str:
    if stop.reason == "end":
        return str(stop)
    states = dict.fromkeys(stop.active, "active")
    for waiting in stop.waiting:
        place = format_place(waiting.location, waiting.instruction)
        states |= dict.fromkeys(waiting.lanes, f"waiting at {place}")
    return "\n".join(
        f"lane {lane:2}  invocation {id}  {states.get(lane, 'ended')}"
        for lane, id in enumerate(stop.invocations)
    )
