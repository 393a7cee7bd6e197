"""Encoders for images: OGBench's forms of IMPALA's (Espeholt et al. 2018, arXiv:1802.01561), DQN's, and a cheap one."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import Array, lax, random

from .layers import Linear, gelu, static
from .registry import saveable

# The channels of each stage, the residual blocks in each, and the size of the output.
IMPALAS = {
    "impala_small": ((16, 32, 32), 1, 512),
    "impala": ((16, 32, 32), 2, 512),
    "impala_large": ((64, 128, 128), 2, 1024),
    "impala_debug": ((4, 4), 1, 512),
}
GRID, PATCH_CHANNELS, PATCH_OUTPUT = 8, (32, 16), 256
NATURE, NATURE_OUTPUT = ((8, 4, 32), (4, 2, 64), (3, 1, 64)), 512  # Each convolution's size, stride and channels.
Image = tuple[int, ...]  # Frames, height, width and channels.
Parts = tuple[tuple[int, ...], ...]  # An observation's fields: height, width and channels, or a vector's width.
SHIFT = 3  # The furthest that augmentation moves an image, in pixels.
CPU_PIXELS = 16 * 64 * 64  # Convolved at a time on a CPU, so that the activations stay in its cache.


@saveable
class Convolution(eqx.Module):
    weight: Array  # [3, 3, inputs, outputs]
    bias: Array

    def __init__(self, inputs: int, outputs: int, key: Array) -> None:
        self.weight, self.bias = jax.nn.initializers.glorot_uniform()(key, (3, 3, inputs, outputs)), jnp.zeros(outputs)

    def __call__(self, x: Array) -> Array:
        return convolve(x, self.weight) + self.bias


def _correlate(x: Array, kernel: Array) -> Array:
    return lax.conv_general_dilated(x, kernel, (1, 1), ((1, 1), (1, 1)), dimension_numbers=("NHWC", "HWIO", "NHWC"))


def _convolve_backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array]:
    # Inside a loop, XLA's CPU backend has a fast kernel for this one layout only, and is 20 times slower in those
    # of the automatic derivatives. The barriers keep it from folding the transposes back in.
    (x, weight), fixed = saved, lax.optimization_barrier
    for_weight = _correlate(*fixed((x.transpose(3, 1, 2, 0), cotangent.transpose(1, 2, 0, 3))))
    return _correlate(cotangent, fixed(weight[::-1, ::-1].mT)), fixed(for_weight).transpose(1, 2, 0, 3)


convolve = jax.custom_vjp(_correlate)
convolve.defvjp(lambda x, weight: (_correlate(x, weight), (x, weight)), _convolve_backward)


def max_pool(x: Array) -> Array:
    """Over 3 x 3 windows, two apart. XLA's own derivative of this costs more than all of the convolutions."""
    if x.shape[1] % 2 or x.shape[2] % 2:
        x = jnp.pad(x, ((0, 0), (x.shape[1] % 2, 0), (x.shape[2] % 2, 0), (0, 0)), constant_values=-jnp.inf)
    return _halve(_halve(x, 2), 1)


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def _halve(x: Array, axis: int) -> Array:
    """The greatest of entries 2i, 2i + 1 and 2i + 2. Of equal ones, the first gets the gradient."""
    return _halve_forward(x, axis)[0]


def _shifted(x: Array, axis: int, by: int, fill: float) -> Array:
    return lax.pad(x, jnp.array(fill, x.dtype), [(by, -by, 0) if k == axis else (0, 0, 0) for k in range(x.ndim)])


def _halve_forward(x: Array, axis: int) -> tuple[Array, Array]:
    first, second = jnp.unstack(x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :]), axis=axis + 1)
    best, third = jnp.maximum(first, second), _shifted(first, axis, -1, -jnp.inf)
    return jnp.maximum(best, third), jnp.where(third > best, 2, second > first).astype(jnp.int8)


def _halve_backward(axis: int, winner: Array, cotangent: Array) -> tuple[Array]:
    first, second, third = (jnp.where(winner == k, cotangent, 0) for k in range(3))
    pairs = jnp.stack([first + _shifted(third, axis, 1, 0), second], axis + 1)
    return (pairs.reshape(*cotangent.shape[:axis], -1, *cotangent.shape[axis + 1 :]),)


_halve.defvjp(_halve_forward, _halve_backward)


@saveable
class Impala(eqx.Module):
    """Each stage is a convolution, pooling and residual blocks. Pictures, and their frames, are stacked as channels."""

    stages: tuple[tuple[Convolution, ...], ...]
    dense: Linear
    image: Image = static()

    def __init__(self, image: Image, pictures: int, kind: str, key: Array) -> None:
        (frames, height, width, colours), (channels, blocks, size) = image, IMPALAS[kind]
        *keys, dense_key = random.split(key, (len(channels) + 1, 1 + 2 * blocks))
        self.stages = tuple(
            tuple(Convolution(outputs if k else inputs, outputs, own) for k, own in enumerate(stage_keys))
            for inputs, outputs, stage_keys in zip(
                (pictures * frames * colours, *channels), channels, keys, strict=False
            )
        )
        area = math.ceil(height / 2 ** len(channels)) * math.ceil(width / 2 ** len(channels))
        self.dense, self.image = Linear(area * channels[-1], size, dense_key[0], "glorot"), image

    def __call__(self, *pictures: Array) -> Array:
        """Each is `[rows, width]`, as batches hold it."""
        rows, together = len(pictures[0]), max(1, CPU_PIXELS // (self.image[1] * self.image[2]))
        if rows <= together or jax.default_backend() != "cpu":
            return gelu(self.dense(self._maps(pictures), exact=False))
        parts = [jnp.pad(x, ((0, -rows % together), (0, 0))).reshape(-1, together, x.shape[1]) for x in pictures]
        return gelu(self.dense(lax.collapse(lax.map(self._maps, parts), 0, 2)[:rows], exact=False))

    def _maps(self, pictures: Sequence[Array]) -> Array:
        x = _as_channels(pictures, self.image)
        for entry, *residual in self.stages:
            x = max_pool(entry(x))
            for first, second in zip(residual[::2], residual[1::2], strict=True):
                x = x + second(jax.nn.relu(first(jax.nn.relu(x))))
        return jax.nn.relu(x).reshape(len(x), -1)


@saveable
class Patches(eqx.Module):
    """Cuts pictures into an 8 x 8 grid, and reads every patch with one small network. It is not from any paper."""

    layers: tuple[Linear, ...]
    dense: Linear
    image: Image = static()

    def __init__(self, image: Image, pictures: int, key: Array) -> None:
        (frames, height, width, colours), keys = image, random.split(key, len(PATCH_CHANNELS) + 1)
        sizes = pictures * frames * math.ceil(height / GRID) * math.ceil(width / GRID) * colours, *PATCH_CHANNELS
        self.layers = tuple(Linear(sizes[i], sizes[i + 1], keys[i], "glorot") for i in range(len(PATCH_CHANNELS)))
        self.dense, self.image = Linear(GRID**2 * sizes[-1], PATCH_OUTPUT, keys[-1], "glorot"), image

    def __call__(self, *pictures: Array) -> Array:
        x = jnp.concatenate([self._cut(2 * picture - 1) for picture in pictures], axis=1)
        for layer in self.layers:
            x = jax.nn.relu(layer(x, exact=False))
        return gelu(self.dense(x.reshape(len(pictures[0]), -1), exact=False))

    def _cut(self, picture: Array) -> Array:
        frames, height, width, _ = self.image
        x = jnp.pad(picture.reshape(-1, *self.image), ((0, 0), (0, 0), (0, -height % GRID), (0, -width % GRID), (0, 0)))
        x = x.reshape(len(x), frames, GRID, x.shape[2] // GRID, GRID, -1)
        return x.transpose(0, 2, 4, 1, 3, 5).reshape(len(x) * GRID**2, -1)


@saveable
class Nature(eqx.Module):
    """The network of Mnih et al. (2015), padded as Dopamine pads it. Each convolution is one product over patches."""

    layers: tuple[Linear, ...]
    dense: Linear
    image: Image = static()

    def __init__(self, image: Image, pictures: int, key: Array) -> None:
        (frames, height, width, colours), keys, layers = image, random.split(key, len(NATURE) + 1), []
        inputs = pictures * frames * colours
        for (size, stride, outputs), own in zip(NATURE, keys, strict=False):
            layers.append(Linear(size**2 * inputs, outputs, own, "glorot"))
            height, width, inputs = math.ceil(height / stride), math.ceil(width / stride), outputs
        self.layers, self.image = tuple(layers), image
        self.dense = Linear(height * width * inputs, NATURE_OUTPUT, keys[-1], "glorot")

    def __call__(self, *pictures: Array) -> Array:
        x = _as_channels(pictures, self.image)
        for layer, (size, stride, _) in zip(self.layers, NATURE, strict=True):
            patches = _patches(x, size, stride)
            x = jax.nn.relu(layer(lax.collapse(patches, 0, 3), exact=False)).reshape(*patches.shape[:3], -1)
        return jax.nn.relu(self.dense(x.reshape(len(x), -1), exact=False))


def _as_channels(pictures: Sequence[Array], image: Image) -> Array:
    return jnp.concatenate([f for x in pictures for f in jnp.unstack(x.reshape(-1, *image), axis=1)], axis=-1)


def _patches(x: Array, size: int, stride: int) -> Array:
    """Cut into tiles of one stride, a window is a few whole tiles."""
    (height, width), reach = (math.ceil(side / stride) for side in x.shape[1:3]), size // stride
    spare = [(count + reach - 1) * stride - side for count, side in zip((height, width), x.shape[1:3], strict=True)]
    x = jnp.pad(x, ((0, 0), *((extra // 2, extra - extra // 2) for extra in spare), (0, 0)))
    tiles = x.reshape(len(x), height + reach - 1, stride, width + reach - 1, -1).swapaxes(2, 3)
    tiles = lax.collapse(tiles, 3)
    return jnp.concatenate([tiles[:, i : i + height, j : j + width] for i in range(reach) for j in range(reach)], -1)


@saveable
class Mixed(eqx.Module):
    """For named fields. Each image has an encoder of its own, and vectors pass by unchanged."""

    encoders: tuple[Impala | Nature | Patches | None, ...]
    parts: Parts = static()
    size: int = static()

    def __init__(self, frames: int, parts: Parts, pictures: int, kind: str, key: Array) -> None:
        self.encoders = tuple(
            _single((frames, *part), pictures, kind, own) if len(part) > 1 else None
            for part, own in zip(parts, random.split(key, len(parts)), strict=True)
        )
        widths = (
            output_size(e) if e else pictures * frames * part[0] for e, part in zip(self.encoders, parts, strict=True)
        )
        self.parts, self.size = parts, sum(widths)

    def __call__(self, *pictures: Array) -> Array:
        fields = zip(*([lax.collapse(x, 1) for x in _split(picture, self.parts)] for picture in pictures), strict=True)
        seen = ([encoder(*field)] if encoder else field for encoder, field in zip(self.encoders, fields, strict=True))
        return jnp.concatenate([x for part in seen for x in part], axis=1)


def _split(rows: Array, parts: Parts) -> list[Array]:
    """Each field as `[rows, frames, width]`."""
    ends = list(accumulate(map(math.prod, parts)))
    return jnp.split(rows.reshape(len(rows), -1, ends[-1]), ends[:-1], axis=2)


Encoder = Impala | Nature | Patches | Mixed


def output_size(encoder: Encoder) -> int:
    return encoder.size if isinstance(encoder, Mixed) else len(encoder.dense.bias)


def make_encoder(image: Image, pictures: int, kind: str, key: Array, parts: Parts = ()) -> Encoder | None:
    """For this many pictures side by side, or None where observations hold no images."""
    if not image:
        return None
    key = random.fold_in(key, 1 << 30)  # The caller's network uses its key too.
    return Mixed(image[0], parts, pictures, kind, key) if parts else _single(image, pictures, kind, key)


def _single(image: Image, pictures: int, kind: str, key: Array) -> Impala | Nature | Patches:
    if kind in IMPALAS:
        return Impala(image, pictures, kind, key)
    return (Nature if kind == "nature" else Patches)(image, pictures, key)


def see(encoder: Encoder | None, *pictures: Array) -> Array:
    """Their features. Leading axes broadcast. With no encoder, the one input passes unchanged."""
    if encoder is None:
        return pictures[0]
    alike = jnp.broadcast_arrays(*pictures)
    return encoder(*(x.reshape(-1, x.shape[-1]) for x in alike)).reshape(*alike[0].shape[:-1], -1)


def shifted(pictures: Array, image: Image, shifts: Array, parts: Parts = ()) -> Array:
    """Everything in row i moves up and left by `shifts[i]` pixels. The edges are drawn out to fill the gap."""
    if parts:
        fields = zip(_split(pictures, parts), parts, strict=True)
        moved = [shifted(x, (image[0], *part), shifts) if len(part) > 1 else x for x, part in fields]
        return jnp.concatenate(moved, axis=2).reshape(pictures.shape)

    def one(row: Array, shift: Array) -> Array:
        frames = row.reshape(-1, *image[1:])
        padded = jnp.pad(frames, ((0, 0), (SHIFT, SHIFT), (SHIFT, SHIFT), (0, 0)), mode="edge")
        return lax.dynamic_slice(padded, (0, *(SHIFT + shift), 0), frames.shape).reshape(row.shape)

    return jax.vmap(one)(pictures, shifts)
