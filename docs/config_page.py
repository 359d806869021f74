"""Writes docs/config.md from the config's models: `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import BaseModel

from churncore.config import Config, Range

HEAD = """\
# Config

A config is a YAML file. Relative paths are relative to it. `--set training.epochs=3` overrides any
key, and an unknown key or column is refused with the nearest valid name. The folder `configs`
has examples that run as they are. `make docs` writes this page from the config's models.

`data` needs exactly one of `subscriptions`, `durations`, `periods` and `transactions`.
Training refuses records that were made under another `data`, `intervals`, `buckets`, `split`,
`seed` or `calibration.leaver_share`. [Method](method.md#defaults) has the defaults that follow the
data's size.
"""


def sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    """The sections that a field may hold."""
    if (
        isinstance(annotation, type)
        and issubclass(annotation, BaseModel)
        and annotation is not Range
    ):
        yield annotation
    for argument in get_args(annotation):
        yield from sections_in(argument)


def described(section: type[BaseModel], path: str) -> Iterator[str]:
    """A section's table, and then those of the sections in it."""
    yield f"\n## `{path}`\n\n{section.__doc__}" if path else "\n## Top level"
    yield "\n| Key | Default | Meaning |\n|---|---|---|"
    long = {}
    for key, field in section.model_fields.items():
        if not field.description and any(sections_in(field.annotation)):
            continue
        assert field.description, f"{path}.{key} has no docstring"
        default = "required" if field.is_required() else ""
        if not default and field.default not in (None, "", [], {}):
            value = section.model_construct().model_dump(mode="json").get(key, field.default)
            long |= {key: value} if isinstance(value, dict) else {}
            default = "see below" if key in long else f"`{json.dumps(value)}`".replace('"', "")
        yield f"| `{key}` | {default} | {field.description} |"
    if long:
        shown = yaml.safe_dump({path: long}, default_flow_style=None, sort_keys=False)
        yield f"\n```yaml\n{shown}```"
    for key, field in sorted(section.model_fields.items(), key=lambda pair: pair[0] != "data"):
        for inner in sections_in(field.annotation):
            yield from described(inner, f"{path}.{key}".lstrip("."))


def page() -> str:
    """The page's text."""
    return HEAD + "\n".join(described(Config, "")) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("config.md").write_text(page())
