"""The split by customer: a model is tested on customers that it was not trained on."""

from datetime import date

import numpy as np

from churncore.arrays import Floats, Ints
from churncore.config import Split
from churncore.outcomes.observations import Observations
from churncore.outcomes.schema import SPELL_DURATION, SPELL_EVENT
from churncore.parsing.rejected_rows import RejectedRows
from churncore.splits.policy import TEST, SplitPolicy, split_of


class SplitByCustomer(SplitPolicy):
    """Keeps all of a customer's rows in one split, chosen by the hash of their id.

    With `split.out_of_time`, the test split also covers a later period than the other two.
    """

    def divide(
        self, observations: Observations, id_hashes: Floats, split: Split, rejected: RejectedRows
    ) -> dict[str, Observations]:
        splits = split_of(id_hashes, split)
        if split.out_of_time and self.schema.as_of:
            observations = self._cut_at(split.out_of_time, observations, splits, rejected)
        return {
            name: observations.where(rejected.usable & (splits == number))
            for number, name in enumerate(("train", "validation", "test"))
        }

    def _cut_at(
        self, day: date, observations: Observations, splits: Ints, rejected: RejectedRows
    ) -> Observations:
        """Left-truncate the test rows at `day`, and censor the other rows on that day.

        Rows with no time in their split's period are added to `rejected`.
        """
        assert self.schema.as_of is not None
        tenure_at_cut = observations.censor_time - self.schema.time_between(day, self.schema.as_of)
        tested = splits == TEST
        entry = np.where(tested, np.maximum(observations.entry, tenure_at_cut), observations.entry)
        duration = np.where(
            tested, observations.duration, np.minimum(observations.duration, tenure_at_cut)
        )
        unseen = (duration < 0) | ((entry >= duration) & (entry > 0))
        unseen |= tested & (observations.duration <= tenure_at_cut)
        start = self.schema.columns.outcome.date_columns[0]
        rejected.add(unseen, "outside its split's period", start)
        if SPELL_DURATION in observations.keys:
            spell = observations.followed_to_the_end()
            is_known = tested | (spell.duration <= tenure_at_cut)
            observations = observations.replaced(
                **{
                    SPELL_DURATION: np.where(is_known, spell.duration, tenure_at_cut),
                    SPELL_EVENT: (spell.event & is_known).astype(np.float32),
                }
            )
        return observations.replaced(
            entry=entry,
            duration=duration,
            event=observations.event & (duration == observations.duration),
            censor_time=np.where(tested, observations.censor_time, tenure_at_cut),
        )
