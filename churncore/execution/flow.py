"""One interface for a job's steps, which runs them in this process or as a Beam pipeline."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

_COUNTED = ("work items", "rows")


class Flow:
    """Runs each step immediately, in this process.

    A job must only pass a step's result on to other steps, and never inspect it, since under
    `BeamFlow` the result is a PCollection. A step's `name` is its label in a Beam pipeline.
    """

    def call[R](self, name: str, function: Callable[..., R], *arguments: Any) -> R:
        """Run `function(*arguments)` as a step, and return its result."""
        return function(*arguments)

    def gather[R](
        self,
        name: str,
        function: Callable[..., R],
        merge: Callable[[Iterable[R]], R],
        items: Sequence[Any],
        *arguments: Any,
    ) -> R:
        """Map a function over items, and merge the results.

        Args:
            name: The step's label.
            function: Called as `function(index, item, *arguments)` for each item.
            merge: Combines any number of results into one of the same type.
            items: The items to process, such as the parts of a table.
            *arguments: Passed to every call of `function`.
        """
        return merge(function(number, item, *arguments) for number, item in enumerate(items))

    def field(self, result: Any, name: str) -> Any:
        """Return the attribute `name` of a step's result."""
        return getattr(result, name)

    def at_each_launch[R](self, name: str, function: Callable[[], R]) -> R:
        """Call `function` when the job starts, which for a template is at each launch."""
        return function()

    def finish(self, name: str, function: Callable[[Any], None], result: Any) -> None:
        """Call `function` on the last step's result, once that step can no longer be retried."""
        function(result)

    def named(self, prefix: str) -> Flow:
        """Return this flow with a prefix for its steps' names, so that steps can be used twice."""
        return _NamedFlow(self, prefix)


class _NamedFlow(Flow):
    def __init__(self, flow: Flow, prefix: str) -> None:
        self._flow, self._prefix = flow, prefix

    def call(self, name: str, *arguments: Any) -> Any:
        return self._flow.call(f"{self._prefix}: {name}", *arguments)

    def gather(self, name: str, *arguments: Any) -> Any:
        return self._flow.gather(f"{self._prefix}: {name}", *arguments)

    def field(self, result: Any, name: str) -> Any:
        return self._flow.field(result, name)


class BeamFlow(Flow):
    """Adds each step to a Beam pipeline. A step's result is a PCollection of one element."""

    def __init__(self, beam: Any, pipeline: Any) -> None:
        """Take the `apache_beam` module as an argument, since churncore does not depend on it."""
        self._beam, self._pipeline = beam, pipeline
        self._partitioned: dict[int, tuple[Any, Any]] = {}
        self._fields: dict[tuple[int, str], tuple[Any, Any]] = {}

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Add a step that maps over its first argument, with other results as side inputs.

        If no argument is a step's result, the function is called immediately instead.
        """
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
        """Like `Flow.gather`, but items are spread over workers, and merged in any order."""
        beam = self._beam
        if id(items) not in self._partitioned:
            if self._is_result(items):
                numbered = items | f"{name}: parts" >> beam.FlatMap(_numbered)
                numbered |= f"{name}: deal" >> beam.Reshuffle()
            else:
                numbered = self._pipeline | f"{name}: parts" >> beam.Create(_numbered(items))
            self._partitioned[id(items)] = items, numbered
        counters = [beam.metrics.Metrics.counter("churncast", f"{name}: {n}") for n in _COUNTED]
        return (
            self._partitioned[id(items)][1]
            | name >> beam.Map(_apply, function, counters, *map(self._side, arguments))
            | f"{name}: merge" >> beam.CombineGlobally(merge).without_defaults()
        )

    def field(self, result: Any, name: str) -> Any:
        """Add a step that extracts the attribute `name` from a result."""
        if not self._is_result(result):
            return getattr(result, name)
        if (key := (id(result), name)) not in self._fields:
            label = f"{result.producer.full_label}: {name}"
            self._fields[key] = result, result | label >> self._beam.Map(attrgetter(name))
        return self._fields[key][1]

    def at_each_launch[R](self, name: str, function: Callable[[], R]) -> R:
        """Add a step that calls `function` each time a template of this pipeline is launched.

        A shuffle checkpoints the result, so that all later steps and their retries see the same
        one.
        """
        beam = self._beam
        launched = self._pipeline | f"{name}: launch" >> beam.Impulse()
        result: R = (
            launched | name >> beam.Map(_called, function) | f"{name}: settle" >> beam.Reshuffle()
        )
        return result

    def finish(self, name: str, function: Callable[[Any], None], result: Any) -> None:
        """Add a final step that calls `function` on `result`.

        It runs after a shuffle, so only once the step that made `result` can no longer be retried.
        """
        _ = result | f"{name}: settle" >> self._beam.Reshuffle() | name >> self._beam.Map(function)

    def _side(self, value: Any) -> Any:
        return self._beam.pvalue.AsSingleton(value) if self._is_result(value) else value

    def _is_result(self, value: Any) -> bool:
        return isinstance(value, self._beam.PCollection)


def _called[R](_: bytes, function: Callable[[], R]) -> R:
    return function()


def _numbered(items: Sequence[Any]) -> list[tuple[int, Any]]:
    return list(enumerate(items))


def _apply[R](
    numbered: tuple[int, Any], function: Callable[..., R], counters: list[Any], *arguments: Any
) -> R:
    """Do one work item, and count it, with its rows if its result tells them."""
    result, (items, rows) = function(*numbered, *arguments), counters
    items.inc()
    if isinstance(count := getattr(result, "rows", None), int):
        rows.inc(count)
    return result


def added_by_key[K](results: Iterable[Mapping[K, Any]]) -> dict[K, Any]:
    """Merge dicts into one, adding up the values that have the same key."""
    total: dict[K, Any] = {}
    for result in results:
        total |= {key: total[key] + own if key in total else own for key, own in result.items()}
    return total
