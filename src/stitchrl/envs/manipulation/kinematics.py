"""From an action to the servos' targets, and from the simulator's state to an observation, as compiled loops."""

import math

import numpy as np
from numba import njit

from ..rotations import Quat, Vector, from_vector, inverse, multiply, rotate, to_vector, yaw_of
from .robot import BASE, FLANGE, LINKS, PINCH, SHUT


def _unit(quat: tuple[float, ...]) -> Quat:
    return tuple(float(x) for x in np.array(quat) / np.linalg.norm(quat))


ROBOT = 14  # Its joints: the arm's six, and then the gripper's, beginning with the driving one.
CENTRE = (0.425, 0.0, 0.0)
LOW, HIGH = (0.25, -0.35, 0.02), (0.6, 0.35, 0.35)  # The workspace.
STRIDE, TURN = 0.05, 0.3
TURNS = (6.2831, 6.2831, 3.1415, 6.2831, 6.2831, 6.2831)  # How far each servo can be asked to go, either way.
PRESSED = -0.02
HOME = tuple(math.pi / 2 * x for x in (-1, -1, 1, -1, -1, 0))
MOST_ITERATIONS, TOLERANCE, LARGEST_UPDATE = 20, 1e-4, math.pi / 4

FIRST, FLANGE_POS, FLANGE_QUAT = _unit(BASE), tuple(map(float, FLANGE[0])), _unit(FLANGE[1])
POSITIONS, AXES = (tuple(tuple(map(float, getattr(link, name))) for link in LINKS) for name in ("pos", "axis"))
QUATS = tuple(_unit(link.quat) for link in LINKS)
DOWN, TO_FLANGE = (0.0, 1.0, 0.0, 0.0), _unit((1, 0, 0, 1))


@njit(cache=True)
def _flange(angles: np.ndarray, jacobian: np.ndarray) -> tuple[Vector, Quat]:
    """Its position and orientation. `jacobian` gets their derivatives, with a column for each joint."""
    x = y = z = 0.0
    quat = FIRST
    for k in range(6):
        dx, dy, dz = rotate(quat, POSITIONS[k])
        x, y, z, axis = x + dx, y + dy, z + dz, AXES[k]
        turn = from_vector(angles[k] * axis[0], angles[k] * axis[1], angles[k] * axis[2])
        quat = multiply(multiply(quat, QUATS[k]), turn)
        jacobian[0, k], jacobian[1, k], jacobian[2, k] = x, y, z
        jacobian[3, k], jacobian[4, k], jacobian[5, k] = rotate(quat, axis)
    dx, dy, dz = rotate(quat, FLANGE_POS)
    x, y, z = x + dx, y + dy, z + dz
    for k in range(6):
        dx, dy, dz = x - jacobian[0, k], y - jacobian[1, k], z - jacobian[2, k]
        a, b, c = jacobian[3, k], jacobian[4, k], jacobian[5, k]
        jacobian[0, k], jacobian[1, k], jacobian[2, k] = b * dz - c * dy, c * dx - a * dz, a * dy - b * dx
    return (x, y, z), multiply(quat, FLANGE_QUAT)


@njit(cache=True)
def _gripper(qpos: np.ndarray, qvel: np.ndarray, lag: float) -> tuple[float, float, float, float, float]:
    """The point between the pads and its yaw, as they were `lag` seconds ago, and the closure."""
    angles = np.empty(6)
    for k in range(6):
        angles[k] = qpos[k] - lag * qvel[k]
    (x, y, z), quat = _flange(angles, np.empty((6, 6)))
    dx, dy, dz = rotate(quat, (0.0, 0.0, PINCH))
    return x + dx, y + dy, z + dz, yaw_of(multiply(quat, inverse(TO_FLANGE))), min(max(qpos[6] / SHUT, 0.0), 1.0)


@njit(cache=True)
def _least_squares(jacobian: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Jᵀ (J Jᵀ + 10⁻¹² I)⁻¹ e, by elimination. The matrix is positive definite, so it needs no pivots."""
    system, update = np.zeros((6, 7)), np.zeros(6)
    for i in range(6):
        system[i, i], system[i, 6] = 1e-12, error[i]
        for j in range(6):
            for k in range(6):
                system[i, j] += jacobian[i, k] * jacobian[j, k]
    for i in range(6):
        for j in range(6):
            factor = system[j, i] / system[i, i] if j != i else 0.0
            for k in range(7):
                system[j, k] -= factor * system[i, k]
    for i in range(6):
        for k in range(6):
            update[k] += jacobian[i, k] * system[i, 6] / system[i, i]
    return update


@njit(cache=True)
def reach(angles: np.ndarray, x: float, y: float, z: float, yaw: float) -> None:
    """Change the first six `angles` until the gripper is at this point and yaw, pointing down."""
    wanted = multiply(multiply(from_vector(0.0, 0.0, yaw), DOWN), TO_FLANGE)
    jacobian, error = np.empty((6, 6)), np.empty(6)
    for _ in range(MOST_ITERATIONS):
        position, quat = _flange(angles, jacobian)
        error[0], error[1], error[2] = x - position[0], y - position[1], z + PINCH - position[2]
        error[3], error[4], error[5] = to_vector(multiply(wanted, inverse(quat)))
        moved, turned = error[0] ** 2 + error[1] ** 2 + error[2] ** 2, error[3] ** 2 + error[4] ** 2 + error[5] ** 2
        if max(moved, turned) <= TOLERANCE**2:
            break
        update, largest = _least_squares(jacobian, error), LARGEST_UPDATE
        for change in update:
            largest = max(largest, abs(change))
        for k in range(6):
            angles[k] += update[k] * LARGEST_UPDATE / largest


@njit(cache=True)
def aim(
    ids: np.ndarray, actions: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, targets: np.ndarray, lag: float
) -> None:
    """An action is a change from the measured pose. It is not clipped, but the pose that it asks for is."""
    for row, i in enumerate(ids):
        x, y, z, yaw, closure = _gripper(qpos[i], qvel[i], lag)
        x = min(max(x + STRIDE * actions[row, 0], LOW[0]), HIGH[0])
        y = min(max(y + STRIDE * actions[row, 1], LOW[1]), HIGH[1])
        z = min(max(z + STRIDE * actions[row, 2], LOW[2]), HIGH[2])
        for k in range(6):
            targets[i, k] = qpos[i, k]
        reach(targets[i], x, y, z, yaw + TURN * actions[row, 3])
        for k in range(6):
            targets[i, k] = min(max(targets[i, k], -TURNS[k]), TURNS[k])
        targets[i, 6] = SHUT * min(max(closure + actions[row, 4], 0.0), 1.0)


@njit(cache=True)
def press(ids: np.ndarray, before: np.ndarray, heights: np.ndarray, toggles: np.ndarray, states: np.ndarray) -> None:
    """A button fires when it has gone down past `PRESSED` since the last step."""
    for row, i in enumerate(ids):
        for button in range(len(toggles)):
            if before[row, button] > PRESSED >= heights[i, button]:
                for other in range(len(toggles)):
                    states[i, other] ^= toggles[button, other]


@njit(cache=True)
def observe(
    ids: np.ndarray,
    qpos: np.ndarray,
    qvel: np.ndarray,
    wrench: np.ndarray,
    buttons: np.ndarray,
    cubes: int,
    slide_scales: np.ndarray,
    lag: float,
) -> np.ndarray:
    out = np.empty((len(ids), 19 + 9 * cubes + 4 * buttons.shape[1] + 2 * len(slide_scales)))
    for row, i in enumerate(ids):
        q, v, o, squared = qpos[i], qvel[i], out[row], 0.0
        for k in range(6):
            o[k], o[6 + k], squared = q[k], v[k], squared + wrench[i, k] ** 2
        x, y, z, yaw, closure = _gripper(q, v, lag)
        o[12], o[13], o[14], o[15], o[16] = 10 * (x - CENTRE[0]), 10 * y, 10 * z, math.cos(yaw), math.sin(yaw)
        o[17], o[18] = 3 * closure, min(math.sqrt(squared) / 50, 1.0)
        at, p = 19, ROBOT
        for _ in range(cubes):
            for k in range(7):
                o[at + k] = 10 * (q[p + k] - CENTRE[k]) if k < 3 else q[p + k]
            yaw = yaw_of((q[p + 3], q[p + 4], q[p + 5], q[p + 6]))
            o[at + 7], o[at + 8] = math.cos(yaw), math.sin(yaw)
            at, p = at + 9, p + 7
        for state in buttons[i]:
            o[at], o[at + 1], o[at + 2], o[at + 3] = 1 - state, state, 120 * q[p], v[p - cubes]
            at, p = at + 4, p + 1
        for scale in slide_scales:
            o[at], o[at + 1] = scale * q[p], v[p - cubes]
            at, p = at + 2, p + 1
    return out
