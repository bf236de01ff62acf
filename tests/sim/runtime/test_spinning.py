"""A volatile read in a loop sees what others write, on each engine and once compiled."""

import threading
import time

import numpy as np
import pytest

import gen9
import ir
import sim

pytestmark = [
    pytest.mark.parametrize("engine", ["interpreter", "native"]),
    pytest.mark.parametrize("built", [lambda program: program, gen9.compile], ids=["ir", "binary"]),
]

# The wait comes first in the layout, so in one vector with the writer it would never end.
HANDOVER = """gir 1
kernel k workgroup_size={size} width=8
buffer @words: u32
buffer @out: u32
shared @tile: u32[2]
entry:
  %id = global_id 0
  %at = shl %id, 2
  %team = shr %id, 3
  $waits = cmp.ne %team, {writer}
  branch $waits, spin, write
spin:
  %flag:u32 = load.volatile @{memory}, 0
  $again = cmp.eq %flag, 0
  branch $again, spin, read
read:
  %message:u32 = load.volatile @{memory}, 4
  store @out, %at, %message
  jump done
write:
  store.volatile @{memory}, 4, 42:u32
  store.volatile @{memory}, 0, 1:u32
  jump done
done:
  end_thread
"""


@pytest.mark.parametrize(
    ("size", "groups", "writer", "memory"),
    [(32, 1, 0, "words"), (32, 1, 0, "tile"), (8, 4, 0, "words"), (8, 2, 1, "words")],
)
def test_a_message_from_another_thread_or_workgroup(size, groups, writer, memory, engine, built):
    kernel = built(ir.parse(HANDOVER.format(size=size, writer=writer, memory=memory)))
    args = {"words": np.zeros(2, np.uint32), "out": np.zeros(size * groups, np.uint32)}
    sim.run(kernel, args, groups, engine=engine, threads=2)
    assert args["out"].tolist() == [0 if n // 8 == writer else 42 for n in range(size * groups)]


def test_a_loop_that_ends_by_a_variable_that_a_branch_sets(engine, built):
    loop = """spin:
      %flag:u32 = load.volatile @words, 0
      $seen = cmp.ne %flag, 0
      branch $seen, note, test
    note:
      store @out, %at, %flag
      %done = mov 1
      jump test
    test:
      $again = cmp.eq %done, 0
      """
    text = HANDOVER.format(size=32, writer=0, memory="words")
    text = text[: text.index("spin:")] + loop + text[text.index("branch $again") :]
    kernel = built(ir.parse(text.replace("entry:", "entry:\n%done:u32 = mov 0")))
    args = {"words": np.zeros(2, np.uint32), "out": np.zeros(32, np.uint32)}
    sim.run(kernel, args, engine=engine)
    assert args["out"].tolist() == [0] * 8 + [42] * 24


def test_a_write_of_the_host_during_the_loop(engine, built):
    text = HANDOVER.format(size=8, writer=9, memory="words")
    kernel = built(
        ir.parse(text.replace("  %team", "  store.volatile @out, %at, 1:u32\n  %team", 1))
    )
    words, out = np.zeros(2, np.uint32), np.zeros(8, np.uint32)

    def answer():
        while not out[0]:
            time.sleep(0.001)
        words[1] = 42
        words[0] = 1

    threading.Thread(target=answer, daemon=True).start()
    sim.run(kernel, {"words": words, "out": out}, engine=engine, max_steps=2**34)
    assert out.tolist() == [42] * 8
