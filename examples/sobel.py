"""An image filter: the strength of the edges in a picture, by Sobel's operator."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import ir
import sim

WEIGHTS = np.float32([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]) / 8


@ir.kernel(workgroup_size=(16, 8))
def sobel(k, picture: ir.u8[:, :], edges: ir.f32[:, :]):
    x, y = k.global_id(0), k.global_id(1)
    height, width = picture.shape
    if y >= height or x >= width:
        return
    across = down = 0.0
    for row in range(3):
        for column in range(3):  # The border's pixels repeat beyond it.
            pixel = picture[
                min(max(y + row - 1, 0), height - 1), min(max(x + column - 1, 0), width - 1)
            ]
            across += WEIGHTS[row, column] * float(pixel)
            down += WEIGHTS[column, row] * float(pixel)
    edges[y, x] = math.sqrt(across**2 + down**2)


def sobel_in_numpy(picture):
    windows = sliding_window_view(np.pad(picture, 1, "edge"), (3, 3))
    return np.hypot((windows * WEIGHTS).sum((2, 3)), (windows * WEIGHTS.T).sum((2, 3)))


if __name__ == "__main__":
    picture = np.random.default_rng(0).integers(256, size=(30, 50), dtype=np.uint8)
    args = {"picture": picture, "edges": np.zeros(picture.shape, np.float32)}
    sim.testing.assert_matches(sobel, sobel_in_numpy, args, groups=(4, 4))
    print("The filter equals numpy's at each width, with no findings.")
