"""The public survival data sets of the accuracy benchmark, less their leaks."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class PublicSet:
    """A file's outcome columns, and the columns that no model may see."""

    duration: str
    event: str
    dropped: tuple[str, ...] = ()


SETS = {
    "telco": PublicSet("tenure", "Churn", ("customerID", "TotalCharges")),
    "iranian_churn": PublicSet("Subscription  Length", "Churn", ("Status", "FN", "FP")),
    "uslapseagent": PublicSet(
        "duration",
        "surrender",
        ("issue.date", "termination.cause", "death", "other", "allcause", "DJIA"),
    ),
    "employee_turnover": PublicSet("stag", "event"),
    "support": PublicSet("duration", "event", ("split",)),
    "metabric": PublicSet("duration", "event", ("split",)),
    "gbsg": PublicSet("duration", "event", ("split",)),
    "flchain": PublicSet("futime", "death", ("rownames", "chapter")),
}


def load(folder: Path, name: str) -> pd.DataFrame:
    """The set's features, with its outcome as `duration` and a boolean `event`."""
    spec = SETS[name]
    frame = pd.read_csv(folder / f"{name}.csv").drop(columns=list(spec.dropped))
    frame = frame.rename(columns={spec.duration: "duration", spec.event: "event"})
    return frame.assign(event=frame["event"].isin([1, "Yes"]))
