"""The lists of an output folder: the current one, and a dated copy of each in `lists`."""

from datetime import date
from itertools import count

from churncast.actions import ACTIONS, PLAN, SCHEDULED_ENDS, Choice, Plan
from churncast.holdouts import LISTS, Holdouts, UnnamedList
from churncore import storage
from churncore.config import Config
from churncore.drafts import claim, drafting, is_claimed, write_whole
from churncore.manifest import SUMMARY, Summary, as_json, read_result
from churncore.tables.writing import write_table

CURRENT_LIST = ACTIONS, SCHEDULED_ENDS, PLAN


def publish_list(choice: Choice, output: str) -> str:
    """Write a new current list, and give the path of its dated copy."""
    tables = {ACTIONS: choice.actions(), SCHEDULED_ENDS: choice.scheduled_ends()}
    with drafting(storage.join(output, LISTS)) as draft:
        for name, table in tables.items():
            if table is not None:
                write_table(storage.join(draft.folder, name), table.schema, table.to_batches())
        storage.write_text(storage.join(draft.folder, PLAN), as_json(choice.plan))
        # Nobody may be shown as held out before that is on record.
        choice.holdouts.save(output)
        kept = _keep(draft.folder, output, choice.plan.as_of)
        for name in CURRENT_LIST:
            if storage.is_file(storage.join(draft.folder, name)):
                storage.move(storage.join(draft.folder, name), claim(output, name))
            elif is_claimed(output, name):
                storage.delete(storage.join(output, name))
    return storage.join(output, LISTS, kept)


def keep_unrecorded_list(config: Config) -> None:
    """Give a list from release 0.2 its dated copy, and put its holdout on record."""
    output = config.output
    if not (is_claimed(output, ACTIONS) and storage.is_file(storage.join(output, ACTIONS))):
        return
    if Holdouts.within(output) != Holdouts():
        return
    plan = read_result(Plan, storage.join(output, PLAN))
    summary = read_result(Summary, storage.join(output, "data", SUMMARY))
    seeds = [summary.settings.get("seed", 0) if summary else 0, config.seed, 0]
    file = _keep(output, output, plan.as_of if plan else None)
    Holdouts(unnamed=UnnamedList(file=file, seeds=list(dict.fromkeys(seeds)))).save(output)


def _keep(folder: str, output: str, as_of: date | None) -> str:
    """Copy the list in a folder to `lists`, unless it is there, and give its name there."""
    day = as_of or date.today()
    files = {
        name: _content(path)
        for name in CURRENT_LIST
        if storage.is_file(path := storage.join(folder, name))
    }
    for number in count(1):
        stamp = f"{day}" if number == 1 else f"{day}-{number}"
        names = {name: name.replace(".", f"-{stamp}.") for name in files}
        path = storage.join(output, LISTS, names[ACTIONS])
        if not storage.is_file(path) or _content(path) == files[ACTIONS]:
            break
    for name in reversed(files):  # The list itself comes last, since it takes the stamp.
        write_whole(storage.join(output, LISTS, names[name]), files[name])
    return names[ACTIONS]


def _content(path: str) -> bytes:
    with storage.open_file(path) as file:
        return bytes(file.read())
