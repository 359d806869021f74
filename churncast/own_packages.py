"""Making sure that `trainer`, `serving` and the like are churncast's own packages.

Python looks in the working folder first, so a user's `trainer.py` would be run in their place.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_NAMES = ("churncore", "preprocessor", "serving", "trainer")
_ROOT = Path(__file__).resolve().parent.parent


class _OwnPackagesFinder:
    """Finds the four packages beside this one, before any other place is tried."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_ROOT)]) if name in _NAMES else None


def prefer_own_packages() -> None:
    """From now on, import these packages from beside churncast.

    Raises:
        ImportError: Another module of one of their names has been imported already.
    """
    for name in filter(sys.modules.__contains__, _NAMES):
        module = sys.modules[name]
        file = Path(module.__file__ or next(iter(module.__path__))).resolve()
        if file.parent != _ROOT / name:
            raise ImportError(f"{file} is in the way of churncast's package {name!r}. Rename it.")
    sys.meta_path.insert(0, _OwnPackagesFinder())
