"""Vectors and quaternions (w, x, y, z) as tuples, for compiled loops."""

import math

from numba import njit

Vector = tuple[float, ...]
Quat = tuple[float, ...]


@njit(cache=True)
def multiply(a: Quat, b: Quat) -> Quat:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@njit(cache=True)
def inverse(q: Quat) -> Quat:
    return q[0], -q[1], -q[2], -q[3]


@njit(cache=True)
def rotate(q: Quat, v: Vector) -> Vector:
    _, x, y, z = multiply(multiply(q, (0.0, v[0], v[1], v[2])), inverse(q))
    return x, y, z


@njit(cache=True)
def from_vector(x: float, y: float, z: float) -> Quat:
    """The turn about this vector, by its length in radians."""
    angle = math.sqrt(x * x + y * y + z * z)
    scale = math.sin(angle / 2) / angle if angle else 0.0
    return math.cos(angle / 2), scale * x, scale * y, scale * z


@njit(cache=True)
def to_vector(q: Quat) -> Vector:
    """The inverse of `from_vector`, by the shorter way round."""
    sine = math.sqrt(q[1] ** 2 + q[2] ** 2 + q[3] ** 2)
    angle = 2 * math.atan2(sine, q[0])
    scale = (angle - 2 * math.pi * (angle > math.pi)) / sine if sine else 0.0
    return scale * q[1], scale * q[2], scale * q[3]


@njit(cache=True)
def yaw_of(q: Quat) -> float:
    return math.atan2(2 * (q[0] * q[3] + q[1] * q[2]), 1 - 2 * (q[2] ** 2 + q[3] ** 2))
