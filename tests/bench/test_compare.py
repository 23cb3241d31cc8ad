import json
import shutil

import pytest

from helpers.benchmarks import ADAPTER_SETTINGS, SCRATCH_SETTINGS
from sncd_nb import InputError
from sncd_nb.baselines import Mcl
from sncd_nb.bench.compare import compare_methods
from sncd_nb.bench.records import read_results
from sncd_nb.cli import main


def format_settings(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


@pytest.fixture
def options(data):
    return {"data": data / "train", "novel": "blue,green,navy", "settings": ADAPTER_SETTINGS, "seeds": [0]}


def test_custom_command_prints_default_methods_in_one_table(data, tmp_path, capsys):
    arguments = ["benchmark", "custom", f"--data={data / 'train'}", "--novel=blue,green,navy", "--seeds=2"]
    assert main([*arguments, f"--results={tmp_path / 'results.json'}", *format_settings(ADAPTER_SETTINGS)]) == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line.endswith(" 2")]
    assert [row[0] for row in rows] == ["zero-shot", "kmeans", "uno", "sncd"]
    assert rows[0][1:4] == ["100.0", "±", "0.0"]
    assert len(read_results(tmp_path / "results.json")) == 8


def test_paper_recipe_keeps_zero_shot_in_its_own_columns(data, capsys):
    arguments = ["benchmark", "custom", f"--data={data}", "--novel=blue,green", "--seeds=1", "--recipe=paper"]
    assert main([*arguments, "--preset=cpu", "--methods=zero-shot,uno", *format_settings(SCRATCH_SETTINGS)]) == 0
    header, _, zero_shot_row, uno_row = capsys.readouterr().out.splitlines()[2:6]
    boundary = header.index("pretrained image-text model")
    assert header[:boundary].split() == ["from", "scratch"]
    assert zero_shot_row[:boundary].split() == ["zero-shot"]
    assert uno_row[boundary:].split() == ["1"]


def test_single_run_command_prints_its_record(data, tmp_path, capsys):
    arguments = ["benchmark", "cifar10", f"--data={data}", f"--out={tmp_path / 'run'}", "--method=kmeans", "--seed=4"]
    assert main([*arguments, "--per-class=5", "--split-seed=1", "--device=cpu", "--overwrite"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert record == json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert (record["seed"], record["split"], record["images"]["test"]) == (4, "random 1", 10)


def test_each_method_receives_only_its_own_options(data, options):
    options["settings"] = ADAPTER_SETTINGS | {"looks": 5}
    methods = ["kmeans", "sncd-adapter", "sncd"]
    kmeans, adapter, sncd = compare_methods("custom", methods=methods, vectors=data / "vectors.txt", **options)
    assert [record["vectors"] for record in (kmeans, adapter, sncd)] == [None, "vectors.txt", None]
    assert (adapter["changes"], sncd["changes"]) == (ADAPTER_SETTINGS, {"looks": 5})


def create_learner_type(weight):
    class Weighted(Mcl):
        def compute_pair_loss(self, logits, pair_labels):
            return weight * super().compute_pair_loss(logits, pair_labels)

    return Weighted


def test_only_edited_learner_is_trained_again(tmp_path, options):
    def list_trained_runs(weight):
        run_names = set()
        compare_methods(
            "custom",
            tmp_path / "runs",
            methods=["mcl", create_learner_type(weight)],
            callback_factory=lambda run_name: lambda learner: run_names.add(run_name),
            **options,
        )
        return sorted(name.split("/")[0].split("-")[0] for name in run_names)

    assert list_trained_runs(1.0) == ["Weighted", "mcl"]
    assert list_trained_runs(1.0) == []
    assert list_trained_runs(2.0) == ["Weighted"]


def test_changed_test_image_invalidates_stored_run(data, tmp_path, options):
    options["data"] = shutil.copytree(data, tmp_path / "images")
    compare_methods("custom", tmp_path / "runs", methods=["kmeans"], **options)
    shutil.copy(data / "test" / "gold" / "0.png", tmp_path / "images" / "test" / "blue" / "0.png")
    with pytest.raises(InputError, match="other inputs"):
        compare_methods("custom", tmp_path / "runs", methods=["kmeans"], **options)


@pytest.mark.parametrize(
    "overrides, message",
    [
        ({"methods": ["kmeans", "gcd"]}, "There is no method 'gcd'"),
        ({"settings": {"looks": 5}}, "has the setting 'looks'"),
        ({"settings": {"alpha": "high"}}, "alpha must be a number"),
        ({"vectors": "vectors.txt"}, "takes the option vectors"),
        ({"seeds": []}, "at least one method and one seed"),
        ({"seed": 1}, "`methods` and `seeds`"),
    ],
)
def test_bad_input_is_refused_before_any_run(tmp_path, options, overrides, message):
    with pytest.raises(InputError, match=message):
        compare_methods("custom", tmp_path / "runs", **options | {"methods": ["kmeans"]} | overrides)
    assert not (tmp_path / "runs").exists()


def test_learner_that_changes_a_variable_keeps_one_version_for_all_seeds(options):
    calls = []

    class Logging(Mcl):
        def update_state(self, task, progress):
            calls.append(progress)

    first, second = compare_methods("custom", methods=[Logging], **options | {"seeds": [0, 1]})
    assert first["code"] == second["code"]
