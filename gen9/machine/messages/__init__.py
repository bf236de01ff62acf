"""What the descriptors of a `send` mean."""

from gen9.machine.messages.descriptors import (
    Lengths,
    decode_message,
    encode_message,
    expected_lengths,
    lengths,
    message_of,
)
from gen9.machine.messages.explanation import describe, explain
from gen9.machine.messages.message import AtomicOp, Kind, Message, Unit

__all__ = [
    "AtomicOp",
    "Kind",
    "Lengths",
    "Message",
    "Unit",
    "decode_message",
    "describe",
    "encode_message",
    "expected_lengths",
    "explain",
    "lengths",
    "message_of",
]
