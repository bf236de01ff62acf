"""A small convolutional network, with a kernel of our own as one node, beside numpy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import gen9
import ir
import sim

random = np.random.default_rng(0)
images, filters, bias, dense = (
    random.normal(0, deviation, shape).astype(np.float32)
    for deviation, shape in [(1, (2, 8, 8, 3)), (0.3, (4, 3, 3, 3)), (1, (4,)), (0.1, (64, 10))]
)


# No operator computes a leaky ReLU, so we write it as a kernel.
@ir.kernel(workgroup_size=64)
def leaky_relu(k, x: ir.f32[:], y: ir.f32[:], slope: ir.f32):
    i = k.global_id(0)
    y[i] = x[i] * slope if x[i] < 0 else x[i]


g = ir.GraphBuilder("network")
features = g.conv2d(g.input("images", ir.f32, images.shape), filters, bias, pad=1, name="conv")
flat = g.reshape(features, (features.type.count,))
leaky = g.dispatch(
    leaky_relu(),
    groups=flat.type.count // 64,
    inputs={"x": flat},
    outputs={"y": flat.type},
    uniforms={"slope": 0.1},
    name="leaky",
)
active = g.reshape(leaky, features.type.shape)
scores = g.matmul(g.reshape(g.max_pool2d(active, 2, stride=2), (2, 64)), dense, name="dense")
odds = g.exp(scores - g.reduce_max(scores, 1))
g.output("chances", odds * g.reciprocal(g.reduce_sum(odds, 1)))

lowered = gen9.lower_graph(g.finish())
print(lowered)
chances = sim.run_graph(lowered, {"images": images})["chances"]

windows = sliding_window_view(np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))
convolved = np.einsum("nyxcij,oijc->nyxo", windows, filters) + bias
pooled = np.where(convolved < 0, 0.1 * convolved, convolved).reshape(2, 4, 2, 4, 2, 4).max((2, 4))
expected = np.exp(pooled.reshape(2, 64) @ dense)
expected /= expected.sum(1, keepdims=True)
np.testing.assert_allclose(chances, expected, rtol=1e-4)
print(f"classes {chances.argmax(1)}, within {np.abs(chances - expected).max():.1e} of numpy")
