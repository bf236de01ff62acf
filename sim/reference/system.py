"""The system values that each invocation sees."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from sim.reference.numbers import Array

Extent: TypeAlias = tuple[int, int, int]


def _position(index: Array, extent: Extent) -> list[Array]:
    x, y, _ = extent
    return [index % x, index // x % y, index // (x * y)]


def system_values(
    groups: Extent, workgroup_size: Extent, width: int, group: Array, index: Array
) -> dict[str, list[Array]]:
    """The components of each system value, by opcode, for invocation `index` of `group`.

    Both numbers count with x fastest.
    """
    local, workgroup = _position(index, workgroup_size), _position(group, groups)
    values = {
        "global_id": [w * n + i for w, n, i in zip(workgroup, workgroup_size, local, strict=True)],
        "local_id": local,
        "workgroup_id": workgroup,
        "num_workgroups": [np.full_like(index, count) for count in groups],
        "local_index": [index],
        "subgroup_id": [index // width],
        "subgroup_lane": [index % width],
        "subgroup_size": [np.full_like(index, width)],
        "num_subgroups": [np.full_like(index, math.ceil(math.prod(workgroup_size) / width))],
    }
    return {name: [part.astype(np.uint32) for part in parts] for name, parts in values.items()}
