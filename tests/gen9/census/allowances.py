"""The forms that we emit and `ocloc` and Mesa do not, each with the public source that allows it.

A row names a *difference* that its source allows. A form stands if undoing such differences gives
one that they emit, so that a row cannot excuse whatever else is odd about the form. A row with
no `like` allows its forms outright. Mesa is version 19.3, under src/intel; IGC is 1.0.12504.6.
"""

import re
from typing import NamedTuple


class Allowance(NamedTuple):
    pattern: str
    like: str | None
    source: str


_ORDINARY = r"^((?:low-power )?(?!math|mad|three-source|send)[\w.]+)"
ALLOWANCES = [
    Allowance(
        _ORDINARY + r" \([124]\)",
        r"\1 (8)",
        "Mesa brw_fs.cpp, get_fpu_lowered_simd_width: any power of two within two registers",
    ),
    Allowance(
        _ORDINARY + r" \(32\)",
        r"\1 (16)",
        "Mesa brw_fs.cpp, get_fpu_lowered_simd_width: up to 32 lanes within two registers",
    ),
    Allowance(
        r"^((?:alu|mov) .*) uneven",
        r"\1",
        "IGC ReduceExecSize.cpp, reduceExecSize: from Skylake on, operands need not split evenly",
    ),
    Allowance(
        r"^((?:alu|mov) .* source \w+) (?:stride [24]|<1;\d+,0>)$",
        r"\1 packed",
        "Mesa brw_fs_copy_propagation.cpp, can_take_stride; its generator's CLUSTER_BROADCAST",
    ),
    Allowance(
        r"^(add|mul|and|or|xor|shl|shr) \(\d+\) [dw] = u?[bwd] [bwd]$"
        r"|^alu \(\d+\) [dw]: source b (scalar|packed)$|^add u?[bw] into [dw] with negate$",
        None,
        "IGC documentation/visa/instructions, AND.md and its kin: any integer type in each operand",
    ),
    Allowance(
        r"^send \((8|16)\) block read of 1 x (16|32|64) with header$",
        None,
        "Mesa 25 brw_eu.h, brw_dp_oword_block_rw_desc: 1, 2, 4 or 8 OWords",
    ),
    Allowance(
        r"^math\.\w+ \(8\) hf = hf( hf)?$",
        None,
        "Mesa brw_fs.cpp, get_lowered_simd_width: math takes f16 in 8 lanes",
    ),
    Allowance(
        r"^low-power (?!.*source [bwd] packed)(?=.*\b(?:u?q|d = d d|d:)(?: |:|$))",
        "",
        "Mesa gen_device_info.c gives Broxton 64-bit types; IGC HWConformity.cpp, fixMULInst, "
        "multiplies dwords there in one instruction if they are a qword apart",
    ),
    Allowance(
        r"^(frc \(\d+\) f = f|bfrev \(\d+\) d = ud)$"
        r"|^asr \(8\) q = q [dw]$|^(break|cont) \(\d+\)( predicated)?$",
        None,
        "Mesa brw_fs_nir.cpp: ffract, bitfield_reverse, ishr, and loop jumps",
    ),
    Allowance(
        r"^(add|mov|sel|mul|mad|math\.\w+|rnd\w) \w+ with saturate$",
        None,
        "Mesa brw_shader.cpp, can_do_saturate; brw_fs_nir.cpp, uadd_sat",
    ),
    Allowance(
        r"^(add|mad|shl|shr|asr|not|xor|frc|rnd\w) (d|w|f|hf) with condition(, negate)?$"
        r"|^(mul|mov) h?f with condition$",
        None,
        "Mesa brw_shader.cpp, can_do_cmod, which leaves out only negated unsigned sources",
    ),
    Allowance(
        r"^(add|mul|mad|mov|sel|cmp|frc|rnd\w|math\.(?!i[qr])\w+) \w+ with (negate|absolute)$",
        None,
        "Mesa brw_shader.cpp, can_do_source_mods",
    ),
    Allowance(
        r"^send \([124]\) ((?:untyped|byte scattered|atomic) .* SIMD8)$",
        r"send (8) \1",
        "Mesa brw_eu.h, brw_dp_untyped_surface_rw_desc and its kin: SIMD8 serves 8 lanes or fewer",
    ),
    Allowance(
        r"^send \(8\) scratch block read of 1 x 32 with header$",
        None,
        "Mesa brw_fs_generator.cpp, generate_scratch_read_gen7: 8 lanes for each register",
    ),
    Allowance(
        r"^send \(\d+\) a64 untyped (read|write) of [1-4] x 4 in SIMD(8|16)$",
        None,
        "Mesa 22.3 brw_eu.h, brw_dp_a64_untyped_surface_rw_desc: 1 to 4 dwords in up to 16 lanes",
    ),
    Allowance(
        r"^send \((8|16)\) sampler (?!gather|sample_d)\w+ in SIMD\1( with header)?$"
        r"|^send \((8|16)\) sampler gather\w+ in SIMD\3 with header$"
        r"|^send \(8\) sampler sample_d(_c)? in SIMD8( with header)?$"
        r"|^sampler \w+ of \d+ parameters$",
        None,
        "Mesa brw_fs.cpp, lower_sampler_logical_send_gen7 and get_sampler_lowered_simd_width",
    ),
    Allowance(
        r"^send \(8\) typed (read|atomic) in SIMD8$|^typed (read|atomic) of [1-3] parameters$"
        r"|^typed( write)? of [1-4] x 4$|^typed in the high slots$",
        None,
        "Mesa brw_fs.cpp, lower_surface_logical_send; brw_eu.h, brw_dp_typed_surface_rw_desc",
    ),
]


def excuse(form, known):
    """The rows that lead from a form to a known one, or None if there is no such way."""
    if form in known:
        return []
    for row in ALLOWANCES:
        if re.search(row.pattern, form):
            rest = [] if row.like is None else excuse(re.sub(row.pattern, row.like, form), known)
            if rest is not None:
                return [row, *rest]
    return None
