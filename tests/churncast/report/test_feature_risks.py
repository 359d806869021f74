import json

import numpy as np
import pytest

from churncast.evaluation.feature_risks import ranges_of


@pytest.mark.parametrize(
    ("numbers", "labels", "codes"),
    [
        ([1, 2, 3, 4, 5, 6], ["1 to 3", "4 to 6"], [0, 0, 0, 1, 1, 1]),
        ([0, 0, 0, 0, 7, 1500], ["0", "7 to 1,500"], [0, 0, 0, 0, 1, 1]),
        ([1, 2, 9, 9, 9, 9], ["1 to 2", "9"], [0, 0, 1, 1, 1, 1]),
        ([0.5, np.nan, 1], ["0.5", "1", "(missing)"], [0, 2, 1]),
        ([np.nan], ["(missing)"], [0]),
    ],
)
def test_ranges_name_the_values_that_they_hold(numbers, labels, codes):
    found = ranges_of(np.array(numbers, float), 2)
    assert (found[0], found[1].tolist()) == (labels, codes)


def test_the_report_shows_that_yearly_plans_are_safer(trained):
    groups = json.loads((trained / "out/metrics.json").read_text())["risk_by_feature"]["90"]["plan"]
    assert sum(group["share"] for group in groups) == pytest.approx(1)
    for figure in ("predicted", "observed"):
        assert min(groups, key=lambda group: group[figure])["label"] == "yearly"
    assert f"<td>{groups[0]['predicted']:.1%}</td>" in (trained / "out/report.html").read_text()
