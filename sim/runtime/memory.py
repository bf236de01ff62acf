"""`sim.Memory`: arrays at 64-bit addresses, and the tables through which the engines find them."""

from __future__ import annotations

import bisect
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from ir.addresses import BUFFER_WINDOW, BUFFER_WINDOW_BYTES, NULL_BYTES, buffer_address
from sim.engines.abi import READABLE_BYTES, Directory, Range, Words, address_of
from sim.errors import ArgumentError
from sim.runtime.binding.buffers import NOTHING_ADDRESS, Array
from sim.runtime.binding.names import parse_mapping_key
from sim.runtime.exports import view_export

_ADDRESSES = 1 << 64
_FIRST_CHOSEN = 1 << 44
# Chosen addresses leave this much room after each array, so that no 32-bit index reaches the next.
_GAP = 1 << 32
_FEW_MAPPINGS, _NEIGHBOUR_BYTES = 16, 1 << 18
_START, _SIZE = operator.attrgetter("address"), operator.attrgetter("size")


class MappedArray(NamedTuple):
    """An array at an address: a mapping, or a bound buffer."""

    address: int
    array: Array
    name: str  # the address in hexadecimal, unless the caller gave one

    @property
    def end(self) -> int:
        return self.address + self.array.nbytes

    @property
    def key(self) -> str:
        """The key under which `args` can hold it: `NAME@0x1000`, or just `@0x1000`."""
        return f"{self.name * (self.name != hex(self.address))}@{self.address:#x}"

    def __str__(self) -> str:
        named = "" if self.name == hex(self.address) else f"{self.name!r} "
        return f"the mapping {named}at {self.address:#x} ({self.array.nbytes} bytes)"


class Memory:
    """A 64-bit address space, through which kernels reach arrays by pointer.

    Pass it as `memory=` to `run`, `check` and the other tools. An address that is not mapped reads
    as zero and takes no write.
    """

    def __init__(self) -> None:
        self._mappings = Mappings(())
        self._next = _FIRST_CHOSEN

    def map(self, array: Any, address: int | None = None, *, name: str | None = None) -> int:
        """Maps a contiguous array, which kernels then use in place, and gives its address.

        With no `address` it chooses one, the same in every process. Findings show the `name`.
        """
        if name is not None and not isinstance(name, str):
            raise ArgumentError(f"name is {name!r}; give a str, or leave it out")
        if address is None:
            address = self._free_address(_mappable(array).nbytes)
        self._mappings = self._mappings.with_array(array, name, _as_address(address))
        return _as_address(address)

    def __getitem__(self, key: int | str) -> Array:
        """The array that is mapped at an address, or under a name."""
        if (number := self._mappings.find(key)) is None:
            shown = hex(key) if isinstance(key, int) else repr(key)
            raise ArgumentError(f"there is no mapping {shown}; give its name or its first address")
        return self._mappings.each[number].array

    __iter__ = None  # or Python would iterate by `__getitem__`

    def unmap(self, address: int) -> None:
        """Removes the mapping that starts at an address. `map` will not choose that one again."""
        each, start = self._mappings.each, _as_address(address)
        if (number := self._mappings.starting_at(start)) is None:
            raise ArgumentError(f"no mapping starts at {start:#x}; give an address that map gave")
        self._mappings = Mappings(each[:number] + each[number + 1 :])

    def _free_address(self, size: int) -> int:
        while True:
            start, self._next = self._next, self._next + size + -size % _GAP + _GAP
            near = self._mappings.below(self._next - 1)
            if near is None or near.end + _GAP <= start:
                return start
            self._next = max(start + _GAP, near.end + -near.end % _GAP + _GAP)
            if self._next + size > BUFFER_WINDOW:
                raise ArgumentError("there is no room for the array; give it an address")

    def __repr__(self) -> str:
        each = self._mappings.each
        return f"<sim.Memory: {len(each)} mapped, {sum(m.array.nbytes for m in each)} bytes>"


class Mappings:
    """What a `Memory` holds at one time, by rising address. It keeps the arrays alive for a run."""

    def __init__(self, each: tuple[MappedArray, ...]) -> None:
        self.each = each

    def __reduce__(self) -> tuple[Any, ...]:
        return Mappings, (self.each,)  # a copy must not keep the table's host addresses

    def below(self, address: int) -> MappedArray | None:
        """The last mapping that starts at or below an address."""
        count = bisect.bisect(self.each, address, key=_START)
        return self.each[count - 1] if count else None

    def starting_at(self, address: int) -> int | None:
        """The number of the mapping that starts at an address."""
        number = bisect.bisect_left(self.each, address, key=_START)
        return number if number < len(self.each) and self.each[number].address == address else None

    def find(self, key: object) -> int | None:
        """The number of the mapping with this first address, name or key in `args`."""
        if isinstance(key, int | np.integer):
            return self.starting_at(int(key))
        spellings = ((m.name, m.key, hex(m.address), f"@{m.address:#x}") for m in self.each)
        found = [
            number for number, each in enumerate(spellings) if isinstance(key, str) and key in each
        ]
        if len(found) > 1:
            raise ArgumentError(f"{len(found)} mappings have the name {key!r}; give an address")
        return found[0] if found else None

    def _rival(self, new: MappedArray) -> str:
        """Says which mapping a new one would overlap, if any. An empty one takes one address."""
        old = self.below(max(new.end - 1, new.address))
        overlaps = old is not None and max(old.end, old.address + 1) > new.address
        return f"that overlaps {old}; unmap it, or choose another address" * overlaps

    def with_array(self, array: Any, name: str | None, address: int) -> Mappings:
        """These mappings and one more, or an `ArgumentError` that says why that cannot be."""
        new = MappedArray(address, _mappable(array), name or hex(address))
        if why := _misplacement(new) or self._rival(new):
            raise ArgumentError(f"cannot map {new.array.nbytes} bytes at {address:#x}: {why}")
        count = bisect.bisect(self.each, new.address, key=_START)
        return Mappings((*self.each[:count], new, *self.each[count:]))

    @cached_property
    def table(self) -> Words:
        """A `Range` for each mapping, after an empty one that every search may end at."""
        words = [0] * Range.COUNT + _range_words((m.address, m.array) for m in self.each)
        return np.array(words, np.uint64).view(np.int64)

    @cached_property
    def stretches(self) -> list[tuple[int, int, list[int]]]:
        """The start and end of each stretch of this process's memory that is mapped, and its keys.

        A tool pays for each stretch at each run. So among many mappings, neighbours form one.
        """
        gap = _NEIGHBOUR_BYTES if len(self.each) > _FEW_MAPPINGS else 0
        hosts = ((address_of(m.array), m.array.nbytes, ~n) for n, m in enumerate(self.each))
        found: list[tuple[int, int, list[int]]] = []
        for start, size, key in sorted(hosts):
            end, keys = start + size, list[int]()
            if found and start < found[-1][1] + gap:
                start, reach, keys = found.pop()
                end = max(end, reach)
            keys.append(key)
            found.append((start, end, keys))
        return found

    @cached_property
    def is_skewed(self) -> bool:
        """Whether an aligned address may be a misaligned one on the host, which no lock serves."""
        return any((m.address - address_of(m.array)) % READABLE_BYTES for m in self.each)


NO_MAPPINGS = Mappings(())


def mappings_of(memory: Memory | None, values: Mapping[str, Any] | None = None) -> Mappings:
    """What the `memory=` of a run holds now, with the mappings among its arguments' `values`."""
    if memory is not None and not isinstance(memory, Memory):
        raise ArgumentError(
            f"memory is a {type(memory).__name__}; give a sim.Memory, and map the arrays in it"
        )
    mappings = NO_MAPPINGS if memory is None else memory._mappings
    for key, array in (values or {}).items():
        if "@" in key and (parts := parse_mapping_key(key)):
            mappings = mappings.with_array(array, *parts)
    return mappings


def as_arguments(memory: Memory | None) -> dict[str, Array]:
    """The mapped arrays by their keys, which is how tools copy, compare and save them."""
    return {mapped.key: mapped.array for mapped in mappings_of(memory).each}


def with_only_parts(
    values: Mapping[str, Any], parts: Iterable[tuple[int, int, str]]
) -> dict[str, Any]:
    """Arguments whose mappings are cut down to some parts, each an address, a size and a name."""
    whole, kept = mappings_of(None, values), NO_MAPPINGS
    for address, size, name in parts:
        holder = whole.below(address)
        if holder is None or not 0 <= size <= holder.end - address:
            raise ArgumentError(f"{size} bytes at {address:#x} are not inside one mapping")
        part = holder.array.reshape(-1).view(np.uint8)[address - holder.address :][:size]
        kept = kept.with_array(part, name, address)
    others = {key: value for key, value in values.items() if not parse_mapping_key(key)}
    return others | {mapped.key: mapped.array for mapped in kept.each}


def memory_in(values: Mapping[str, Any]) -> Memory:
    """An address space that has the mappings among some arguments."""
    memory = Memory()
    memory._mappings = mappings_of(None, values)
    return memory


class AddressSpace:
    """All that one launch can reach by address: its mappings, and the program's buffers."""

    def __init__(self, mappings: Mappings, buffers: Sequence[Array]) -> None:
        self.mappings, self.buffers = mappings, buffers
        self.directory = words = _empty_directory(len(buffers)).copy()
        words[Directory.MAPPING_COUNT] = len(mappings.each) + 1
        words[Directory.MAPPINGS] = address_of(mappings.table)
        # An array of buffers may lack hundreds.
        for n in itertools.compress(itertools.count(), map(_SIZE, buffers)):
            at = Directory.BUFFERS + n * Range.COUNT
            words[at : at + Range.COUNT] = _range_words([(buffer_address(n), buffers[n])])


@lru_cache(maxsize=64)
def _empty_directory(buffers: int) -> Words:
    words, nothing = [0] * Directory.BUFFERS, np.zeros(0, np.uint8)
    words[Directory.BUFFER_COUNT] = buffers
    words += _range_words((buffer_address(n), nothing) for n in range(buffers))
    return np.array(words, np.int64)


def _range_words(arrays: Iterable[tuple[int, Array]]) -> list[int]:
    words: list[int] = []
    for address, array in arrays:
        if size := array.nbytes:
            words += address, address_of(array), size, size * array.flags.writeable
        else:
            words += address, NOTHING_ADDRESS, 0, 0
    return words


def _mappable(array: Any) -> Array:
    """A view of the array, whose shape and flags the caller cannot change later."""
    array = view_export(array, "the array to map")
    if not isinstance(array, np.ndarray):
        try:
            array = np.frombuffer(array, np.uint8)
        except (TypeError, ValueError, BufferError):
            kind = type(array).__name__
            raise ArgumentError(f"cannot map a {kind}; give a numpy array") from None
    if array.dtype.hasobject or not array.dtype.isnative:
        why = f"holds {array.dtype}; give numbers in native byte order"
    elif not array.flags.c_contiguous:
        why = "is not contiguous; map np.ascontiguousarray(array), and read the results from that"
    elif not array.flags.writeable:
        why = "is read-only, and a kernel may write through any pointer; map a copy"
    else:
        view: Array = array.view(np.ndarray)
        return view
    raise ArgumentError(f"cannot map an array that {why}")


def _as_address(address: Any) -> int:
    try:
        if not isinstance(address, bool) and 0 <= operator.index(address) < _ADDRESSES:
            return operator.index(address)
    except TypeError:
        pass
    raise ArgumentError(f"address is {address!r}; give an int from {NULL_BYTES} to 2**64 - 1")


def _misplacement(new: MappedArray) -> str:
    """Says why nothing of this kind can be mapped at its address, if that is so."""
    alignment, window_end = new.array.dtype.alignment, BUFFER_WINDOW + BUFFER_WINDOW_BYTES
    if new.address < NULL_BYTES:
        return f"addresses below {NULL_BYTES:#x} stand for null pointers; choose a higher one"
    if new.end > _ADDRESSES:
        return "they would run past the last address, 2**64 - 1; choose a lower one"
    if new.address % alignment:
        return f"that is misaligned, as {new.array.dtype} needs a multiple of {alignment}"
    if new.address < window_end and new.end >= BUFFER_WINDOW:
        return (
            f"bound buffers lie from {BUFFER_WINDOW:#x} to {window_end:#x}; choose another address"
        )
    return ""
