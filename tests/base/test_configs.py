import json

import pytest

from sncd_nb.base.configs import (
    PRESETS,
    FrozenConfig,
    PaperConfig,
    ScheduleConfig,
    apply_overrides,
    config_from_dict,
    config_to_dict,
)
from sncd_nb.base.errors import InputError


@pytest.mark.parametrize("config", [*PRESETS.values(), FrozenConfig()])
def test_config_round_trips_through_json(config):
    assert config_from_dict(json.loads(json.dumps(config_to_dict(config)))) == config


def test_cifar_preset_has_paper_settings():
    config = PRESETS["cifar"]
    assert config.pretraining == ScheduleConfig(epochs=200, batch=256, lr=0.1, weight_decay=1e-4, warmup=10)
    assert config.discovery == ScheduleConfig(epochs=500, batch=512, lr=0.4, weight_decay=1.5e-4, warmup=10)
    expected = {"width": 64, "heads": 4, "overcluster": 5, "hidden": 2048, "projection": 256, "small_views": 2}
    expected |= {"alpha": 0.1, "k": 16, "temperature": 0.1, "epsilon": 0.05, "sinkhorn_iterations": 3}
    assert {name: getattr(config, name) for name in expected} == expected


def test_apply_overrides_parses_text_to_field_type():
    overrides = {"alpha": "1", "discovery.epochs": " 3", "discovery.lr": "1e-2", "l2": "TRUE"}
    config = apply_overrides(PaperConfig(), overrides)
    values = [config.alpha, config.discovery.epochs, config.discovery.lr, config.l2]
    assert values == [1, 3, 0.01, True]
    assert list(map(type, values)) == [float, int, float, bool]
    assert config.pretraining == PaperConfig().pretraining


@pytest.mark.parametrize(
    "key, value, message",
    [
        ("alfa", 1, "no setting 'alfa'.*alpha"),
        ("discovery.epoch", 1, "no setting 'epoch'.*epochs"),
        ("alpha.epochs", 1, "alpha has no nested setting"),
        ("discovery", 3, "such as discovery.epochs"),
        ("discovery.epochs", 0, "epochs must be >= 1, got 0"),
        ("discovery.epochs", "2.5", "must be an integer"),
        ("discovery.unlabeled_share", 2, "from 0 to 1, got 2"),
        ("alpha", "nan", "alpha must be a number"),
        ("alpha", -1, ">= 0, got -1"),
        ("l2", "1", "true or false"),
        ("temperature", 0, "temperature must be > 0"),
        ("sinkhorn_iterations", 0, "sinkhorn_iterations must be > 0"),
        ("naming_start", 250, "from 0 to 1"),
        ("distortion", 9, "distortion must be from 0 to 2"),
    ],
)
def test_apply_overrides_error_names_setting(key, value, message):
    with pytest.raises(InputError, match=message):
        apply_overrides(PaperConfig(), {key: value})
