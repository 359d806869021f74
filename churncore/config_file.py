"""Settings from YAML and from `--set KEY=VALUE`, with errors that name the key."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from churncore.config import Config
from churncore.errors import ChurncastError, shortened

MAX_BYTES = 1_000_000
MAX_ALIASES = 10
MAX_DEPTH = 20

M = TypeVar("M", bound=BaseModel)
Given = Mapping[str, Any] | str | os.PathLike[str]


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key. Leaves `No` and `2024-13-01` as text for the models to judge."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value!r} is set twice", key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag in ("bool", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: node.value)


def load_config(config: Config | Given, overrides: Sequence[str] = ()) -> Config:
    """A churn job's config."""
    return loaded(Config, config, overrides)


def loaded(kind: type[M], config: M | Given, overrides: Sequence[str] = ()) -> M:
    """A config from its contents, or from a file, to which the paths in it are relative."""
    if isinstance(config, Mapping):
        return validated(kind, overridden(config, overrides), "config")
    if not isinstance(config, str | os.PathLike):
        return config
    from churncore.storage import is_file, open_file  # `--help` should not wait for Arrow.

    file = os.fspath(config)
    if not is_file(file):
        raise ChurncastError(f"{file}: there is no such config file.")
    with open_file(file) as stream:
        text = stream.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise ChurncastError(f"{file}: a config is a YAML file of at most {MAX_BYTES:,} bytes.")
    values = _parsed(text, file)
    if not isinstance(values, dict):
        raise ChurncastError(f"{file}: a config is YAML with a `data:` section, or `promotions:`.")
    settings = validated(kind, overridden(values, overrides), file)
    scheme, separator, folder = os.path.dirname(file).rpartition("://")

    def resolved(location: str) -> str:
        whole = os.path.normpath(os.path.join(folder, os.path.expanduser(location)))
        return whole if os.path.isabs(whole) else scheme + separator + whole

    return with_paths(settings, resolved)


def with_paths(section: M, change: Callable[[str], str]) -> M:
    """The settings with a change made to each local path."""
    changed: dict[str, Any] = {}
    for key, value in section:
        if isinstance(value, BaseModel):
            changed[key] = with_paths(value, change)
        elif key in getattr(section, "PATHS", ()) and isinstance(value, str) and "://" not in value:
            changed[key] = change(value)
    return section.model_copy(update=changed)


def overridden(values: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """The values with each `section.key=value` applied."""
    result = dict(values)
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise ChurncastError(f"--set {override}: write KEY=VALUE, such as training.epochs=3.")
        *sections, name = key.strip().split(".")
        place = result
        for section in sections:
            inner = place.get(section)
            place[section] = dict(inner) if isinstance(inner, dict) else {}
            place = place[section]
        # A glob or a date format starts with a character that YAML keeps for itself.
        place[name] = text if text.startswith(("*", "%")) else _parsed(text, f"--set {key}")
    return result


def validated(model: type[M], values: Mapping[str, Any], origin: str) -> M:
    """Check the values against a model, and report each fault on a line of its own."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        faults: dict[str, str] = {}
        # A union fails once for each of its types. The type that was not meant fails on `_type`.
        for fault in sorted(error.errors(), key=lambda fault: fault["type"].endswith("_type")):
            steps = [step for step in fault["loc"] if isinstance(step, str) and step.isidentifier()]
            message = fault["msg"].removeprefix("Value error, ")
            if fault["type"] not in ("missing", "value_error"):
                message += f" (it is {shortened(fault['input'])})"
            faults.setdefault(".".join(steps), message)
        lines = [": ".join(filter(None, (origin, key, text))) for key, text in faults.items()]
        raise ChurncastError("\n".join(lines)) from None


def _parsed(text: str | bytes, origin: str) -> Any:
    try:
        _check_limits(text, origin)
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        raise ChurncastError(f"{origin} is not valid YAML: {error}") from None


def _check_limits(text: str | bytes, origin: str) -> None:
    """Stop reading as soon as a limit is passed, since each token takes longer the deeper it is."""
    aliases = depth = 0
    for event in yaml.parse(text):
        if isinstance(event, yaml.AliasEvent):
            aliases += 1
        elif isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if aliases > MAX_ALIASES:
            raise ChurncastError(f"{origin}: a config may use at most {MAX_ALIASES} YAML aliases.")
        if depth > MAX_DEPTH:
            raise ChurncastError(
                f"{origin}: a config may nest lists and sections at most {MAX_DEPTH} deep."
            )
