"""What a program knows of the device that it is built for."""

from __future__ import annotations

import attrs

from ir.fields import as_tuple
from ir.types import ALL_TYPES, Type

DISPATCH_WIDTHS = (8, 16, 32)


@attrs.frozen(kw_only=True)
class DeviceInfo:
    """A GPU part. The defaults describe Skylake GT2; `gen9.device` knows the others."""

    name: str = "skl-gt2"
    generation: int = 9
    slices: int = 1
    subslices_per_slice: int = 3
    eus_per_subslice: int = 8
    threads_per_eu: int = 7
    threads_per_group: int = 56
    dispatch_widths: tuple[int, ...] = attrs.field(default=DISPATCH_WIDTHS, converter=as_tuple)
    grf_count: int = 128
    grf_bytes: int = 32
    shared_memory_bytes: int = 65536
    l3_kilobytes: int = 768
    types: tuple[Type, ...] = attrs.field(default=ALL_TYPES, converter=as_tuple)
    low_power: bool = False  # Broxton and Gemini Lake, which restrict 64-bit operands

    def default_width(self, invocations: int) -> int:
        """The narrowest dispatch width at which a workgroup fits the device's threads."""
        fitting = [w for w in self.dispatch_widths if invocations <= w * self.threads_per_group]
        return min(fitting) if fitting else max(self.dispatch_widths, default=8)


DEFAULT_DEVICE = DeviceInfo()
