"""Hands out what a thread receives when it starts, and records it in the payload layout."""

from __future__ import annotations

import attrs

import ir
from gen9.machine.instruction import GRF_BYTES
from ir.declarations import PayloadValue, RegisterClass
from ir.operands import SCALAR
from ir.passes.editor import Editor

HEADER = ir.Grf(0, ir.u32)

_AXES = ("local_id_x", "local_id_y", "local_id_z")


class Payload:
    """The payload layout of a program being edited, which grows as entries are asked for."""

    def __init__(self, editor: Editor) -> None:
        self._editor, self._layout = editor, editor.program.payload
        self._header: dict[int, ir.VReg] = {}
        self._values = {(v.kind, v.name, v.index, v.register.type): v for v in self._layout.values}

    @property
    def layout(self) -> ir.PayloadLayout:
        return attrs.evolve(self._layout, values=tuple(self._values.values()))

    def header(self, dword: int) -> ir.VReg | ir.Grf:
        """A dword of the header, copied at entry to a register that passes treat as any value."""
        e, source = self._editor, HEADER.view(offset=dword * ir.u32.size, region=SCALAR)
        self._layout = attrs.evolve(self._layout, header=HEADER)
        if e.no_mask:  # that register has nothing in disabled lanes
            return source
        if dword not in self._header:
            self._header[dword] = e.register(ir.u32, e.width, name="header")
            move = ir.Instruction(
                "mov", [self._header[dword]], [source], e.width, location=e.location
            )
            e.prologue.append(move)
        return self._header[dword]

    def local_id(self, axis: int) -> ir.VReg | ir.Grf:
        e, entry = self._editor, self._layout.local_ids[axis]
        if entry is None:
            entry = e.register(
                ir.u16, e.width, name=_AXES[axis], alignment=GRF_BYTES, kind=RegisterClass.payload
            )
            self._layout = attrs.evolve(self._layout, **{_AXES[axis]: entry})  # type: ignore[arg-type]
        return entry

    def value(self, kind: str, type: ir.Type, name: str = "", index: int = 0) -> ir.VReg | ir.Grf:
        key = kind, name, index, type
        if key not in self._values:
            register = self._editor.register(type, 1, name=name or kind, kind=RegisterClass.payload)
            self._values[key] = PayloadValue(register, kind, name, index)
        return self._values[key].register.view(region=SCALAR)
