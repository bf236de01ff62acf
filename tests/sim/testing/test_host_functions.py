"""`assert_matches` on a function that makes several runs."""

import array
import contextlib
import functools
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gen9
import ir
import sim
from sim.testing import MismatchError, assert_matches

X = np.arange(64, dtype=np.uint32)


@ir.kernel(workgroup_size=32)
def step(k, x: ir.u32[:], y: ir.u32[:], *, bug=None):
    """Reverses each block of 32 numbers."""
    i, local, tile = k.global_id(0), k.local_id(0), k.shared("tile", ir.u32, 32)
    tile[local] = x[i]
    if bug != "race":
        k.barrier()
    y[i] = tile[31 - local]
    if bug == "always" and i == 5:
        y[i] = 999
    if isinstance(bug, int) and k.subgroup_size() == bug:
        y[i] += 1


@ir.kernel(workgroup_size=1)
def tickets(k, counter: ir.u32[:], order: ir.u32[:]):
    order[counter.atomic_add(0, 1)] = k.workgroup_id(0)


@ir.kernel
def note_width(k, out: ir.u32[:]):
    if k.global_id(0) == 0:
        out[0] = k.subgroup_size()


build = functools.cache(step)


def three_steps(second=None, third=None):
    def host(x):
        a, b, c = (np.empty_like(x) for _ in range(3))
        sim.run(build(), {"x": x, "y": a}, groups=2)
        sim.run(build(bug=second), {"x": a * 2, "y": b}, groups=2)
        sim.run(build(bug=third), {"x": b, "y": c}, groups=2)
        return c

    return host


def flipped(x):
    return x.reshape(-1, 32)[:, ::-1].ravel()


def doubled(x):
    return 2 * flipped(x)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(n for n, line in enumerate(lines) if text in line)}"


def failure(*args, **options):
    with pytest.raises(MismatchError) as caught:
        assert_matches(*args, **options)
    return str(caught.value)


def flip(x, y):
    sim.run(build(), {"x": x, "y": y}, groups=2)


def pair():
    return {"x": X.copy(), "y": np.zeros_like(X)}


def test_a_right_function_passes():
    assert_matches(three_steps(), doubled, {"x": X}, compiled=True)


def test_a_race_names_its_dispatch():
    message = failure(three_steps("race"), doubled, {"x": X})
    place = line_of(three_steps, "bug=second")
    assert message.startswith(f"dispatch 2 (kernel 'step' at SIMD8, run at {place}) has")
    assert "data-race" in message


@pytest.mark.parametrize(("bad", "good"), [(8, 16), (32, 8)])
def test_a_dependence_on_the_width_names_its_dispatch(bad, good):
    message = failure(three_steps(bad), doubled, {"x": X})
    assert f"function 'host' at SIMD{bad} does not match" in message
    assert f"It goes wrong with dispatch 2 (kernel 'step' at SIMD{bad}," in message
    assert "dispatch 3" not in message and line_of(step.__wrapped__, "+= 1") in message
    assert_matches(three_steps(bad), doubled, {"x": X}, widths=good)


def test_a_dependence_on_the_schedule_names_its_dispatch():
    def host(x):
        ignored, order, y = np.zeros((3, 64), np.uint32)
        sim.run(tickets(), {"counter": np.zeros(1, np.uint32), "order": ignored}, groups=8)
        sim.run(tickets(), {"counter": np.zeros(1, np.uint32), "order": order}, groups=64)
        flip(order, y)
        return y

    message = failure(host, flipped, {"x": X})
    assert "It goes wrong with dispatch 2 (kernel 'tickets' at SIMD8 with schedule=1," in message
    assert "with schedule=7" in failure(host, flipped, {"x": X}, schedule=7)
    assert_matches(host, flipped, {"x": X}, schedules=[], widths=8)


def test_a_result_that_is_always_wrong_names_its_writer():
    message = failure(three_steps(third="always"), doubled, {"x": X})
    assert "result[5]: expected 52, found 999\n    in dispatch 3 " in message
    assert "invocation (5, 0, 0)" in message and "It made:\n  dispatch 1 " in message


def test_machine_code_is_tested_when_asked(monkeypatch):
    compile = gen9.compile
    monkeypatch.setattr(gen9, "compile", lambda _: compile(build(bug="always")))
    message = failure(flip, flipped, pair(), compiled=True, widths=8)
    assert "It goes wrong with dispatch 1 (binary 'step' at SIMD8" in message


def widths_seen(*kernels, **options):
    seen = []

    def host():
        out = np.zeros((len(kernels), 1), np.uint32)
        for kernel, row in zip(kernels, out, strict=True):
            sim.run(kernel, {"out": row})
        seen.append(out.ravel().tolist())

    assert_matches(host, lambda: None, **options)
    return seen


def test_a_dispatch_that_cannot_take_a_width_keeps_its_own():
    binary, large = gen9.compile(note_width(width=16)), note_width(workgroup_size=1024, width=32)
    assert widths_seen(note_width(), binary, large) == [[8, 16, 32], [16, 16, 32], [32, 16, 32]]
    with pytest.raises(ir.ValidationError) as caught:
        widths_seen(note_width(), large, widths=8)
    assert "dispatch 2" in caught.value.__notes__[0]
    with pytest.raises(sim.ArgumentError, match=r"dispatch 1 .* cannot be SIMD8"):
        widths_seen(binary, widths=8)


def test_a_function_may_take_the_width():
    def host(out, width):
        sim.run(gen9.compile(note_width(workgroup_size=1024, width=width)), {"out": out})

    args, seen = {"out": np.zeros(1, np.uint32)}, []
    assert_matches(host, lambda width: seen.append(width) or [width], args)
    assert seen == [32]


def test_arguments_are_outputs_and_stay_untouched():
    args = pair()
    assert_matches(flip, flipped, args, widths=8)
    assert_matches(flip, lambda x: {"y": flipped(x)}, args, widths=8)
    assert_matches(flip, lambda x, y: np.copyto(y, flipped(x)), args, widths=8)
    assert_matches(flip, lambda: None, args, widths=8, ignore="y")
    assert "y: 63 of 64" in failure(flip, lambda: None, args, widths=8)
    assert not args["y"].any()
    assert "y: 64 of 64" in failure(flip, lambda: 1, {"x": 0 * X, "y": 0 * X}, widths=8)


def test_the_writer_of_a_strided_view_is_found():
    args = {"x": X, "y": np.zeros((64, 2), np.uint32)}
    message = failure(lambda x, y: flip(x, y[:, 1]), lambda: 0, args, widths=8)
    assert "y[0, 1]: expected 0, found 31\n    in dispatch 1 " in message
    assert "invocation (4, 0, 0)" in message


def test_other_buffers_and_mappings_are_copied():
    memory, y = sim.Memory(), array.array("I", [0] * 64)
    memory.map(X.copy(), name="x")

    def host(y, memory):
        flip(memory["x"], y)
        memory["x"][0] = 9

    def reference(memory):
        return {"y": flipped(memory["x"]), "x": [9, *X[1:]]}

    assert_matches(host, reference, {"y": y}, memory=memory, widths=8)
    assert "x[0]" in failure(host, lambda: {"y": flipped(X)}, {"y": y}, memory=memory, widths=8)
    assert not any(y) and memory["x"][0] == 0


def test_results_are_compared_part_by_part():
    def host(x, y):
        flip(x, y)
        return y, {"count": 3, "small": y[y < 3]}

    def gives(count, small):
        return lambda x: (flipped(x), {"count": count, "small": small})

    assert_matches(host, gives(3, [2, 1, 0]), pair(), widths=8)
    assert "result[1]['count']" in failure(host, gives(4, [2, 1, 0]), pair(), widths=8)
    assert "has shape (3,), not (2,)" in failure(host, gives(3, [2, 1]), pair(), widths=8)
    with pytest.raises(sim.ArgumentError, match="only the reference gives None"):
        assert_matches(host, lambda: None, pair())


def test_a_result_does_not_excuse_the_arguments():
    def host(x, y):
        flip(x, y)
        return 1

    assert "y: 63 of 64" in failure(host, lambda: 1, pair(), widths=8)
    assert_matches(host, lambda x, y: np.copyto(y, flipped(x)) or 1, pair(), widths=8)


def test_a_function_must_make_a_run():
    with pytest.raises(sim.ArgumentError, match="made no run"):
        assert_matches(lambda x: np.sort(x), lambda x: np.sort(x), {"x": X})


def test_a_function_cannot_hide_a_finding():
    def host(x):
        with contextlib.suppress(Exception):
            three_steps("race")(x)
        return doubled(x)

    assert "data-race" in failure(host, doubled, {"x": X})


def test_exceptions_name_their_place():
    def host(x, y):
        flip(x, y)
        raise KeyError("mine")

    with pytest.raises(KeyError) as caught:
        assert_matches(host, flipped, pair())
    assert "after dispatch 1" in caught.value.__notes__[0]
    message = failure(flip, flipped, pair(), check=False, max_steps=2)
    assert message.startswith("dispatch 1 (") and "step limit" in message
    assert widths_seen(note_width(), widths=16) == [[16]]
    out = np.zeros(1, np.uint32)
    sim.run(note_width(), {"out": out})
    assert out == 8


def test_suppressions_apply():
    suppress = sim.Suppression(kind="data-race"), sim.Suppression(kind="uninitialized")
    with pytest.warns(UserWarning, match="uninitialized"):
        assert_matches(three_steps("race"), doubled, {"x": X}, widths=32, suppress=suppress)


def test_runs_on_other_threads_count_if_they_use_its_arrays():
    def host(x, y):
        pool.submit(sim.run, build(bug="race"), {"x": x, "y": y}, 2).result()

    with ThreadPoolExecutor(1) as pool:
        assert "data-race" in failure(host, flipped, pair())


def test_unrelated_threads_are_left_alone():
    out = np.zeros(1, np.uint32)

    def host(x, y):
        flip(x, y)
        thread = threading.Thread(target=lambda: sim.run(note_width(), {"out": out}))
        thread.start()
        thread.join()

    with pytest.warns(UserWarning, match="was not tested"):
        assert_matches(host, flipped, pair(), widths=32)
    assert out == 8


def test_assertions_nest():
    def host(x, y):
        assert widths_seen(note_width(), widths=8) == [[8]]
        assert_matches(note_width(), lambda width: [width], {"out": np.zeros(1, np.uint32)})
        flip(x, y)

    assert_matches(host, flipped, pair(), widths=32)


def test_a_function_of_the_width_keeps_its_meaning():
    args = {"out": np.zeros(1, np.uint32)}
    for function in (note_width, lambda w: note_width(width=w), lambda out: note_width(width=out)):
        assert_matches(function, lambda width: [width], args)
    by_binding = dict(enumerate(pair().values()))
    assert_matches(functools.partial(step, bug=None), flipped, by_binding, 2, widths=8)


def test_misuse_is_explained():
    with pytest.raises(sim.ArgumentError, match="name its parameters after them: x, z"):
        assert_matches(flip, flipped, {"x": X, "z": X})
    with pytest.raises(sim.ArgumentError, match="gives groups to each run itself"):
        assert_matches(flip, flipped, pair(), groups=2)
    with pytest.raises(ir.Error) as caught:
        assert_matches(three_steps(), doubled, {"keys": X})
    assert "name its parameters after args: keys" in caught.value.__notes__[-1]


def test_returning_a_slice_does_not_hide_the_rest_of_an_updated_argument():
    def host(x, bug=None):
        sim.run(build(bug=bug), {"x": x.copy(), "y": x}, groups=2)
        return x[:2]

    def reference(x):
        x[:] = flipped(x)
        return x[:2]

    assert_matches(host, reference, {"x": X}, widths=16)
    with pytest.raises(MismatchError, match=r"x\[5\]: expected 26, found 999"):
        assert_matches(functools.partial(host, bug="always"), reference, {"x": X}, widths=16)
