import numpy as np
import pyarrow as pa

from churncast.forecasting.billing_periods import months_by_row


def test_periods_as_exports_write_them():
    months = {"Month-to-month": 1, "Two year": 24, "QUARTERLY": 3, "semi-annual": 6, "18": 18}
    months |= {" every 3 months": 3, "weekly": 7 * 12 / 365.25, "half_yearly": 6}
    months |= dict.fromkeys(["", "0", "Monday", "premium yearly"], np.nan)
    np.testing.assert_allclose(months_by_row(pa.array(list(months))), list(months.values()))
    assert months_by_row(pa.array([1, 12])).tolist() == [1, 12]
