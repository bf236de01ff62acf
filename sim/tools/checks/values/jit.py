"""The hook that counts the faulty lanes of a site, and keeps the first one's values.

Importing this imports numba.
"""

from __future__ import annotations

from typing import Any

from sim.engines.interpreter.bytecode import WORD_BYTES, Site, Word
from sim.engines.interpreter.hook_tools import (
    argument,
    bytes_at,
    compile_hook,
    dwords_at,
    helper,
    lowest_lane,
    words_at,
)
from sim.tools.checks.values.abi import UNDEFINED, UNDEFINED_SHIFT, Own, Record


@helper
def _describe(frame: int, site: int, lane: int, address: int) -> None:
    own, words, record = words_at(site), words_at(frame), words_at(address)
    clock = words_at(own[Own.CLOCK.value])
    clock[0] += 1
    record[Record.TIME.value], record[Record.SITE.value] = clock[0], own[Site.NUMBER.value]
    for axis in range(3):
        record[Record.WORKGROUP.value + axis] = words[Word.WORKGROUP_ID.value + axis]
    record[Record.INVOCATION.value] = words[Word.FIRST_INVOCATION.value] + lane
    sizes, position = own[Own.SIZES.value], 0
    while sizes:
        size, source = sizes & 0xFF, bytes_at(argument(frame, site, position))
        target = bytes_at(address + (Record.VALUES.value + position) * WORD_BYTES)
        for byte in range(size):
            target[byte] = source[lane * size + byte]
        sizes, position = sizes >> 8, position + 1


def _hook(frame: int, site: int, lanes: int) -> None:
    own = words_at(site)
    while lanes:
        lane, address = lowest_lane(lanes), own[Own.RECORD.value]
        lanes &= lanes - 1
        if own[Own.SOURCES.value]:
            origin = dwords_at(argument(frame, site, 0))[lane]
            source = (origin - UNDEFINED) >> UNDEFINED_SHIFT
            if 0 <= source < own[Own.SOURCE_COUNT.value]:
                address = own[Own.SOURCES.value] + source * Record.WORDS.value * WORD_BYTES
        record = words_at(address)
        record[Record.COUNT.value] += 1
        if record[Record.COUNT.value] == 1:
            _describe(frame, site, lane, address)


def compiled() -> Any:
    return compile_hook(_hook)
