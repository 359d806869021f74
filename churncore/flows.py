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

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """The first argument must be a step's result."""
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
            if isinstance(items, beam.PCollection):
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
        return result | f"{result.producer.full_label}: {name}" >> self._beam.Map(attrgetter(name))

    def finish(self, name: str, function: Callable[[Any], None], result: Any) -> None:
        """Call a function behind a shuffle, so only once the result can no longer be retried."""
        _ = result | f"{name}: settle" >> self._beam.Reshuffle() | name >> self._beam.Map(function)

    def _side(self, value: Any) -> Any:
        is_result = isinstance(value, self._beam.PCollection)
        return self._beam.pvalue.AsSingleton(value) if is_result else value


def _numbered(items: Sequence[Any]) -> list[tuple[int, Any]]:
    return list(enumerate(items))


def _apply(numbered: tuple[int, Any], function: Callable[..., R], *arguments: Any) -> R:
    return function(*numbered, *arguments)
