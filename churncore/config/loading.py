"""Loading a config from YAML and `--set KEY=VALUE` overrides, with errors that name the key."""

import io
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from churncore.config import Config
from churncore.errors import ChurncastError, shortened

MAX_BYTES = 1_000_000
MAX_ALIASES = 10
MAX_DEPTH = 20
_FILE_URL = re.compile(r"((?:sqlite|duckdb):///)([^$].*)")

Given = Mapping[str, Any] | str | os.PathLike[str]


class _Loader(yaml.SafeLoader):
    """A YAML loader that refuses a repeated key.

    It leaves booleans and dates, such as `No` and `2024-13-01`, as text for pydantic to validate.
    """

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
    """Load and validate a churn job's config. The arguments are as in `load_settings`."""
    return load_settings(Config, config, overrides)


def load_settings[M: BaseModel](
    kind: type[M], config: M | Given, overrides: Sequence[str] = ()
) -> M:
    """Load and validate a config of the class `kind`.

    Args:
        kind: The pydantic model to validate against.
        config: A mapping of settings, or the path of a YAML file, in which case the paths in it are
            relative to that file. An instance of `kind` is returned as it is, with no overrides.
        overrides: Settings to apply on top, each written as `section.key=value`.

    Raises:
        ChurncastError: The file is missing or is not valid YAML, or a setting is invalid.
    """
    if isinstance(config, Mapping):
        return validated(kind, apply_overrides(config, overrides), "config")
    if not isinstance(config, str | os.PathLike):
        return config
    from churncore.io.storage import is_file, open_file  # `--help` should not wait for Arrow.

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
    settings = validated(kind, apply_overrides(values, overrides), file)
    scheme, separator, folder = os.path.dirname(file).rpartition("://")

    def resolved(location: str) -> str:
        whole = os.path.normpath(os.path.join(folder, os.path.expanduser(location)))
        return whole if os.path.isabs(whole) else scheme + separator + whole

    return with_paths(settings, resolved)


def with_paths[M: BaseModel](section: M, change: Callable[[str], str]) -> M:
    """Return a copy of the settings with `change` applied to each local path, at any depth."""
    changed: dict[str, Any] = {}
    for key, value in section:
        if isinstance(value, BaseModel):
            changed[key] = with_paths(value, change)
        elif isinstance(value, dict) and all(isinstance(one, BaseModel) for one in value.values()):
            changed[key] = {name: with_paths(one, change) for name, one in value.items()}
        elif isinstance(value, str) and (url := _FILE_URL.fullmatch(value)):
            changed[key] = url[1] + change(url[2])
        elif key in getattr(section, "PATHS", ()) and isinstance(value, str) and "://" not in value:
            changed[key] = value if value in getattr(section, "NOT_PATHS", ()) else change(value)
    return section.model_copy(update=changed)


def apply_overrides(values: Mapping[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    """Return a copy of `values` with each `section.key=value` override applied."""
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
        # A glob or a date format starts with a character that is reserved in YAML.
        place[name] = text if text.startswith(("*", "%")) else _parsed(text, f"--set {key}")
    return result


def validated[M: BaseModel](model: type[M], values: Mapping[str, Any], origin: str) -> M:
    """Validate `values` against a pydantic model, and return the instance.

    Raises:
        ChurncastError: Some settings are invalid. Each gets a line that starts with `origin`, the
            name of where the values came from, and then the key.
    """
    try:
        return model.model_validate(values)
    except ValidationError as error:
        problems: dict[str, str] = {}
        # A union fails once for each of its types. The type that was not meant fails on `_type`.
        for problem in sorted(
            error.errors(), key=lambda problem: problem["type"].endswith("_type")
        ):
            steps = [
                step for step in problem["loc"] if isinstance(step, str) and step.isidentifier()
            ]
            message = problem["msg"].removeprefix("Value error, ")
            if problem["type"] not in ("missing", "value_error"):
                message += f" (it is {shortened(problem['input'])})"
            problems.setdefault(".".join(steps), message)
        lines = [": ".join(filter(None, (origin, key, text))) for key, text in problems.items()]
        raise ChurncastError("\n".join(lines)) from None


def _parsed(text: str | bytes, origin: str) -> Any:
    content = text.encode() if isinstance(text, str) else text
    try:  # From a stream, an error does not quote its line, which may hold a password.
        _check_limits(io.BytesIO(content), origin)
        return yaml.load(io.BytesIO(content), _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = str(error).replace('in "<file>", ', "at ")
        raise ChurncastError(f"{origin} is not valid YAML: {cause}") from None


def _check_limits(text: io.BytesIO, origin: str) -> None:
    """Refuse YAML that has too many aliases or is nested too deeply.

    Parsing stops as soon as a limit is passed, since each token takes longer the deeper it is.
    """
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
