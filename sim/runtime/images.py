"""`sim.Image` and `sim.Sampler`, the arguments that a kernel's images and samplers take."""

from __future__ import annotations

import math
import numbers
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from ir.image_formats import format_named
from ir.images import Address, Filter
from ir.phrases import member_named
from ir.types import f32
from sim.errors import ArgumentError
from sim.lir.images import Border, Compare, Reduction, SamplerState
from sim.runtime.exports import view_exports

_AXES = 3
_MOST = f32.from_bits(f32.to_bits(math.inf) - 1)
_CLAMPS = (Address.clamp_to_edge, Address.clamp_to_border)


class Image:
    """An image argument, whose array is used in place. A list of arrays is a mip chain.

    The shape is `(width, channels)`, `(height, width, channels)` or
    `(depth or layers, height, width, channels)`. The format defaults to the one that the kernel
    declares, else to the plain one for the dtype.
    """

    def __init__(self, array: Any, format: str | None = None) -> None:
        array = view_exports(array, "the image")
        levels = tuple(array) if isinstance(array, list | tuple) else (array,)
        if not levels or not all(isinstance(level, np.ndarray) for level in levels):
            raise ArgumentError(
                f"sim.Image takes an array or a tensor, or a list as a mip chain, not {array!r:.60}"
            )
        if not isinstance(format, str | None):
            raise ArgumentError(f"format is {format!r:.60}; give a name such as 'r8g8b8a8_unorm'")
        self.levels: tuple[NDArray[Any], ...] = levels
        self.format = None if format is None else format_named(format).name

    @property
    def array(self) -> NDArray[Any]:
        """The first level."""
        return self.levels[0]

    def __repr__(self) -> str:
        levels = f", {len(self.levels)} levels" * (len(self.levels) > 1)
        return f"<sim.Image {self.format or self.array.dtype} {self.array.shape}{levels}>"


def _is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and value == value


def _as_given(parts: Any) -> Any:
    """A setting that may have several parts, as a tuple of Python's own values if it has."""
    if not isinstance(parts, list | tuple) and not np.ndim(parts):
        return parts
    return tuple(part.item() if isinstance(part, np.generic) else part for part in parts)


@attrs.frozen
class Sampler:
    """A sampler argument, with Vulkan's words in lower case.

    `filter` magnifies, and also minifies unless there is a `min_filter`. `mipmap` filters between
    levels. `address` is one mode, or one for each axis. `border` is a name or four numbers.
    """

    filter: str = "nearest"
    address: str | tuple[str, ...] = attrs.field(default="clamp_to_edge", converter=_as_given)
    min_filter: str | None = attrs.field(default=None, kw_only=True)
    mipmap: str = attrs.field(default="nearest", kw_only=True)
    lod_bias: float = attrs.field(default=0.0, kw_only=True)
    min_lod: float = attrs.field(default=0.0, kw_only=True)
    max_lod: float = attrs.field(default=1000.0, kw_only=True)
    border: str | tuple[float, ...] = attrs.field(
        default="transparent_black", converter=_as_given, kw_only=True
    )
    compare: str | None = attrs.field(default=None, kw_only=True)
    unnormalized: bool = attrs.field(default=False, kw_only=True)
    reduction: str = attrs.field(default="weighted_average", kw_only=True)
    seamless: bool = attrs.field(default=True, kw_only=True)
    _state: SamplerState = attrs.field(init=False, eq=False, repr=False)

    @_state.default
    def _checked_state(self) -> SamplerState:
        for name in ("lod_bias", "min_lod", "max_lod"):
            number = getattr(self, name)
            if not _is_number(number):
                raise ArgumentError(f"{name} is {number!r:.60}; give a number")
        for name in ("unnormalized", "seamless"):
            if not isinstance(truth := getattr(self, name), numbers.Integral | np.bool_):
                raise ArgumentError(f"{name} is {truth!r:.60}; give True or False")
        if self.min_lod > self.max_lod:
            raise ArgumentError(f"min_lod is {self.min_lod}, above max_lod, {self.max_lod}")
        words = self.address if isinstance(self.address, tuple) else (self.address,)
        if not 1 <= len(words) <= _AXES:
            raise ArgumentError(f"address has {len(words)} modes; give one, or one for each axis")
        modes = [member_named(Address, word, "address", ArgumentError) for word in words]
        if self.unnormalized and not all(mode in _CLAMPS for mode in modes[:2]):
            raise ArgumentError(
                "unnormalized coordinates cannot repeat or mirror; "
                "give address='clamp_to_edge' or 'clamp_to_border'"
            )
        compare = self.compare
        reduction = member_named(Reduction, self.reduction, "reduction", ArgumentError)
        if compare is not None and reduction is not Reduction.weighted_average:
            raise ArgumentError("a sampler cannot both compare and reduce; leave one of them out")
        return SamplerState(
            member_named(Filter, self.filter, "filter", ArgumentError),
            member_named(Filter, self.min_filter or self.filter, "min_filter", ArgumentError),
            member_named(Filter, self.mipmap, "mipmap", ArgumentError),
            (*modes, *modes[-1:] * (_AXES - len(modes))),
            _border(self.border),
            None if compare is None else member_named(Compare, compare, "compare", ArgumentError),
            bool(self.unnormalized),
            reduction,
            bool(self.seamless),
        )


def _border(given: Any) -> Border | tuple[float, ...]:
    if not isinstance(given, tuple):
        return member_named(Border, given, "border", ArgumentError)
    if len(given) != 4 or not all(map(_is_number, given)):
        raise ArgumentError(f"border is {given!r:.60}; give a name, or red, green, blue and alpha")
    return tuple(int(n) if isinstance(n, numbers.Integral) else float(n) for n in given)


def describe_sampler(sampler: Sampler) -> tuple[SamplerState, list[float]]:
    """What a sampler's code depends on; and its bias and clamps, within an f32's range."""
    lods = sampler.lod_bias, sampler.min_lod, sampler.max_lod
    return sampler._state, [max(-_MOST, min(lod, _MOST)) for lod in lods]
