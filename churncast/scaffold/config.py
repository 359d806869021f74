"""Writing a commented starter config for a table, after trying the config on that table."""

import json
import os
import re
import tempfile
import textwrap
from collections.abc import Iterator

from churncast.scaffold.guess_columns import Guess, Guesses, guess_columns
from churncore.config import Columns, Settings
from churncore.config.loading import validated
from churncore.console import note, printable
from churncore.errors import ChurncastError
from churncore.execution.flow import Flow
from churncore.io.tables.parts import Part
from churncore.io.tables.reading import open_source
from preprocessor.in_memory import plan_preprocessing
from preprocessor.profiling.scan import PreprocessingJob

_MEANINGS = {
    "id": "the customer; all their rows stay in one split",
    "start": "the date on which they started",
    "end": "the date on which they left; empty while active",
    "active": "says who is still active",
    "time": "the date of the transaction",
    "amount": "what it came to; negative for a return",
    "order": "groups line items into one transaction",
    "duration": "the time from their start until they left, or until now",
    "event": "says who has left: yes/no, 1/0, or the words in data.left_values",
}
_ALTERNATIVES_SHOWN = 4
_ON_SNAPSHOTS = (
    "Features should be as they stood at the start. Values from the day of the export, such as "
    '"has upgraded", can describe the outcome, and test scores share that error. The cure is dated '
    "snapshots, several rows a customer: see docs/data.md."
)


def starter_config(source: str) -> str:
    """Guess a config for the table at `source`, and return it as commented YAML.

    Doubtful guesses are marked UNSURE, and whatever the user must supply is marked FILL IN.
    """
    parts = open_source(source)
    guesses = guess_columns(parts[0])
    # The config may be saved anywhere, and its paths are relative to it.
    lines = [
        "data:",
        f"  source: {_quoted(source if '://' in source else os.path.abspath(source))}",
    ]
    if guesses.id.name:
        lines.append(f"  {_line('id', guesses.id)}")
    lines.append(f"  {guesses.kind}:")
    lines += [f"    {_line(role, guess)}" for role, guess in guesses.roles.items()]
    if guesses.kind == "durations":
        unit = f"unit: {guesses.unit}" if guesses.unit else "# unit: months"
        lines.append(f"    {unit}  # of the durations, buckets and horizons")
    if guesses.left_values:
        words = ", ".join(map(_quoted, guesses.left_values))
        lines.append(f"  left_values: [{words}]  # any other word there means still active")
    lines += _dry_run_comments(parts, guesses)
    if guesses.kind != "transactions":
        lines += ["", *_comment(_ON_SNAPSHOTS)]
    lines += ["", "output: runs/churn"]
    return "\n".join(lines)


def _line(role: str, guess: Guess) -> str:
    """Format one `role: column` line, with its meaning and any doubt in a comment."""
    if guess.name is None:
        return f"{role}: FILL IN  # name the column: {_MEANINGS[role]}"
    alternatives = ", ".join(map(_quoted, guess.alternatives[:_ALTERNATIVES_SHOWN]))
    doubt = ""
    if not guess.sure:
        doubt = f"UNSURE (or {alternatives}): " if alternatives else "UNSURE: "
    return f"{role}: {_quoted(guess.name)}  # {doubt}{_MEANINGS[role]}"


def _dry_run_comments(parts: list[Part], guesses: Guesses) -> Iterator[str]:
    """Try the guesses on the table, and yield comments on what the config would do or needs."""
    outcome = {role: guess.name for role, guess in guesses.roles.items()}
    if unknown := [role for role, name in outcome.items() if name is None]:
        note(f"Fill in {' and '.join(f'data.{guesses.kind}.{role}' for role in unknown)}.")
        return
    outcome |= {"unit": guesses.unit} if guesses.unit else {}
    values = {"id": guesses.id.name, guesses.kind: outcome, "left_values": guesses.left_values}
    try:
        columns = validated(Columns, values, "data")
        with tempfile.TemporaryDirectory() as folder:
            plan = plan_preprocessing(
                Flow(), PreprocessingJob.of(parts, columns, Settings()), columns, folder
            )[1]
    except ChurncastError as error:
        note(f"The config needs a change before it runs. {error}")
        yield from _comment(f"FILL IN: {error}", "  ")
        return
    if dates := plan.schema.columns.subscriptions:
        yield f"    # as_of: {dates.as_of}  # the day of the export; by default, the latest date"
    for text in plan.notes:
        yield from _comment(text, "    ")
    features = ", ".join(_quoted(f.name) for f in (plan.schema.log or plan.schema).features)
    yield from _comment(f"features: [{features}]", "  ")
    for name, reason in plan.left_out.items():
        if not reason.startswith(("it is the ", "it is derived")):
            yield from _comment(f"Left out {_quoted(name)}: {reason}.", "  ")
    edges = ", ".join(f"{edge:g}" for edge in plan.buckets)
    yield from ("", f"# buckets: [{edges}]  # edges of the predicted class")
    edges = ", ".join(f"{edge:g}" for edge in plan.schema.windows or plan.buckets)
    yield f"# horizons: [{edges}]  # the h of survival_<h> and churn_<h>"


def _comment(text: str, indent: str = "") -> list[str]:
    """Wrap text as lines of YAML comment."""
    words = " ".join(printable(text).split())
    prefix = f"{indent}# "
    return textwrap.wrap(
        words,
        100,
        initial_indent=prefix,
        subsequent_indent=prefix,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _quoted(text: str) -> str:
    """Quote a name where needed, so that YAML reads it back as exactly that text."""
    if re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and text.lower() != "null":
        return text
    return "".join(
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False)
    )
