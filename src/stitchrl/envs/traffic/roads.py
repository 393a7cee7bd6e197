"""One episode on one road. libsumo holds one simulation, so a process has one road at a time."""

import contextlib
import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from ...errors import require
from ..replayed import Outcome
from . import networks
from .networks import RING, SPEED_LIMIT

STEP, CAR_LENGTH, MIN_GAP, FAR = 0.5, 5.0, 2.5, 1000.0


def idm(speed: float, lead_speed: float | None, gap: float) -> float:
    """The intelligent driver model's acceleration (Treiber et al. 2000), with Flow's constants."""
    wanted = 0 if lead_speed is None else 2 + max(0, speed + speed * (speed - lead_speed) / (2 * math.sqrt(1.5)))
    return 1 - (speed / 30) ** 4 - (wanted / max(abs(gap), 1e-3)) ** 2


class Road:
    fields: ClassVar[dict[str, int]]
    slots: ClassVar[int]  # The most cars that are controlled.
    top_acceleration: ClassVar[float]
    speed_mode: ClassVar[int]  # Which of SUMO's safety checks still hold.

    def __init__(self) -> None:
        with contextlib.redirect_stderr(io.StringIO()), contextlib.redirect_stdout(io.StringIO()):  # Its notices.
            self.sumo = require("libsumo", "traffic", "Flow")
        self.cars, self.controlled, self.speeds = self.sumo.vehicle, list[str](), dict[str, float]()
        self.steered: list[str] = []  # The controlled cars that have a slot.

    def reset(self, seed: int) -> np.ndarray:
        raise NotImplementedError

    def step(self, actions: np.ndarray) -> Outcome:
        raise NotImplementedError

    def idm_actions(self) -> np.ndarray:
        """As D4RL's generator gave them: for the cars in the order of their names, which is not always their slots'."""
        actions = [self._idm(car) for car in sorted(self.controlled)[: self.slots]]
        return np.array(actions + [0] * (self.slots - len(actions)), float)

    def picture(self) -> tuple[list[Any], list[Any]]:
        """The line of each lane, and each car's place and whether it is controlled."""
        lanes = [self.sumo.lane.getShape(lane) for lane in self.sumo.lane.getIDList()]
        return lanes, [(*self.cars.getPosition(car), car in self.controlled) for car in self.speeds]

    def _begin(self, folder: Path, seed: int, starts: Iterable[tuple[str, str, float]]) -> None:
        """`starts` are each car's name, edge and place on it."""
        options = f"--step-length {STEP} --seed {seed} --time-to-teleport -1 --collision.check-junctions --no-warnings"
        options += " --no-step-log --xml-validation never"
        self.sumo.start(["sumo", "-n", str(folder / "net.xml"), "-r", str(folder / "traffic.xml"), *options.split()])
        for car, edge, place in starts:
            self.cars.add(car, edge, car.partition("_")[0], departLane="0", departPos=str(place), departSpeed="0")
        self.controlled = []
        self._advance()
        self.steered = list(self.controlled)

    def _advance(self) -> bool:
        simulation = self.sumo.simulation
        simulation.step()
        for car in simulation.getDepartedIDList():
            self.cars.setSpeedMode(car, self.speed_mode)
            self.controlled += [car] * car.startswith("controlled")
        self.speeds = {car: self.cars.getSpeed(car) for car in self.cars.getIDList()}
        self.controlled = [car for car in self.controlled if car in self.speeds]
        return simulation.getStartingTeleportNumber() > 0

    def _leader(self, car: str) -> tuple[str | None, float]:
        """The car in front, and the gap between the bumpers."""
        found = self.cars.getLeader(car, 2 * FAR)
        return (found[0], found[1] + MIN_GAP) if found and found[0] else (None, FAR)

    def _idm(self, car: str) -> float:
        leader, gap = self._leader(car)
        return idm(self.speeds[car], self.speeds.get(leader or ""), gap)

    def _accelerate(self, car: str, acceleration: float) -> None:
        self.cars.slowDown(car, max(self.speeds[car] + STEP * acceleration, 0), 1e-3)


class Ring(Road):
    """One car among 21 human ones. It earns a fifth of the mean speed, less four times its own acceleration."""

    fields: ClassVar = {"speed": 1, "lead_speed_difference": 1, "lead_distance": 1}
    slots, top_acceleration, speed_mode = 1, 1.0, 25
    COUNT, SHORTEST, LONGEST = 22, 220, 270

    def reset(self, seed: int) -> np.ndarray:
        length = int(np.random.default_rng(seed).integers(self.SHORTEST, self.LONGEST + 1))
        names = [*(f"human_{number}" for number in range(self.COUNT - 1)), "controlled_0"]
        places = (divmod(number * length / self.COUNT, length / 4) for number in range(self.COUNT))
        self._begin(
            networks.ring(length), seed, ((n, RING[int(k)], x) for n, (k, x) in zip(names, places, strict=True))
        )
        return self._observe()

    def step(self, actions: np.ndarray) -> Outcome:
        for car in self.speeds:
            if car in self.controlled:
                self._accelerate(car, actions[0])
            elif self.cars.getRoadID(car)[:1] != ":":  # On a junction, SUMO drives.
                self._accelerate(car, self._idm(car))
        if self._advance():
            return self._observe(), 0.0, True
        return self._observe(), 0.2 * sum(self.speeds.values()) / len(self.speeds) - 4 * abs(actions[0]), False

    def _observe(self) -> np.ndarray:
        if not self.controlled:  # It crashed.
            return np.zeros(3)
        speed, (leader, gap) = self.speeds[self.controlled[0]], self._leader(self.controlled[0])
        return np.array(
            [speed / 15, (self.speeds.get(leader or "", speed) - speed) / 15, (gap + CAR_LENGTH) / self.LONGEST]
        )


class Merge(Road):
    """Up to five of a highway's cars earn for keeping all near 20 m/s, and for staying a second behind the next."""

    fields: ClassVar = {f"car_{slot}": 5 for slot in range(5)}
    slots, top_acceleration, speed_mode = 5, 1.5, 9
    STARTS = ("inflow_highway", 0), ("left", 79.9), ("left", 259.9), ("left", 439.9), ("center", 97.4)
    WANTED_SPEED = 20.0
    # Two quirks of Flow's are in the published data. A car that has just left keeps its slot, at this speed.
    GONE = -1001.0
    # And distances are taken along one line on which the edges begin here, with a junction as a point.
    LINE: ClassVar = {"inflow_highway": 0, ":left": 100, "left": 100.1, ":center": 600.1, "center": 622.6}
    LINE |= {"inflow_merge": 722.6, ":bottom": 822.6, "bottom": 822.7}

    def reset(self, seed: int) -> np.ndarray:
        self._begin(networks.merge(), seed, ((f"human_{number}", *start) for number, start in enumerate(self.STARTS)))
        self.length = sum(map(self.sumo.lane.getLength, self.sumo.lane.getIDList()))
        return self._observe()[0]

    def step(self, actions: np.ndarray) -> Outcome:
        for _ in range(2):
            for car, acceleration in zip(self.steered, actions.tolist(), strict=False):
                if car in self.speeds:
                    self._accelerate(car, acceleration)
            self.steered = self.controlled[: self.slots]
            if self._advance():
                return self._observe()[0], 0.0, True
        observation, crowding = self._observe()
        error = math.hypot(*(speed - self.WANTED_SPEED for speed in self.speeds.values()))
        flow = max(0, 1 - error / (self.WANTED_SPEED * math.sqrt(len(self.speeds)))) if self.speeds else 0
        return observation, max(0, flow - 0.1 * crowding), False

    def _along(self, car: str) -> float:
        edge = self.cars.getRoadID(car)
        return (
            self.LINE[edge.rpartition("_")[0]] if edge[0] == ":" else self.LINE[edge] + self.cars.getLanePosition(car)
        )

    def _observe(self) -> tuple[np.ndarray, float]:
        """Also the seconds by which the controlled cars follow too closely."""
        seen, crowding = np.zeros((self.slots, 5)), 0.0
        for slot, car in enumerate(self.steered):
            if car not in self.speeds:
                seen[slot] = self.GONE, SPEED_LIMIT - self.GONE, self.length, self.GONE, self.length
                continue
            speed, (leader, gap) = self.speeds[car], self._leader(car)
            follower, behind = self.cars.getFollower(car, FAR)
            ahead = SPEED_LIMIT, self.length
            if leader:
                ahead = self.speeds[leader], self._along(leader) - self._along(car) - CAR_LENGTH
            after = (self.speeds[follower], behind + MIN_GAP) if follower else (0, self.length)
            seen[slot] = speed, ahead[0] - speed, ahead[1], speed - after[0], after[1]
            crowding += max(0, 1 - max(gap / speed, 0)) if leader and speed > 0 else 0
        return (seen / (SPEED_LIMIT, SPEED_LIMIT, self.length, SPEED_LIMIT, self.length)).ravel(), crowding


ROADS: dict[str, type[Road]] = {"ring": Ring, "merge": Merge}
