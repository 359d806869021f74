"""The split by date: a transaction log's model is tested on later snapshots."""

from churncore.arrays import Floats
from churncore.config import Split
from churncore.outcomes.observations import Observations
from churncore.parsing.rejected_rows import RejectedRows
from churncore.splits.by_customer import SplitByCustomer
from churncore.splits.policy import TRAIN, VALIDATION, SplitPolicy, split_of


class SplitByDate(SplitPolicy):
    """Trains on the snapshots before `split.out_of_time`, and tests on those from that day on.

    Training and validation outcomes are censored on that day. A test snapshot needs a whole window
    of follow-up. With no such date, the split is by customer.
    """

    def divide(
        self, observations: Observations, id_hashes: Floats, split: Split, rejected: RejectedRows
    ) -> dict[str, Observations]:
        if split.out_of_time is None:
            return SplitByCustomer(self.schema).divide(observations, id_hashes, split, rejected)
        assert self.schema.as_of is not None
        snapshots = observations.where(rejected.usable)
        splits = split_of(id_hashes, split)[rejected.usable]
        ago = self.schema.time_between(split.out_of_time, self.schema.as_of)
        plan = self.schema.snapshots
        has_whole_window = snapshots.censor_time >= (plan.step if plan else self.schema.windows[0])
        return {
            "train": snapshots.where(splits == TRAIN).as_known(ago),
            "validation": snapshots.where(splits == VALIDATION).as_known(ago),
            "test": snapshots.where((snapshots.censor_time <= ago) & has_whole_window),
            "refit": snapshots,
        }
