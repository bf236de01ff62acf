"""Built-in input variables."""

from __future__ import annotations

from ir.operands import Imm
from ir.spirv.enums import BuiltIn
from ir.spirv.translate.scalars import FeatureError, Scalars
from ir.spirv.translate.subgroup import lane_mask
from ir.spirv.translate.values import Value
from ir.types import u32

_NAMES = {builtin.value: builtin.name for builtin in BuiltIn}
_VECTORS = {
    "GlobalInvocationId": "global_id",
    "LocalInvocationId": "local_id",
    "WorkgroupId": "workgroup_id",
    "NumWorkgroups": "num_workgroups",
}
_SCALARS = {
    "LocalInvocationIndex": "local_index",
    "SubgroupId": "subgroup_id",
    "SubgroupLocalInvocationId": "subgroup_lane",
    "SubgroupSize": "subgroup_size",
    "NumSubgroups": "num_subgroups",
}


def builtin_value(s: Scalars, number: int | None) -> Value:
    if number is None:
        raise FeatureError("stage inputs")
    name = _NAMES.get(number, f"number {number}")
    if name in _VECTORS:
        return tuple(s.value(_VECTORS[name], u32, Imm.of(axis)) for axis in range(3))
    if name in _SCALARS:
        return s.value(_SCALARS[name], u32)
    if name == "WorkgroupSize":
        return tuple(map(Imm.of, s.builder.workgroup_size))
    if name == "DeviceIndex":
        return Imm.of(0)
    if name.startswith("Subgroup") and name.endswith("Mask"):
        return lane_mask(s, name)
    raise FeatureError(f"the built-in {name}")
