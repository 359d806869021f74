import numpy as np
import pytest
import tensorflow as tf

from trainer.layers import CategoryEncoding, CategoryLookup, NumberEncoding


def test_a_number_is_a_clipped_z_score_and_pieces_and_a_missing_one_is_at_the_centre():
    layer = NumberEncoding.from_data(np.append(np.linspace(0, 100, 10_001), np.nan)[:, None], 2)
    z_scores, lower, upper, flags = layer(np.float32([[25], [75], [3e38], [np.nan]])).numpy().T
    assert z_scores == pytest.approx([-0.866, 0.866, 4, 0], abs=0.01)
    assert lower - lower[2] == pytest.approx([-0.25, 0, 0, -0.125], abs=0.02)
    assert upper - upper[2] == pytest.approx([-0.5, -0.25, 0, -0.375], abs=0.02)
    assert flags.tolist() == [0, 0, 0, 1]


def test_a_constant_number_is_nil():
    layer = NumberEncoding.from_data(np.full((9, 1), 5.0))
    assert not layer(np.float32([[5], [-3e38], [np.inf]])).numpy().any()


def test_a_lookup_ignores_case_and_outer_spaces():
    texts = tf.constant(["pro", " ÉQUIPE ", "", "new", "Pro"])
    assert CategoryLookup(["Pro", "", "Équipe"])(texts).numpy().tolist() == [0, 2, 1, 3, 0]


def test_an_unseen_category_is_the_average_of_the_seen():
    encoded = CategoryEncoding([[3, 1]])(tf.constant([[0], [1], [2]]))
    assert encoded.numpy().tolist() == [[0.5, -0.5], [-1.5, 1.5], [0, 0]]


def test_a_flag_is_the_same_however_it_is_spelt():
    texts = tf.constant(["true", "1", "N", "maybe"])
    assert CategoryLookup(["No", "Yes"])(texts).numpy().tolist() == [1, 1, 0, 2]
    assert CategoryLookup(["No", "Yes", "Later"])(texts).numpy().tolist() == [3] * 4
