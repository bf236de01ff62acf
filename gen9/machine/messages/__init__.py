"""The messages that a `send` can carry, and what its descriptors mean.

To add a message, give it a `Kind` in `message.py` unless one fits, and a form in `descriptors.py`.
The codec, the disassembler and the rules of `gen9.validation.eu.messages` then know it. It runs
once `gen9.lift.messages` lifts its kind.
"""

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
