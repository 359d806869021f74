"""What the number of rows in each period shows: an unfinished end, future periods, or a hole."""

import numpy as np

from churncore.arrays import Floats

_LEAST_OF_A_WHOLE_PERIOD, _FEWEST_ROWS_COMPARED = 0.7, 30
_PERIODS_COMPARED, _LONGEST_HOLE, _MOST_IN_A_HOLE = 12, 3, 0.5
_SUDDEN_FALL = 0.12  # in the log of the rows, beyond any of the falls before it


def last_whole_period(rows: Floats) -> int:
    """Return the index of the last period that has about as many rows as the latest few."""
    usual = np.median(rows[rows > 0][-4:])
    is_whole = (rows >= _LEAST_OF_A_WHOLE_PERIOD * usual) | (usual < _FEWEST_ROWS_COMPARED)
    return int(np.flatnonzero(is_whole)[-1])


def period_before_a_collapse(rows: Floats) -> int | None:
    """Find a period after which the rows fall suddenly, and then dwindle or end."""
    steps = np.diff(np.log(rows + 1))
    falling_from = int(np.flatnonzero(steps > 0).max(initial=-1)) + 1
    for period in range(max(falling_from, _LONGEST_HOLE), len(steps)):
        usual = min(steps[max(period - _PERIODS_COMPARED, 0) : period].min(), 0)
        is_sudden = steps[period] < usual - _SUDDEN_FALL
        is_many = rows[period] - rows[period + 1] >= _FEWEST_ROWS_COMPARED
        if is_sudden and is_many and (rows[-1] < rows[period] / 2 or period == len(steps) - 1):
            return period
    return None


def first_hole(rows: Floats, grace: int) -> tuple[int, int] | None:
    """Find over `grace` periods with far fewer rows than both neighbours: (first, how many)."""
    for length in range(grace + 1, _LONGEST_HOLE + 1):
        for first in range(1, len(rows) - length):
            around = min(rows[first - 1], rows[first + length])
            inside = rows[first : first + length].max()
            if around >= 2 * _FEWEST_ROWS_COMPARED and inside < _MOST_IN_A_HOLE * around:
                return first, length
    return None
