"""The bounty: a sub-policy is paid for ending up far from where the others were predicted to."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ...errors import UserError
from ...nn import Spec

L1_WEIGHT = 5.0  # In `l1_mass_center`.


class Change(NamedTuple):
    place: Array  # Of some columns of a vector, or of the centre of mass of an image.
    picture: Array | None


@dataclass(frozen=True)
class Bounty:
    scale: float = 1.0  # c. With 0, the lower levels have only their share of the task's reward.
    distance: Literal["auto", "l2", "mass_center", "l1", "l1_mass_center"] = "auto"  # l2, or for images mass_center.
    columns: tuple[int, ...] = ()  # Of a vector, for l2. Empty: all of them.
    combine: Literal["min", "sum"] = "min"  # Over the other sub-policies.
    reach: float = 0.0  # This share of the mean distance is added, which pushes sub-policies out to the corners.
    clipping: Literal["none", "linear", "relu", "u", "shrink_relu"] = "linear"
    baseline: Literal["each", "all"] = "each"  # The predicted bounty is for each sub-policy, or for the state alone.
    extend: int = 0  # Above 0, it is also paid at every so many steps of an interval.

    def check(self, spec: Spec) -> None:
        if spec.parts or (self.distance != "auto" and (self.distance == "l2") == bool(spec.image)):
            given = "images beside other fields" if spec.parts else "images" if spec.image else "vectors"
            raise UserError(
                f"bounty.distance {self.distance} does not fit {given}. l2 takes a vector, and mass_center, l1 and "
                "l1_mass_center take one image."
            )
        if self.columns and (spec.image or not all(0 <= column < spec.obs_size for column in self.columns)):
            raise UserError(f"bounty.columns {self.columns} are not columns of a vector of {spec.obs_size} numbers.")

    def places(self, spec: Spec) -> int:
        return 2 if spec.image else len(self.columns) or spec.obs_size

    def change(self, difference: Array, image: tuple[int, ...]) -> Change:
        """A difference of pictures, each from 0 to 1, is weighed as mid-grey where nothing has changed."""
        if not image:
            return Change(difference[..., jnp.array(self.columns)] if self.columns else difference, None)
        places = jnp.indices(image[1:], float)[:2].reshape(2, -1).T
        return Change(difference @ (places - places.mean(0)) / (1 + difference).sum(-1, keepdims=True), difference)

    def raw(self, change: Change, predicted: Change, own: Array) -> Array:
        """`predicted` has one more axis, of sub-policies, and `own` is one-hot over it."""
        apart = jnp.linalg.norm(change.place[..., None, :] - predicted.place, axis=-1)
        if change.picture is not None and predicted.picture is not None:
            l1 = jnp.abs(change.picture[..., None, :] - predicted.picture).mean(-1)
            apart = l1 if self.distance == "l1" else L1_WEIGHT * l1 + apart
        others = jnp.where(own > 0, jnp.inf, apart).min(-1) if self.combine == "min" else (apart * (1 - own)).sum(-1)
        return self.scale * (others + self.reach * (apart * (1 - own)).sum(-1) / (own.shape[-1] - 1))

    def paid(self, raw: Array, expected: Array) -> Array:
        excess = raw - expected
        forms = {"none": raw, "linear": excess, "relu": jax.nn.relu(excess), "u": (excess > 0) * 1.0}
        return (forms | {"shrink_relu": jnp.where(excess > 0, excess, -1)})[self.clipping]
