"""Finds a device by name or PCI id."""

from __future__ import annotations

import difflib
import functools
import operator
import re

import attrs

from gen9.parts import FAMILIES
from ir.device import DeviceInfo
from ir.errors import Error

_HEX_ID = re.compile(r"(?:(?:0x)?8086:)?(?:0x([0-9a-f]{1,4})|([0-9a-f]{4}))")
# Not misspellings, however near to a Gen9 name.
_OTHER_GENERATIONS = (
    *("snb", "ivb", "hsw", "bdw", "chv", "cnl", "tgl", "rkl", "adl", "rpl", "mtl", "arl", "lnl"),
    *("ptl", "dg1", "dg2", "bmg", "pvc", "haswell", "broadwell", "cannonlake", "tigerlake"),
    *("rocketlake", "alderlake", "raptorlake", "meteorlake", "arrowlake", "lunarlake"),
)


class UnknownDeviceError(Error, LookupError):
    """`gen9.device` does not know the name or PCI id."""


def device(name_or_pci_id: str | int) -> DeviceInfo:
    """The part with this name ("skl", "kbl-gt3", "Gemini Lake") or PCI id (0x1912, "0x1912")."""
    if isinstance(name_or_pci_id, str):
        match = _HEX_ID.fullmatch(name_or_pci_id.strip().lower())
        return _by_pci_id(int(match[1] or match[2], 16)) if match else _by_name(name_or_pci_id)
    try:
        pci_id = operator.index(name_or_pci_id)
    except TypeError:
        raise UnknownDeviceError(
            f"{name_or_pci_id!r} is not a device's name or PCI id; write 'skl' or 0x1912, say"
        ) from None
    return _by_pci_id(pci_id)


def _by_name(name: str) -> DeviceInfo:
    parts, key = _parts(), _spelling(name)
    if key in parts:
        return parts[key]
    for short, family in FAMILIES.items():
        if key.startswith((short, _spelling(family.long_name))):
            names = ", ".join(f"{short}-{level}" for level in family.levels)
            raise UnknownDeviceError(f"there is no device {name!r}; {family.long_name} has {names}")
    if key.startswith(_OTHER_GENERATIONS):
        raise UnknownDeviceError(
            f"there is no device {name!r}: gen9sim does not model that generation; "
            f"the Gen9 families are {_family_list()}"
        )
    close = difflib.get_close_matches(key, [known for known in parts if isinstance(known, str)])
    near = " or ".join(dict.fromkeys(repr(parts[known].name) for known in close))
    hint = f"did you mean {near}? The" if near else "the"
    raise UnknownDeviceError(
        f"there is no device {name!r}; {hint} Gen9 families are {_family_list()}"
    )


def _by_pci_id(pci_id: int) -> DeviceInfo:
    parts = _parts()
    if pci_id in parts:
        return parts[pci_id]
    kin = [known for known in parts if isinstance(known, int) and known >> 8 == pci_id >> 8]
    kin.sort(key=lambda known: abs(known - pci_id))
    near = " or ".join(f"{known:#06x} ({parts[known].name})" for known in kin[:3])
    hint = f"did you mean {near}? Or give" if near else "give an id in hex, such as 0x1912, or"
    raise UnknownDeviceError(
        f"no Gen9 or Gen11 device has the PCI id {pci_id:#06x}; {hint} a name: {_family_list()}"
    )


def gen9_families() -> list[str]:
    """The short names of the Gen9 families."""
    return [short for short in FAMILIES if _parts()[short].generation == 9]


def _family_list() -> str:
    return ", ".join(gen9_families())


def _spelling(name: str) -> str:
    return re.sub(r"[\s_.-]", "", name.lower())


@functools.cache
def _parts() -> dict[str | int, DeviceInfo]:
    """Each part under all of its spellings and PCI ids."""
    parts: dict[str | int, DeviceInfo] = {}
    for short, family in FAMILIES.items():
        for level, (template, pci_ids) in family.levels.items():
            part = attrs.evolve(template, name=f"{short}-{level}")
            for suffix in (level, "") if level == family.usual else (level,):
                parts[_spelling(short + suffix)] = part
                parts[_spelling(family.long_name + suffix)] = part
            parts.update({int(pci_id, 16): part for pci_id in pci_ids.split()})
    return parts
