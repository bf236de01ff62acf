import gen9
import ir
from ir.analysis.pressure import Pressure


def live_in_loop(index_of):
    k = ir.KernelBuilder("sums", workgroup_size=16, width=16)
    x = k.buffer("x", ir.u32)
    loaded = [x[index_of(k) + 7 * n] for n in range(10)]
    with k.range(x[0]) as turn:
        for n, value in enumerate(loaded):
            x[turn + n] = value
    program = gen9.stages(k.finish())["build-ssa"]
    return Pressure(program).peak(range(len(program.blocks)))


def test_a_uniform_value_counts_as_one_element():
    assert 10 * 4 <= live_in_loop(lambda k: k.workgroup_id(0)) < 2 * 64
    assert 10 * 64 <= live_in_loop(lambda k: k.global_id(0)) < 13 * 64
