"""The classes that a saved policy may be built from. A file can name these and nothing else."""

from typing import TypeVar

Class = TypeVar("Class", bound=type)
SAVEABLE: dict[str, type] = {}


def saveable(cls: Class) -> Class:
    """Register a dataclass. Its name and its fields' names become part of the policy format.

    A field that is added later needs a default, which older files then take.
    """
    if SAVEABLE.setdefault(cls.__name__, cls) is not cls:
        raise TypeError(f"Two saveable classes are called {cls.__name__}.")
    return cls
