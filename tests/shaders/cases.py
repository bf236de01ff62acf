"""Seeded inputs for each shader in this folder. A function has its shader's name."""

import struct

import attrs
import numpy as np

CASES = {}


@attrs.frozen
class Case:
    """Integers must match exactly, and floats within `tolerance`, both relative and absolute.

    A key is a binding in set 0, or `(set, binding)`. Atomics decide the order of `unordered` ones.
    """

    buffers: dict
    outputs: list
    groups: int | tuple
    uniform_buffers: dict = attrs.Factory(dict)
    push_constants: bytes = b""
    specialization: dict = attrs.Factory(dict)
    tolerance: float = 0
    unordered: tuple = ()


def case(make):
    CASES[make.__name__] = lambda: make(np.random.default_rng(list(make.__name__.encode())))
    return make


def bits(rng, shape, dtype=np.uint32):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def reals(rng, shape, low=-1, high=1, dtype=np.float32):
    return rng.uniform(low, high, shape).astype(dtype)


def whole_floats(rng, count):
    """Raw bytes of floats whose sums and products are exact, so that bytes can be compared."""
    return rng.integers(-20, 21, count).astype(np.float32).view(np.uint8)


def blank(shape, dtype=np.uint32):
    """Not zero, so that a stray zero shows."""
    return np.full(shape, 77, dtype)


def spans(rng, count):
    """Starts and lengths within 512 bytes."""
    return rng.integers(0, (400, 100), (count, 2)).astype(np.uint32)


@case
def scan_blelloch(rng):
    return Case({0: bits(rng, 384), 1: blank(384), 2: blank(3)}, [1, 2], 3)


@case
def scan_segmented(rng):
    # Any word but zero is true.
    heads = (rng.random(144) < 0.15) * bits(rng, 144)
    return Case({0: bits(rng, 144, np.int32), 1: heads.view(np.uint8)}, [0], 3)


@case
def scan_subgroup(rng):
    return Case({0: bits(rng, (192, 2))}, [0], 2)


@case
def sort_bitonic(rng):
    pairs = np.rec.fromarrays([reals(rng, 256).round(1), bits(rng, 256)])
    constants = {0: np.uint32(64), 1: True}
    return Case({0: np.array(pairs).view(np.uint8)}, [0], 2, specialization=constants)


@case
def sort_radix(rng):
    return Case({0: bits(rng, 128)}, [0], 2, push_constants=struct.pack("2i", 4, 28))


@case
def median_filter(rng):
    buffers = {0: bits(rng, (11, 13), np.int32), 1: blank((11, 13), np.int32)}
    return Case(buffers, [1], (3, 2), push_constants=struct.pack("2i", 13, 11))


@case
def sha256(rng):
    return Case({0: bits(rng, (64, 16)), 1: blank((64, 8))}, [1], 2)


@case
def xxhash64(rng):
    buffers = {0: bits(rng, 512, np.uint8), 1: spans(rng, 64), 2: blank(64, np.uint64)}
    return Case(buffers, [2], 2, push_constants=rng.bytes(8))


@case
def murmur3(rng):
    return Case({0: bits(rng, 128), 1: spans(rng, 64), 2: blank(64)}, [2], 2)


@case
def crc32(rng):
    return Case({0: bits(rng, 128), 1: spans(rng, 100), 2: blank((128, 2))}, [2], 2)


@case
def philox(rng):
    state = struct.pack("4I", 2**32 - 100, 2**32 - 1, 5, 6) + rng.bytes(8)
    return Case({0: blank((768, 4))}, [0], (2, 3, 2), push_constants=state)


@case
def bvh_traversal(rng):
    spheres = np.hstack([reals(rng, (24, 3), -1.5, 1.5), reals(rng, (24, 1), 0.2, 0.5)])
    nodes = []

    def split(ids, axis):
        index, centres, radii = len(nodes), spheres[ids, :3], spheres[ids, 3:]
        nodes.append(None)
        halves = np.array_split(ids[centres[:, axis].argsort()], 2)
        left, right = [split(h, (axis + 1) % 3) for h in halves] if len(ids) > 1 else (-1, ids[0])
        low, high = (centres - radii).min(0), (centres + radii).max(0)
        nodes[index] = struct.pack("3fi3fi", *low, left, *high, right)
        return index

    split(np.arange(24), 0)
    scene = {0: np.frombuffer(b"".join(nodes), np.uint8).copy(), 1: spheres}
    image = {(1, 0): blank(256, np.int32), (1, 1): blank((256, 4), np.float32)}
    return Case(scene | image, list(image), (2, 2), tolerance=1e-3)


@case
def voxel_walk(rng):
    grid = bits(rng, 256) & bits(rng, 256) & bits(rng, 256)
    rays = rng.integers(-9, 10, (128, 4), np.int32)
    return Case({0: grid, 1: rays, 2: blank((128, 4), np.int32)}, [2], 2)


@case
def layout_std140(rng):
    scene = whole_floats(rng, 4 + 6 * 56)
    scene.view(np.uint32)[4:].reshape(6, 56)[:, [18, 26]] = rng.integers(0, 2, (6, 2))
    buffers = {1: whole_floats(rng, 400), 2: whole_floats(rng, 400)}
    return Case(buffers, [1, 2], 1, uniform_buffers={0: scene})


@case
def layout_scalar(rng):
    vertices = bits(rng, (27, 56), np.uint8)
    vertices[:, :12] = whole_floats(rng, 27 * 3).reshape(27, 12)
    vertices[:, 24:48] = whole_floats(rng, 27 * 6).reshape(27, 24)
    buffers = {0: vertices, 1: blank(8 + 28 * 56, np.uint8), 2: blank((28, 3), np.float32)}
    return Case(buffers, [1, 2], 2)


@case
def particles(rng):
    planes = [0, 1, 0, 0.5, 1, 0, 0, 0.5, -0.6, 0, 0.8, 0.3, 0, 0, 1, -9]
    world = struct.pack("4fi12x16f", 0, -9.8, 0, 0.05, 3, *planes)
    state = reals(rng, (100, 12))
    uniforms = {1: np.frombuffer(world, np.uint8)}
    return Case({0: state}, [0], 2, uniform_buffers=uniforms, tolerance=1e-5)


@case
def skinning(rng):
    bones = reals(rng, (8, 3, 4), -0.3, 0.3) + np.eye(3, 4, dtype=np.float32)
    buffers = {1: bits(rng, (64, 2)), 2: reals(rng, (64, 8))}
    return Case(buffers, [2], 2, uniform_buffers={0: bones}, tolerance=1e-5)


@case
def matrix_layouts(rng):
    return Case({0: reals(rng, 12 * 24), 1: reals(rng, 12 * 36)}, [1], 1, tolerance=1e-6)


@case
def modular_power(rng):
    return Case({0: bits(rng, 96), 1: blank((96, 2), np.int64)}, [1], 3)


@case
def audio_mix(rng):
    tracks = [bits(rng, (128, 2), np.int16) for _ in range(3)]
    buffers = {0: tracks, 1: blank((128, 2), np.int16), 2: blank(128, np.uint8)}
    return Case(buffers, [1, 2], 2, push_constants=struct.pack("3h2x", 30000, -21000, 9000))


@case
def base64(rng):
    return Case({0: bits(rng, 172, np.uint8), 1: blank(256, np.uint8)}, [1], 2)


@case
def quantized_matvec(rng):
    blocks = bits(rng, (96, 18), np.uint8)
    blocks[:, :2] = reals(rng, (96, 1), 0.001, 0.01, np.float16).view(np.uint8)
    buffers = {0: blocks, 1: bits(rng, 48, np.int8), 2: blank(32, np.float16)}
    return Case(buffers, [2], 2, specialization={0: np.uint32(3)}, tolerance=2e-3)


@case
def double_solver(rng):
    buffers = {0: reals(rng, (32, 20), dtype=np.float64), 1: blank((32, 12), np.float64)}
    return Case(buffers, [1], 2, tolerance=1e-11)


@case
def fft(rng):
    return Case({0: reals(rng, (3, 64, 2))}, [0], 3, tolerance=1e-5)


@case
def sparse_matvec(rng):
    starts = np.cumsum([0, *rng.integers(0, 12, 150)], dtype=np.int32)
    matrix = {0: starts, 3: rng.integers(0, 90, starts[-1], np.int32), 7: reals(rng, starts[-1])}
    vectors = {(2, 0): reals(rng, 90), (2, 3): reals(rng, 150)}
    scale = struct.pack("8x2f", 1.5, -0.25)
    return Case(matrix | vectors, [(2, 3)], 2, push_constants=scale, tolerance=1e-5)


@case
def matmul_tiled(rng):
    m, n, k = 13, 21, 17
    return Case(
        {0: reals(rng, (m, k)), 1: reals(rng, (k, n)), 2: blank((m, n), np.float32)},
        [2],
        (2, 3),
        push_constants=struct.pack("3I", m, n, k),
        specialization=dict(enumerate([*np.uint32([6, 6, 6, 2]), np.float32(0.5)])),
        tolerance=1e-5,
    )


@case
def frustum_culling(rng):
    boxes = rng.integers((-50, -50, -50, 0), (50, 50, 50, 9), (180, 4), np.int32)
    planes = rng.integers((-4, -4, -4, 30), (5, 5, 5, 90), (4, 4), np.int32)
    frustum = planes.tobytes() + struct.pack("I", len(boxes))
    buffers = {0: boxes, 1: np.zeros(1, np.uint32), 2: np.full(180, 999, np.uint32)}
    return Case(buffers, [1, 2], 3, push_constants=frustum, unordered=(2,))


@case
def compaction_ballot(rng):
    values = bits(rng, 240)
    values[80:112] *= 2
    return Case({0: values, 1: np.zeros(1, np.uint32), 2: blank(240)}, [1, 2], 3, unordered=(2,))


@case
def hash_table(rng):
    keys = rng.choice(bits(rng, 110) | 1, 160)
    buffers = {0: keys, 1: np.zeros(128, np.uint32), 2: np.zeros(3, np.uint32)}
    return Case(buffers, [1, 2], 5, unordered=(1,))


@case
def histogram_waterfall(rng):
    return Case({0: bits(rng, 192, np.int32), 1: blank((8, 4), np.int32)}, [1], 3)


@case
def subgroup_tiles(rng):
    return Case({0: bits(rng, 128, np.int32), 1: blank((128, 8), np.int32)}, [1], 2)


@case
def softmax(rng):
    options = struct.pack("If", 100, 0.7)
    return Case({0: reals(rng, (3, 100), -3, 3)}, [0], 3, push_constants=options, tolerance=1e-6)


@case
def bindless_gather(rng):
    sources = [bits(rng, length, np.int32) for length in (5, 18, 2, 40)]
    buffers = {0: bits(rng, (96, 4)), 1: sources, 2: [blank(97, np.int32) for _ in range(3)]}
    return Case(buffers, [2], 3, uniform_buffers={3: list(bits(rng, (2, 4), np.int32))})


@case
def colour_grading(rng):
    floats = [*reals(rng, 12, 0, 0.5), 0.01, 0.02, 0.03, 1.2, 0.05, 0, 0.02, 0.8, 7.5, 3.25]
    grade = struct.pack("26f2I", *floats, -1, 0, 0.5, 1, 16, 1)
    pixels = reals(rng, (128, 4), 0.01, 2, np.float16).view(np.uint32)
    buffers = {0: pixels, 1: blank((128, 4), np.float32)}
    return Case(buffers, [1], (2, 2), push_constants=grade, tolerance=1e-4)


@case
def bytecode_machine(rng):
    return Case({0: bits(rng, (96, 24)), 1: blank((96, 2), np.int32)}, [1], 3)


@case
def edit_distance(rng):
    words = rng.choice(5, (20, 9), p=[0.08, 0.23, 0.23, 0.23, 0.23]).astype(np.uint32)
    return Case({0: words, 1: blank((6, 20), np.int32)}, [1], 6, specialization={7: np.int32(9)})


@case
def gradient_noise(rng):
    return Case({0: blank((16, 16), np.float32)}, [0], (2, 2), tolerance=1e-4)


@case
def depth_splat(rng):
    frame = np.full(65, 2**64 - 1, np.uint64)
    return Case({0: reals(rng, (192, 4), -1.2, 1.2).view(np.uint8), 1: frame}, [1], 3)


@case
def life(rng):
    boards = rng.integers(0, 2, (2, 10, 12), np.uint32)
    return Case({0: boards}, [0], (1, 1, 2), specialization={0: np.int32(3)})
