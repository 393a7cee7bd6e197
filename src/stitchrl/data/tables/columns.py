"""What the user says of their data: which columns play which part, and how rows become episodes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from ... import settings
from ...errors import UserError, unknown

Names = tuple[str, ...]
NUMBERED = r"(_.+|\d+)?"
USUAL = {  # In this order, so that `action_mask` is no action.
    "episode": "(episode|trajectory|traj|ep)(_?(id|idx|index))?",
    "time": "time|timestamp|datetime|date|t|step|time_?step",
    "reward": "rewards?",
    "terminated": "terminated|terminals?|terminations?|is_terminal|dones?",
    "truncated": "truncated|truncations?|timeouts?",
    "probability": "action_prob(ability)?|propensity(_score)?|pscore",
    "mask": f"(action_)?mask{NUMBERED}",
    "next_observations": f"next_(obs|observations?|states?){NUMBERED}",
    "observations": f"(obs|observations?|states?){NUMBERED}",
    "actions": f"(act|actions?)(?!_(log_?)?prob){NUMBERED}",
}
LISTS = ("observations", "actions", "next_observations", "mask", "categorical", "continuous", "ignore", "costs")
LIMITS = ("action_low", "action_high", "max_change")
FOR_ANY_DATA = ("observations", "ignore", *LIMITS)


class Unmapped(UserError):
    """A table does not say which columns are its observations and actions."""


@dataclass(frozen=True)
class Columns:
    """In names, `*` stands for any text. A part that is left out takes the usual name, and "none" takes none."""

    observations: Names = ()
    actions: Names = ()
    reward: str = ""
    episode: str = ""
    time: str = ""
    terminated: str = ""
    truncated: str = ""
    probability: str = ""
    mask: Names = ()
    next_observations: Names = ()
    ignore: Names = ()
    costs: Names = ()  # Outcomes beside the reward. They become extras under costs/.
    categorical: Names = ()  # Numbers that are labels.
    continuous: Names = ()  # Whole numbers that are amounts.
    bandit: bool = False  # Each row is an episode.
    gap: str = ""
    horizon: int = 0
    timezone: str = ""
    date_format: str = ""
    decimal: Literal["", ".", ","] = ""
    missing: Literal["refuse", "drop"] = "refuse"
    action_low: tuple[float, ...] = ()
    action_high: tuple[float, ...] = ()
    max_change: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        if self.horizon < 0 or self.horizon == 1:
            raise UserError(
                f"--horizon must be at least 2, not {self.horizon}. For one step an episode, give --bandit."
            )
        if bool(self.action_low) != bool(self.action_high) or min(self.max_change, default=1) <= 0:
            raise UserError("Give --action-low and --action-high together, and a --max-change above 0.")

    @staticmethod
    def of(given: "str | Path | Mapping[str, Any] | None", flags: Mapping[str, Any]) -> "Columns":
        """From a YAML file or a mapping, and then from flags."""
        written = given if isinstance(given, Mapping) else settings.read_file(Path(given).expanduser()) if given else {}
        known, values = {field.name: field.name for field in fields(Columns)}, dict[str, Any]()
        known |= {f"{name}s": name for name in known} | {name[:-1]: name for name in LISTS if name.endswith("s")}
        for key, value in (*written.items(), *flags.items()):
            if (name := known.get(plain(str(key)))) is None:
                raise unknown("entry for the columns", str(key), asdict(Columns()), "See docs/logs.md.")
            if value is not None:
                values[name] = value
        lists = {name: values.pop(name) for name in LISTS if name in values}
        lists = {name: tuple(map(str, x)) if isinstance(x, list | tuple) else (str(x),) for name, x in lists.items()}
        for name, value in values.items():
            if isinstance(value, list | tuple | Mapping) and not isinstance(getattr(Columns, name), tuple):
                raise UserError(f"{name} takes one value, not {value}.")
        return replace(settings.replace(Columns(), values), **lists)

    def given(self) -> dict[str, Any]:
        """Those that are set, as JSON."""
        changed = {name: value for name, value in asdict(self).items() if value != getattr(Columns, name)}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in changed.items()}

    def resolved(self, names: Sequence[str], where: str) -> "Columns":
        """With the table's own spelling of every name, and the usual names for the parts that were left out."""
        found: dict[str, Any] = {part: matching(getattr(self, part), names, where) for part in (*USUAL, *LISTS)}
        singles = {name for part in USUAL if part not in LISTS for name in found[part]}
        for part in ("actions", "next_observations", "observations"):  # A pattern yields to whatever else is named.
            others = (
                found[other] for other in ("ignore", "costs", "mask", "next_observations", "actions") if other != part
            )
            if "*" in "".join(getattr(self, part)):
                found[part] = tuple(name for name in found[part] if name not in singles.union(*others))
        everything = self.observations == ("*",)
        taken = {
            name
            for part in (*USUAL, "ignore", "costs")
            for name in found[part]
            if not everything or part != "observations"
        }
        for part, pattern in USUAL.items():
            if not getattr(self, part) and not (self.bandit and part in ("episode", "terminated", "truncated")):
                found[part] = tuple(name for name in names if name not in taken and re.fullmatch(pattern, plain(name)))
                taken.update(found[part])
            if part == "observations" and everything:
                found[part] = tuple(
                    n for n in found[part] if n not in taken and not re.fullmatch(USUAL["actions"], plain(n))
                )
            if part not in LISTS and len(found[part]) > 1:
                raise UserError(f"{where}: {listed(found[part])} could each be its {part}. Choose one with --{part}.")
        if both := set(found["observations"]) & {*found["actions"], *found["reward"]}:
            raise UserError(
                f"{where}: {listed(both)} cannot be an observation too, since a policy acts before it is known."
            )
        found = {part: x if part in LISTS else "".join(x) for part, x in found.items()}
        return replace(self, **found)


def plain(name: str) -> str:
    """A name without its letter case and punctuation."""
    return re.sub(r"[\s_.\-\[\]/]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").casefold()


def listed(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    return ", ".join(map(repr, names[:most])) + f" and {len(names) - most} more" * (len(names) > most)


def matching(wanted: str | Names, names: Sequence[str], where: str) -> Names:
    """Those that were asked for. Letter case counts only to tell two apart. A group stands for its members."""
    found: list[str] = []
    for text in [wanted] if isinstance(wanted, str) else wanted:
        if text in names:
            found.append(text)
        elif text and text.lower() != "none":
            pattern = ".*".join(map(re.escape, text.casefold().split("*"))) + "([./].+)?"
            hits = [name for name in names if re.fullmatch(pattern, name.casefold(), re.DOTALL)]
            hits = hits or [name for name in names if plain(name) == plain(text) and "*" not in text]
            if not hits and "," not in text.strip(","):
                raise unknown(f"column in {where}:", text, names, f"It has {listed(names, 30)}.")
            found += hits or matching(tuple(map(str.strip, text.split(","))), names, where)
    return tuple(dict.fromkeys(found))
