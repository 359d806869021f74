import pytest

from churncast.scaffold.config import starter_config
from churncore.config.loading import load_config


@pytest.fixture
def init(tmp_path):
    def config(source):
        text = starter_config(str(source))
        (tmp_path / "churn.yaml").write_text(text)
        return text, load_config(tmp_path / "churn.yaml")

    return config
