"""The text of the console's answers."""

from __future__ import annotations

from typing import Any

import click
import numpy as np

from sim.tools.debugger.sources import source_line
from sim.tools.debugger.steps import line_of
from sim.tools.debugger.stops import Stop, placed, spell_lanes

_LANES_PER_ROW = 8
_MOST_ELEMENTS = 256


def _spelt(value: Any, as_hex: bool) -> str:
    """A float in hexadecimal is its bits."""
    if isinstance(value, np.bool_):
        return str(int(value))
    if as_hex and isinstance(value, np.generic):
        return f"{int.from_bytes(value.tobytes(), 'little'):#0{2 + 2 * value.itemsize}x}"
    return str(value)


def lanes_text(name: str, values: np.ma.MaskedArray[Any, Any], as_hex: bool, dims: bool) -> str:
    if values.ndim > 1:
        rows = (lanes_text(f"{name}[{n}]", row, as_hex, dims) for n, row in enumerate(values))
        return "\n".join(rows)
    inactive = np.ma.getmaskarray(values).tolist()
    texts = [_spelt(value, as_hex) for value in values.data]
    if not dims:
        texts = [f"({text})" if off else text for text, off in zip(texts, inactive, strict=True)]
    width = max(map(len, texts))
    cells = [
        click.style(text.rjust(width), dim=True) if dims and off else text.rjust(width)
        for text, off in zip(texts, inactive, strict=True)
    ]
    lines = (" ".join(cells[n:][:_LANES_PER_ROW]) for n in range(0, len(cells), _LANES_PER_ROW))
    return f"{name} = " + f"\n{' ' * len(name)}   ".join(lines)


def memory_text(name: str, values: Any, as_hex: bool) -> str:
    if not values.ndim:
        return f"{name} = {_spelt(values[()], as_hex)}"
    prefix = f"{name} = "
    return prefix + np.array2string(
        values,
        threshold=_MOST_ELEMENTS,
        prefix=prefix,
        formatter={"all": lambda value: _spelt(value, as_hex)},
    )


def _thread_text(stop: Stop) -> str:
    return f"workgroup {stop.workgroup}, thread {stop.thread}, {spell_lanes(stop.active)}"


def stop_text(stop: Stop) -> str:
    if stop.reason == "end":
        return str(stop)
    lines = [*map(str, stop.changes)]
    if stop.error:
        lines.append(f"error: {stop.error}")
    heading = {"interrupt": "interrupted in ", "start": "at the start of "}.get(stop.reason, "")
    if stop.breakpoint:
        heading = f"{stop.reason} {stop.breakpoint.number}, "
    lines.append(heading + _thread_text(stop))
    if line := line_of(stop.location):
        lines.append(f"{line[0]}:{line[1]}: {source_line(*line).strip()}".rstrip())
    offset = stop.location.byte_offset if stop.location else None
    lines.append(f"=> {'' if offset is None else f'{offset:#06x}  '}{stop.instruction}")
    return "\n".join(lines)


def backtrace_text(stop: Stop, kernel: str) -> str:
    if stop.reason == "end":
        return str(stop)
    functions = [kernel, *(call.function for call in stop.calls)]
    locations = [*(call.location for call in stop.calls), stop.location]
    frames = zip(reversed(functions), reversed(locations), strict=True)
    lines = [f"#{n} {name}" + f" at {at}" * bool(at) for n, (name, at) in enumerate(frames)]
    lines.append(f"{_thread_text(stop)} at {stop.instruction}, in block {stop.block}")
    lines += map(str, stop.waiting)
    return "\n".join(lines)


def lane_table(stop: Stop) -> str:
    if stop.reason == "end":
        return str(stop)
    states = dict.fromkeys(stop.active, "active")
    for waiting in stop.waiting:
        place = placed(waiting.location, waiting.instruction)
        states |= dict.fromkeys(waiting.lanes, f"waiting at {place}")
    return "\n".join(
        f"lane {lane:2}  invocation {id}  {states.get(lane, 'ended')}"
        for lane, id in enumerate(stop.invocations)
    )
