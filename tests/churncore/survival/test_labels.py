import numpy as np
import pytest

from churncore.survival.labels import build_labels

EDGES = [60, 120, 180, 240]


@pytest.mark.parametrize(
    ("entry", "duration", "left", "survival", "failure"),
    [
        (0, 0, True, [0, 0, 0, 0], [1, 0, 0, 0]),
        (0, 59, True, [0, 0, 0, 0], [1, 0, 0, 0]),
        (0, 60, True, [0, 0, 0, 0], [1, 0, 0, 0]),
        (0, 150, True, [1, 1, 0, 0], [0, 0, 1, 0]),
        (0, 300, True, [1, 1, 1, 1], [0, 0, 0, 0]),
        (0, 120, False, [1, 1, 0, 0], [0, 0, 0, 0]),
        (0, 150, False, [1, 1, 0.5, 0], [0, 0, 0, 0]),
        (90, 200, True, [0, 0.5, 1, 0], [0, 0, 0, 1]),
        (0, 0, False, [0, 0, 0, 0], [0, 0, 0, 0]),
        (0, 240, True, [1, 1, 1, 0], [0, 0, 0, 1]),
        (70, 100, False, [0, 0.5, 0, 0], [0, 0, 0, 0]),
        (250, 300, True, [0, 0, 0, 0], [0, 0, 0, 0]),
    ],
)
def test_label_table(entry, duration, left, survival, failure):
    labels = build_labels(np.array([entry]), np.array([duration]), np.array([left]), EDGES)
    assert labels.tolist() == [survival + failure]


def test_an_end_on_an_edge_stays_there_after_a_trip_through_float32():
    duration = np.array([0.1], np.float32).astype(float)
    labels = build_labels(np.zeros(1), duration, np.array([True]), [0.1, 0.2])
    assert labels.tolist() == [[0, 0, 1, 0]]
