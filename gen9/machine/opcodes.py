"""The machine's opcodes, and the form that each takes."""

from __future__ import annotations

import enum


class Form(enum.Enum):
    """An instruction's format, which says what fields follow its header."""

    BARE = enum.auto()
    UNARY = enum.auto()
    BINARY = enum.auto()
    TERNARY = enum.auto()
    MATH = enum.auto()
    SEND = enum.auto()
    SPLIT_SEND = enum.auto()
    WAIT = enum.auto()
    BRANCH = enum.auto()


# fmt: off
_NUMBERS = {
    Form.BARE: {"illegal": 0x00, "nop": 0x7E},
    Form.UNARY: {
        "mov": 0x01, "movi": 0x03, "not": 0x04, "bfrev": 0x17, "frc": 0x43, "rndu": 0x44,
        "rndd": 0x45, "rnde": 0x46, "rndz": 0x47, "lzd": 0x4A, "fbh": 0x4B, "fbl": 0x4C,
        "cbit": 0x4D,
    },
    Form.BINARY: {
        "sel": 0x02, "and": 0x05, "or": 0x06, "xor": 0x07, "shr": 0x08, "shl": 0x09, "smov": 0x0A,
        "asr": 0x0C, "cmp": 0x10, "cmpn": 0x11, "bfi1": 0x19, "add": 0x40, "mul": 0x41,
        "avg": 0x42, "mac": 0x48, "mach": 0x49, "addc": 0x4E, "subb": 0x4F, "sad2": 0x50,
        "sada2": 0x51, "dp4": 0x54, "dph": 0x55, "dp3": 0x56, "dp2": 0x57, "line": 0x59,
        "pln": 0x5A,
    },
    Form.TERNARY: {
        "csel": 0x12, "bfe": 0x18, "bfi2": 0x1A, "mad": 0x5B, "lrp": 0x5C, "madm": 0x5D,
    },
    Form.MATH: {"math": 0x38},
    Form.SEND: {"send": 0x31, "sendc": 0x32},
    Form.SPLIT_SEND: {"sends": 0x33, "sendsc": 0x34},
    Form.WAIT: {"wait": 0x30},
    Form.BRANCH: {
        "jmpi": 0x20, "brd": 0x21, "if": 0x22, "brc": 0x23, "else": 0x24, "endif": 0x25,
        "while": 0x27, "break": 0x28, "cont": 0x29, "halt": 0x2A, "calla": 0x2B, "call": 0x2C,
        "ret": 0x2D, "goto": 0x2E, "join": 0x2F,
    },
}
MATH_FUNCTIONS = {
    1: "inv", 2: "log", 3: "exp", 4: "sqt", 5: "rsqt", 6: "sin", 7: "cos", 9: "fdiv", 10: "pow",
    11: "idiv", 12: "iqot", 13: "irem", 14: "invm", 15: "rsqtm",
}
# fmt: on

OPCODES = {number: name for group in _NUMBERS.values() for name, number in group.items()}
FORMS = {name: form for form, group in _NUMBERS.items() for name in group}

BINARY_FUNCTIONS = frozenset({"fdiv", "pow", "idiv", "iqot", "irem", "invm"})
MACRO_FUNCTIONS = frozenset({"invm", "rsqtm"})
INTEGER_FUNCTIONS = frozenset({"idiv", "iqot", "irem"})
THREE_SOURCE = frozenset(_NUMBERS[Form.TERNARY])
LOGIC = frozenset({"and", "or", "xor", "not"})
WITH_UIP = frozenset({"if", "else", "break", "cont", "halt", "goto", "brc"})
CALLS = frozenset({"call", "calla"})
# The source whose register, if it is not an immediate, holds the target.
TARGET_SOURCE = {"jmpi": 1, "call": 1, "calla": 1, "brd": 0, "brc": 0, "ret": 0}
