"""Writing a commented starter config for a table, after trying the config on that table."""

import json
import os
import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace

from churncast.scaffold.guesses import Guess, Guesses, Proposal
from churncast.scaffold.related_tables import OpenedFile, RelatedTables, sort_tables
from churncore.artifacts.summary import Summary
from churncore.config import Columns, Settings
from churncore.config.loading import validated
from churncore.console import note, printable
from churncore.errors import ChurncastError, without_passwords
from churncore.io.databases.snapshots import one_snapshot
from churncore.io.tables.join import Lookup
from preprocessor.in_memory import dry_run
from preprocessor.profiling.scan import PreprocessingJob

_ID_MEANING = "the customer; all their rows stay in one split"
_ALTERNATIVES_SHOWN = 4
_ON_SNAPSHOTS = (
    "Features should be as they stood at the start. Values from the day of the export, such as "
    '"has upgraded", can describe the outcome, and test scores share that error. The cure is to '
    "give what customers did as dated tables: see docs/events.md."
)


@one_snapshot()
def starter_config(*sources: str) -> str:
    """Guess a config for the tables at `sources`, and return it as commented YAML.

    Doubtful guesses are marked UNSURE, matters of judgement CHECK, and what the user must supply
    FILL IN. The counts of customers that the config implies also go to standard error.
    """
    tables = sort_tables(sources)
    guesses = tables.guesses
    summary, problem = _tried(tables, guesses)
    # Ends after a fixed notice arrive at their usual rate, and so can pass for past ones.
    if guesses.fallback and (summary is None or str(summary.as_of) > str(guesses.fallback.value)):
        amended = replace(guesses, proposals=[*guesses.proposals, guesses.fallback])
        if summary := _tried(tables, amended)[0]:
            guesses, problem = amended, None
    lines = ["data:", f"  source: {_path(tables.main)}"]
    if guesses.id.name:
        lines.append(f"  {_role_line('id', guesses.id, _ID_MEANING)}")
    lines.append(f"  {guesses.layout.key}:")
    for role, guess in guesses.roles.items():
        lines.append(f"    {_role_line(role, guess, guesses.layout.meanings[role])}")
    lines += _proposal_lines([p for p in guesses.proposals if p.in_kind], "    ")
    if summary:
        lines += _outcome_comments(summary, guesses)
    lines += _proposal_lines([p for p in guesses.proposals if not p.in_kind], "  ")
    lines += _related_lines(tables)
    if problem:
        note(f"The config needs a change before it runs. {problem}")
        lines += _comment(f"FILL IN: {problem}", "  ")
    if summary:
        implied = f"This config implies {summary.implied()}. Check that against what you know."
        note(implied)
        lines = [f"# {implied}", "", *lines, *_feature_and_grid_comments(summary)]
    if checks := [p.key for p in guesses.proposals if p.needs_check]:
        note(f"See the lines marked CHECK: {', '.join(dict.fromkeys(checks))}.")
    if guesses.layout.rows_are_customers and not tables.events:
        lines += ["", *_comment(_ON_SNAPSHOTS)]
    lines += ["", "output: runs/churn"]
    return "\n".join(lines)


def _tried(tables: RelatedTables, guesses: Guesses) -> tuple[Summary | None, str | None]:
    """Try the guesses on the whole table, and return its summary or else the error, if any."""
    if unknown := [role for role, guess in guesses.roles.items() if guess.name is None]:
        note(f"Fill in {' and '.join(f'data.{guesses.layout.key}.{role}' for role in unknown)}.")
        return None, None
    try:
        events = {
            name: {"id": own.id, "time": own.time.name} for name, own in tables.events.items()
        }
        columns = validated(Columns, guesses.settings() | {"events": events}, "data")
        attributes = Lookup(tables.customers.parts, columns.id or "") if tables.customers else None
        job = PreprocessingJob.of(tables.main.parts, columns, Settings(), attributes)
        job = job.with_events({name: own.file.parts for name, own in tables.events.items()})
        return dry_run(job, columns), None
    except ChurncastError as error:
        return None, str(error)


def _related_lines(tables: RelatedTables) -> Iterator[str]:
    """Yield the settings for the other files, and a comment on each that has no place."""
    if tables.customers:
        yield f"  customers: {_path(tables.customers)}  # attributes, with a row for each customer"
    if tables.events:
        yield "  events:  # what customers did, and when"
    for name, own in tables.events.items():
        yield from (f"    {_quoted(name)}:", f"      source: {_path(own.file)}")
        if own.id != tables.guesses.id.name:
            yield f"      id: {_quoted(own.id)}"
        yield f"      {_role_line('time', own.time, 'when it happened')}"
    for source, reason in tables.unused.items():
        note(text := f"{source} is not used: {reason}.")
        yield from _comment(f"CHECK: {text}", "  ")


def _path(file: OpenedFile) -> str:
    # The config may be saved anywhere, and its paths are relative to it.
    source = without_passwords(file.source).replace(":***@", ":${DATABASE_PASSWORD}@")
    return _quoted(source if "://" in source else os.path.abspath(source))


def _role_line(role: str, guess: Guess, meaning: str) -> str:
    """Format one `role: column` line, with its meaning and any doubt in a comment."""
    if guess.name is None:
        return f"{role}: FILL IN  # name the column: {meaning}"
    alternatives = ", ".join(map(_quoted, guess.alternatives[:_ALTERNATIVES_SHOWN]))
    doubt = ""
    if not guess.sure:
        doubt = f"UNSURE (or {alternatives}): " if alternatives else "UNSURE: "
    return f"{role}: {_quoted(guess.name)}  # {doubt}{meaning}"


def _proposal_lines(proposals: list[Proposal], indent: str) -> Iterator[str]:
    """Yield each proposal as a setting, or as a comment if it is not applied, with its reason."""
    for proposal in proposals:
        setting = f"{proposal.key}: {_yaml_value(proposal.value)}"
        line = f"{indent}{setting}" if proposal.applied else f"{indent}# {setting}"
        if proposal.needs_check:
            yield from (*_comment(f"CHECK: {proposal.reason}", indent), line)
        else:
            yield f"{line}  # {proposal.reason}"


def _outcome_comments(summary: Summary, guesses: Guesses) -> Iterator[str]:
    """Yield comments on the as-of date, and on what else preprocessing decides by itself."""
    layout = guesses.layout
    if layout.as_of_hint and "as_of" not in guesses.settings()[layout.key]:
        yield f"    # as_of: {summary.as_of}  # {layout.as_of_hint}"
    for text in summary.notes:
        yield from _comment(text, "    ")


def _feature_and_grid_comments(summary: Summary) -> Iterator[str]:
    """Yield comments on the features, the rows that are set aside, the buckets and the horizons."""
    table = summary.table.feature_source.own_columns
    features = ", ".join(_quoted(feature.name) for feature in table)
    yield from _comment(f"features: [{features}]", "  ")
    for name, reason in summary.left_out_unasked.items():
        yield from _comment(f"Left out {_quoted(name)}: {reason}.", "  ")
    for text in summary.unused_rows():
        yield from _comment(text, "  ")
    edges = ", ".join(f"{edge:g}" for edge in summary.buckets)
    yield from ("", f"# buckets: [{edges}]  # the ranges of time to leaving")
    edges = ", ".join(f"{edge:g}" for edge in summary.manifest().horizons)
    yield f"# horizons: [{edges}]  # how far ahead risks look: the h of churn_<h>"


def _yaml_value(value: str | int | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_quoted, value))}]"
    return _quoted(value) if isinstance(value, str) else json.dumps(value)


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
