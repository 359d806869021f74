"""Keeping Keras, TensorFlow and Arrow from loading optional packages that a command never uses.

Each of them imports such packages at once if they are installed, which can take half of its
start-up. While it loads, they are made to look absent. They can be imported as usual afterwards.
This is for commands alone, since a user's program may want Keras's plots or Arrow's pandas support.
"""

import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_UNUSED_BY = {
    "keras": ("cv2", "IPython", "jax", "matplotlib", "pandas", "scipy.signal", "sklearn"),
    "pyarrow": ("pandas",),
    "tensorflow": ("jax", "pandas"),
}
_hidden: ContextVar[tuple[str, ...]] = ContextVar("hidden", default=())


class _Finder:
    """Refuses the hidden packages, and hides those in `_UNUSED_BY` while their library loads."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name in _hidden.get():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        spec = PathFinder.find_spec(name) if name in _UNUSED_BY else None
        if spec and spec.loader:
            spec.loader.exec_module = _with_hiding(spec.loader.exec_module)  # type: ignore[method-assign, assignment]
        return spec


def _with_hiding(load: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    def load_library(library: ModuleType) -> None:
        with _hidden.set((*_hidden.get(), *_UNUSED_BY[library.__name__])):
            load(library)
            if library.__name__ == "pyarrow":
                library.array([])  # Arrow looks for pandas once, when it makes its first array.

    return load_library


def skip_unused_imports() -> None:
    """From now on, load Keras, TensorFlow and Arrow without their optional packages."""
    sys.meta_path.insert(0, _Finder())
