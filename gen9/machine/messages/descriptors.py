"""From descriptors to messages, and back."""

from __future__ import annotations

import functools
from typing import NamedTuple

import ir
from gen9.machine.instruction import Instruction, Send
from gen9.machine.messages.forms import (
    END_OF_THREAD,
    FORMS,
    PAYLOAD_LENGTH,
    RESPONSE_LENGTH,
    SECOND_PAYLOAD_LENGTH,
)
from gen9.machine.messages.message import Kind, Message

_MOST_RESPONSE = 16


class Lengths(NamedTuple):
    """In registers."""

    payload: int
    second_payload: int
    response: int


def lengths(instruction: Instruction) -> Lengths | None:
    """What the descriptors state. None if one comes from a0, or if this is not a send."""
    send = instruction.send
    if send is None or send.descriptor is None or send.extended is None:
        return None
    split = instruction.opcode.startswith("sends")
    return Lengths(
        PAYLOAD_LENGTH.of(send.descriptor),
        SECOND_PAYLOAD_LENGTH.of(send.extended) if split else 0,
        RESPONSE_LENGTH.of(send.descriptor),
    )


def expected_lengths(instruction: Instruction) -> tuple[int, int] | None:
    """The registers that the message needs, in both payloads and in its response, if known."""
    message = message_of(instruction)
    return None if message is None else (message.payload_length, message.response_length)


def message_of(instruction: Instruction) -> Message | None:
    """None if the descriptor comes from a0, or is not that of a message that we model."""
    send = instruction.send
    if send is None or send.descriptor is None:
        return None
    return decode_message(send.unit, send.descriptor)


@functools.lru_cache(maxsize=4096)
def decode_message(unit: int, descriptor: int) -> Message | None:
    """Takes no notice of the descriptor's lengths."""
    found = (form.decode(descriptor) for form in FORMS if form.base.unit == unit)
    return next(filter(None, found), None)


def encode_message(message: Message, second_payload: int = 0) -> Send:
    """The descriptors, with the last `second_payload` registers in a `sends`'s second payload."""
    codes = (form.encode(message) for form in FORMS if form.base.kind is message.kind)
    descriptor = next((code for code in codes if code is not None), None)
    if descriptor is None:
        raise ir.BuildError(f"Gen9 has no descriptor for {message}")
    payload, response = message.payload_length - second_payload, message.response_length
    if not (0 < payload < 16 and 0 <= second_payload < 16 and response <= _MOST_RESPONSE):
        raise ir.BuildError(
            f"a send cannot take payloads of {payload} and {second_payload} registers and a "
            f"response of {response}; split the message"
        )
    ends = message.kind is Kind.end_of_thread
    extended = second_payload << SECOND_PAYLOAD_LENGTH.low | ends << END_OF_THREAD.low
    return Send(
        unit=int(message.unit),
        descriptor=descriptor | payload << PAYLOAD_LENGTH.low | response << RESPONSE_LENGTH.low,
        extended=extended | message.unit,
        end_of_thread=ends,
    )
