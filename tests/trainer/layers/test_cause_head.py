import numpy as np

from trainer.layers import CauseHead


def test_marking_one_interval_gives_its_logits_among_all():
    random = np.random.default_rng(0)
    head = CauseHead(random.dirichlet(np.ones(3), 5).T.tolist())
    hidden, linear = (random.normal(size=(7, 2, width)).astype("float32") for width in (4, 3))
    head(hidden)
    head.set_weights([random.normal(size=weight.shape) for weight in head.weights])
    interval = random.integers(5, size=7)
    marked = head(hidden, linear, np.eye(5, dtype="float32")[interval])
    expected = head(hidden, linear).numpy()[np.arange(7), :, :, interval]
    np.testing.assert_allclose(marked[..., 0], expected, atol=1e-5)
