import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from lifelines import KaplanMeierFitter

from churncast.jobs import demo
from churncast.simulation import as_durations, true_survival


@pytest.mark.parametrize("plan", ["flexible", "monthly", "yearly"])
def test_the_true_curves_are_those_that_the_customers_follow(simulated, plan):
    table = simulated(90_000).filter(pa.compute.field("plan") == plan)
    frame = pa.Table.from_batches(map(as_durations, table.to_batches())).to_pandas()
    days = [29, 30, 200, 364, 365, 800]
    seen = KaplanMeierFitter().fit(frame.tenure, frame.churned).survival_function_at_times(days)
    assert seen.to_numpy() == pytest.approx(
        [true_survival(table, d).mean() for d in days], abs=0.01
    )


def test_the_truth_goes_to_a_file_apart(tmp_path):
    demo.simulate(str(tmp_path / "c.parquet"), 100_010, 3, [], truth=str(tmp_path / "t.csv"))
    customers, truth = pd.read_parquet(tmp_path / "c.parquet"), pd.read_csv(tmp_path / "t.csv")
    assert customers.customer_id.nunique() == 100_010
    assert truth.customer_id.equals(customers.customer_id)
    np.testing.assert_allclose(truth.survival_90, true_survival(pa.table(customers), 90))
