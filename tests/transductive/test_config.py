import json
from dataclasses import fields

import pytest

from sncd_nb import InputError
from sncd_nb.transductive.config import EngineConfig


def test_config_has_at_most_30_fields():
    assert len(fields(EngineConfig)) <= 30


def test_config_survives_json():
    config = EngineConfig(kernel_gamma=2.0, update_weights=(1.0, 2.0, 3.0, 4.0))
    assert EngineConfig.from_dict(json.loads(json.dumps(config.to_dict()))) == config


@pytest.mark.parametrize(
    "name, value",
    [
        ("trusted_confidence", 1.0),
        ("bias_weight", 1.5),
        ("neighbor_count", 0),
        ("mixture_weight", -1.0),
        ("kernel_gamma", float("nan")),
        ("landmark_count", 3),
    ],
)
def test_config_refuses_value_out_of_range(name, value):
    with pytest.raises(InputError, match=f"engine.{name} must be"):
        EngineConfig(**{name: value})
