"""Writing contact lists to an output folder: the current one, and dated copies in `lists/`."""

from datetime import date
from itertools import count

from churncast.contact_list.changes import keep_scores
from churncast.contact_list.holdouts import Holdouts, UnnamedList
from churncast.contact_list.plan import (
    ACTIONS,
    DROPPED_OFF,
    PLAN,
    SCHEDULED_ENDS,
    ContactPlan,
    Selection,
)
from churncore.artifacts.action_list import LISTS
from churncore.artifacts.json_files import as_json, read_result
from churncore.artifacts.summary import SUMMARY, Summary
from churncore.config import Config
from churncore.io import storage
from churncore.io.atomic import atomic_write, is_claimed, replace_results, write_atomically
from churncore.io.tables.writing import write_table
from churncore.survival.predictor import Predictor

CURRENT_LIST = ACTIONS, SCHEDULED_ENDS, DROPPED_OFF, PLAN


def publish_list(selection: Selection, predictor: Predictor, output: str) -> str:
    """Replace the output folder's current contact list, and return the path of its dated copy.

    The list is `actions.csv` and `decision.json`, with `scheduled_ends.csv` if anyone has given
    notice, and `dropped_off.csv` after an earlier list. The holdout is recorded too. `predictor`
    supplies the reasons for each customer's risk.
    """
    tables = {
        ACTIONS: selection.actions(predictor),
        SCHEDULED_ENDS: selection.scheduled_ends(),
        DROPPED_OFF: selection.dropped_off_rows(),
    }
    with atomic_write(storage.join(output, LISTS)) as draft:
        for name, table in tables.items():
            if table is not None:
                write_table(storage.join(draft.folder, name), table.schema, table.to_batches())
        storage.write_text(storage.join(draft.folder, PLAN), as_json(selection.plan))
        # The holdout is recorded first, so that no list shows a holdout that could be forgotten.
        selection.holdouts.save(output)
        kept = _keep(draft.folder, output, selection.plan.as_of)
        keep_scores(output, selection.prospects, selection.chosen, selection.manifest)
        replace_results(draft.folder, output, CURRENT_LIST)
    return storage.join(output, LISTS, kept)


def keep_unrecorded_list(config: Config) -> None:
    """Archive a list that release 0.2 wrote, so that its holdout can be recovered later.

    That release kept no dated copies and no `holdouts.json`. Any other output folder is left alone.
    """
    output = config.output
    if not is_claimed(output, ACTIONS) or Holdouts.within(output) != Holdouts():
        return
    plan = read_result(ContactPlan, storage.join(output, PLAN))
    has_list = storage.is_file(storage.join(output, ACTIONS))
    if plan is None and not has_list:
        return
    summary = read_result(Summary, storage.join(output, "data", SUMMARY))
    seeds = [summary.settings.get("seed", 0) if summary else 0, config.seed, 0]
    file = _keep(output, output, plan.as_of if plan else None) if has_list else None
    Holdouts(unnamed=UnnamedList(file=file, seeds=list(dict.fromkeys(seeds)))).save(output)


def _keep(folder: str, output: str, as_of: date | None) -> str:
    """Copy a folder's list to `lists/`, and return the dated name of its actions file.

    An identical list of the same date keeps its name. A different one gets a numbered name.
    """
    day = as_of or date.today()
    files = {
        name: storage.read_bytes(path)
        for name in CURRENT_LIST
        if storage.is_file(path := storage.join(folder, name))
    }
    for number in count(1):
        stamp = f"{day}" if number == 1 else f"{day}-{number}"
        names = {name: name.replace(".", f"-{stamp}.") for name in files}
        path = storage.join(output, LISTS, names[ACTIONS])
        if not storage.is_file(path) or storage.read_bytes(path) == files[ACTIONS]:
            break
    # The actions file is written last, since its presence marks the stamp as taken.
    for name in reversed(files):
        write_atomically(storage.join(output, LISTS, names[name]), files[name])
    return names[ACTIONS]
