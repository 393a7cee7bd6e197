"""A sweep is a folder of runs, with `sweep.json` to list them and `logs/` for their output and failures."""

import json
from pathlib import Path
from typing import Any

from .. import files
from ..errors import UserError

FORMAT = 1


class SweepFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.file = path, path / "sweep.json"

    def jobs(self) -> list[dict[str, Any]]:
        if not self.file.is_file():
            return []
        try:
            stored = json.loads(self.file.read_bytes())
            newer, jobs = stored["format"] > FORMAT, stored["jobs"]
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"{self.file} is damaged. Delete it, and repeat the sweep.") from error
        if newer:
            raise UserError(f"{self.path} was written by a newer stitchrl. Upgrade to open it.")
        return jobs

    def store(self, jobs: list[dict[str, Any]]) -> None:
        files.write_json(self.file, {"format": FORMAT, "jobs": jobs})

    def log(self, name: str, kind: str = "txt") -> Path:
        """`failed` holds the reason, and `done` marks a script that has ended well."""
        return self.path / "logs" / f"{name}.{kind}"

    def failure(self, name: str) -> str:
        return file.read_text(encoding="utf-8") if (file := self.log(name, "failed")).exists() else ""
