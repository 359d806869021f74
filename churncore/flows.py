"""The steps of a job, written once and run in this process or as a Beam pipeline."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, TypeVar

R = TypeVar("R")


class Flow:
    """Runs each step at once. A job passes results on to steps, and never looks into them."""

    def call(self, name: str, function: Callable[..., R], *arguments: Any) -> R:
        """A function's result."""
        return function(*arguments)

    def gather(
        self,
        name: str,
        function: Callable[..., R],
        merge: Callable[[Iterable[R]], R],
        items: Sequence[Any],
        *arguments: Any,
    ) -> R:
        """The merged results of a function that takes an item's number, it, and `arguments`."""
        return merge(function(number, item, *arguments) for number, item in enumerate(items))

    def field(self, result: Any, name: str) -> Any:
        """An attribute of a step's result."""
        return getattr(result, name)


class BeamFlow(Flow):
    """Builds a pipeline, in which each result is a collection of one, and items go to workers."""

    def __init__(self, beam: Any, pipeline: Any) -> None:
        """The stages hand Beam in, since the core does not depend on it."""
        self._beam, self._pipeline = beam, pipeline
        self._dealt: dict[int, tuple[Any, Any]] = {}
        self._fields: dict[tuple[int, str], tuple[Any, Any]] = {}

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """A step that follows its first argument, or a plain call if no argument is a step's."""
        if not any(map(self._is_result, arguments)):
            return function(*arguments)
        return arguments[0] | name >> self._beam.Map(function, *map(self._side, arguments[1:]))

    def gather(
        self,
        name: str,
        function: Callable[..., Any],
        merge: Callable[..., Any],
        items: Any,
        *arguments: Any,
    ) -> Any:
        """Results are merged in any order."""
        beam = self._beam
        if id(items) not in self._dealt:
            if self._is_result(items):
                numbered = items | f"{name}: parts" >> beam.FlatMap(_numbered)
                numbered |= f"{name}: deal" >> beam.Reshuffle()
            else:
                numbered = self._pipeline | f"{name}: parts" >> beam.Create(_numbered(items))
            self._dealt[id(items)] = items, numbered
        return (
            self._dealt[id(items)][1]
            | name >> beam.Map(_apply, function, *map(self._side, arguments))
            | f"{name}: merge" >> beam.CombineGlobally(merge).without_defaults()
        )

    def field(self, result: Any, name: str) -> Any:
        """A step of its own."""
        if not self._is_result(result):
            return getattr(result, name)
        if (key := (id(result), name)) not in self._fields:
            label = f"{result.producer.full_label}: {name}"
            self._fields[key] = result, result | label >> self._beam.Map(attrgetter(name))
        return self._fields[key][1]

    def at_each_launch(self, name: str, function: Callable[[], R]) -> R:
        """A function's result, found anew whenever a template of this pipeline is launched.

        The shuffle fixes the result, so that all later steps and their retries see the same one.
        """
        beam = self._beam
        launched = self._pipeline | f"{name}: launch" >> beam.Impulse()
        result: R = (
            launched | name >> beam.Map(_called, function) | f"{name}: settle" >> beam.Reshuffle()
        )
        return result

    def finish(self, name: str, function: Callable[[Any], None], result: Any) -> None:
        """Call a function behind a shuffle, so only once the result can no longer be retried."""
        _ = result | f"{name}: settle" >> self._beam.Reshuffle() | name >> self._beam.Map(function)

    def _side(self, value: Any) -> Any:
        return self._beam.pvalue.AsSingleton(value) if self._is_result(value) else value

    def _is_result(self, value: Any) -> bool:
        return isinstance(value, self._beam.PCollection)


def _called(_: bytes, function: Callable[[], R]) -> R:
    return function()


def _numbered(items: Sequence[Any]) -> list[tuple[int, Any]]:
    return list(enumerate(items))


def _apply(numbered: tuple[int, Any], function: Callable[..., R], *arguments: Any) -> R:
    return function(*numbered, *arguments)
