"""Reads the operands of the thread that has stopped."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ir.instruction import Predicate, PredicateMode
from ir.operands import MAX_CHANNELS, Arf, ArfName, Flag, FlagImm, Indirect, Register
from ir.types import u16
from sim.engines.interpreter.executable import Worker
from sim.engines.interpreter.layout import MASK, stored_type
from sim.lir.code import Var
from sim.tools.debugger.memory import bytes_of
from sim.tools.debugger.steps import Steps


class RegisterFile:
    """What a kernel never mentions is zero, as all else is when a thread starts."""

    def __init__(self, steps: Steps, worker: Worker) -> None:
        self._steps, self._worker, self._storage = steps, worker, steps.storage
        self._frame = worker.frame.view(np.uint8)
        self.width = steps.kernel.width

    def running(self) -> int:
        """A bit for each channel that runs the block."""
        truths = self._frame[MASK:][: 4 * self.width].view(np.uint32)
        return sum(1 << int(lane) for lane in np.flatnonzero(truths))

    def flag(self, flag: Flag | FlagImm) -> NDArray[np.bool_]:
        """By channel."""
        if isinstance(flag, FlagImm):
            return np.full(MAX_CHANNELS, flag.value)
        if (variable := self._storage.variable(flag)) is not None:
            return np.asarray(self._variable(variable).view(np.uint32) != 0)
        space, first_bit = self._storage.locate_flag(flag)
        bits = np.unpackbits(bytes_of(self._steps, self._worker, space), bitorder="little")
        return bits[first_bit:].astype(bool)

    def deciding_bits(self, predicate: Predicate, channel: int) -> NDArray[np.bool_]:
        first = 0 if predicate.mode is PredicateMode.first else channel - channel % predicate.group
        return self.flag(predicate.flag)[first:][: predicate.group]

    def holds(self, predicate: Predicate, channel: int) -> bool:
        bits = self.deciding_bits(predicate, channel)
        truth = bits.all() if predicate.mode is PredicateMode.all else bits.any()
        return bool(truth) != predicate.invert

    def register(self, register: Register, lanes: int) -> NDArray[Any]:
        """Before source modifiers. It stops short at the first lane past the register's end."""
        if (variable := self._storage.variable(register)) is not None:
            raw, start = self._variable(variable), 0
        elif isinstance(register, Arf) and register.name is ArfName.ce0:
            raw, start = np.array([self.running()], np.uint32).view(np.uint8), 0
        else:
            space, start = self._storage.locate(register)
            raw = bytes_of(self._steps, self._worker, space)
        size, found = register.type.size, bytearray()
        for offset in self._offsets(register, lanes):
            if not 0 <= start + offset <= len(raw) - size:
                break
            found += raw[start + offset :][:size].tobytes()
        return np.frombuffer(found, register.type.dtype)

    def _offsets(self, register: Register, lanes: int) -> list[int]:
        if not isinstance(register, Indirect):
            return list(register.byte_offsets(lanes))
        words = self.register(Arf(ArfName.a0, u16), lanes=16).tolist()[register.address :]
        if not register.per_row:
            return [base + o for base in words[:1] for o in register.byte_offsets(lanes)]
        step = register.region.hstride * register.type.size
        row = [register.offset + n * step for n in range(min(register.region.width, lanes))]
        return [base + offset for base in words for offset in row][:lanes]

    def _variable(self, variable: Var) -> NDArray[np.uint8]:
        size = stored_type(variable.type).size * variable.lanes
        offset = self._worker.packed.state.get(variable.number)
        return np.zeros(size, np.uint8) if offset is None else self._frame[offset:][:size]
