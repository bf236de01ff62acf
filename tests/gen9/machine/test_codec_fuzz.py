import attrs
from hypothesis import given, settings
from hypothesis import strategies as st

import gen9
import ir
from gen9.machine.align1 import as_align1
from gen9.machine.opcodes import OPCODES
from tests.gen9.machine import iga_judge as iga


def survives(code):
    """False if it is refused. Otherwise it must round-trip, and print."""
    try:
        instructions = gen9.decode(code)
    except ir.ParseError as error:
        place = error.location.byte_offset
    else:
        assert gen9.encode(instructions) == code
        assert len(gen9.disassemble(code).splitlines()) >= len(instructions)
        for inst in instructions:
            bare = attrs.evolve(inst, origin=b"", compacted=False)
            if inst.opcode != "jmpi":  # a longer one may not reach as far
                assert gen9.decode(gen9.encode([bare])) == (bare,)
            assert as_align1(inst) is None or not as_align1(inst).align16
        return True
    assert 0 <= place < len(code)
    return False


@given(st.binary(max_size=48))
def test_arbitrary_bytes(code):
    survives(code)


@settings(max_examples=3, deadline=None)
@given(st.randoms(use_true_random=True))
def test_random_bits_after_each_opcode(random):
    accepted = 0
    for opcode in list(OPCODES) * 20:
        word = random.getrandbits(128) & random.getrandbits(128) & ~0x7F | opcode
        accepted += survives(iga.split(word.to_bytes(16, "little"))[0])
    assert accepted > 400


@settings(max_examples=3, deadline=None)
@given(st.randoms(use_true_random=True))
def test_samples_with_flipped_bits(random):
    accepted = 0
    for raw in random.sample(iga.split(iga.samples()), 1000):
        word = int.from_bytes(raw, "little")
        for _ in range(random.randint(1, 4)):
            word ^= 1 << random.randrange(128)
        accepted += survives(iga.split(word.to_bytes(16, "little"))[0])
    assert accepted > 500
