"""Makes `gymnasium.make("stitchrl/...")` work after `import stitchrl`, in either order, without importing Gymnasium."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def register_when_imported() -> None:
    if "gymnasium" in sys.modules:
        importlib.import_module("stitchrl.envs")
    else:
        sys.meta_path.insert(0, _AfterGymnasium())


class _AfterGymnasium:
    searching = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "gymnasium" or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                if module.__name__ == name:
                    importlib.import_module("stitchrl.envs")

            spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec
