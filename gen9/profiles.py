"""The profiles, which say how much of Gen9 a program may use."""

from __future__ import annotations

import attrs

from ir.device import DISPATCH_WIDTHS
from ir.operands import SCRATCH_SURFACE, SHARED_SURFACE
from ir.types import ALL_TYPES, Type, f32, i32, u32


@attrs.frozen(kw_only=True, repr=False)
class Profile:
    """The class of `BASELINE` and `HARDWARE`. The device's own limits apply as well."""

    name: str
    workgroup_size: tuple[int, int, int] | None  # None leaves it to the device
    invocations: int | None
    dispatch_widths: tuple[int, ...]
    execution_sizes: tuple[int, ...]
    binding_table_size: int
    special_surfaces: tuple[int, ...]
    types: tuple[Type, ...]
    precautions: bool = True  # whether the EU's rules that change no value apply as well

    def __repr__(self) -> str:
        return f"gen9.{self.name.upper()}"


BASELINE = Profile(
    name="baseline",
    workgroup_size=(128, 128, 64),
    invocations=128,
    dispatch_widths=(8,),
    execution_sizes=(1, 8),
    binding_table_size=4,
    special_surfaces=(),
    types=(u32, i32, f32),
)
"""The default profile: SIMD8, 32-bit types, small workgroups and four surfaces."""

HARDWARE = Profile(
    name="hardware",
    workgroup_size=None,
    invocations=None,
    dispatch_widths=DISPATCH_WIDTHS,
    execution_sizes=(1, 2, 4, 8, 16, 32),
    binding_table_size=240,
    special_surfaces=(SHARED_SURFACE, SCRATCH_SURFACE),
    types=ALL_TYPES,
)
"""All that the device has. Whatever passes it runs in the simulator."""

RUNNABLE = attrs.evolve(HARDWARE, name="runnable", precautions=False)
"""What the simulator asks of a kernel: that a chip would compute the values that it does."""
