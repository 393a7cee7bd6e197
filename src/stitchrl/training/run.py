"""A run is a folder of YAML, JSON, CSV and safetensors files. Each is written atomically, and none is ever run."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from .. import files, locks
from ..errors import UserError
from . import provenance

FORMAT = 1


class Run:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()

    def config(self) -> dict[str, Any] | None:
        """The resolved config, if there is a run here."""
        file = self.path / "config.yaml"
        if not file.is_file():
            return None
        try:
            config = yaml.load(file.read_bytes(), yaml.CSafeLoader)
        except yaml.YAMLError as error:
            raise UserError(f"{file} is damaged: {' '.join(str(error).split())}") from error
        if not isinstance(config, dict) or not isinstance(config.get("format"), int) or "kind" not in config:
            raise UserError(f"{file} is not the config of a stitchrl run.")
        if config["format"] > FORMAT:
            raise UserError(f"{self.path} was written by a newer stitchrl. Upgrade to open it.")
        return config

    def seed_folder(self, seed: int) -> Path:
        return self.path / f"seed-{int(seed)}"

    def check_unused(self) -> None:
        if self.path.exists() and (not self.path.is_dir() or any(map(_is_content, self.path.iterdir()))):
            raise UserError(f"{self.path} is in use for something else. Choose another --out.")

    @contextmanager
    def writing(self) -> Iterator[None]:
        with locks.holding(self.path):
            files.remove(*self.path.glob(f"{files.PARTIAL}*"), *self.path.glob(f"seed-*/**/{files.PARTIAL}*"))
            yield

    def begin(self, config: dict[str, Any], **facts: Any) -> None:
        """Store the config, and add this start to the provenance. An earlier result no longer describes the run."""
        files.remove(self.path / "result.json")
        files.write(self.path / "config.yaml", yaml.safe_dump(as_json({"format": FORMAT} | config), sort_keys=False))
        file = self.path / "provenance.json"
        files.write_json(file, [*(json.loads(file.read_text()) if file.exists() else []), provenance.start() | facts])

    def write_metrics(self, rows: list[dict[str, Any]]) -> None:
        text = io.StringIO()
        columns = ["seed", "step", *sorted({column for row in rows for column in row} - {"seed", "step"})]
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        files.write(self.path / "metrics.csv", text.getvalue())

    def finish(self, result: dict[str, Any]) -> None:
        files.write_json(self.path / "result.json", result)


def as_json(value: Any) -> Any:
    """A value as it will read back from a run: tuples become lists."""
    return json.loads(json.dumps(value, default=lambda other: getattr(other, "__qualname__", None) or repr(other)))


def _is_content(path: Path) -> bool:
    return path.name not in (locks.LOCK, locks.LEASE) and not path.name.startswith(files.PARTIAL)
