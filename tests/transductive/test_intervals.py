import numpy as np
import pytest
from scipy.stats import binomtest

from sncd_nb.transductive.intervals import compute_accuracy_interval


def simulate(is_correct, confidences, simulation_count=400):
    """Coverage and mean width of the interval, over random samples of 40."""
    generator = np.random.default_rng(0)
    outcomes = []
    for _ in range(simulation_count):
        checked, unchecked = np.split(generator.permutation(len(is_correct)), [40])
        interval = compute_accuracy_interval(is_correct[checked], confidences[checked], confidences[unchecked])
        outcomes.append((interval.low <= is_correct[unchecked].mean() <= interval.high, interval.high - interval.low))
    return np.mean(outcomes, axis=0)


@pytest.mark.parametrize("correct_count", [10, 25, 34])
def test_equal_confidences_give_wilson_interval(correct_count):
    interval = compute_accuracy_interval(np.arange(40) < correct_count, np.full(40, 0.9), np.full(10**6, 0.9))
    expected = binomtest(correct_count, 40).proportion_ci(method="wilson")
    assert (interval.low, interval.high) == pytest.approx((expected.low, expected.high), abs=0.005)


@pytest.mark.parametrize("check_count", [1, 2, 40])
@pytest.mark.parametrize("confidence", [0.0, 0.5, 1.0])
def test_unanimous_checks_reach_one_end_and_leave_doubt(check_count, confidence):
    confidences = (np.full(check_count, confidence), np.full(500, confidence))
    all_correct = compute_accuracy_interval(np.ones(check_count, bool), *confidences)
    all_wrong = compute_accuracy_interval(np.zeros(check_count, bool), *confidences)
    assert (all_wrong.low, all_correct.high) == (0, 1)
    assert all_correct.low < 0.93
    assert all_wrong.high > 0.07


def test_calibrated_confidences_narrow_the_interval():
    generator = np.random.default_rng(1)
    confidences = generator.beta(0.6, 0.3, 2000)
    is_correct = generator.random(2000) < confidences
    coverage, width = simulate(is_correct, confidences)
    assert coverage > 0.92
    assert width < 0.8 * simulate(is_correct, np.full(2000, 0.5))[1]


@pytest.mark.parametrize("accuracy", [0.3, 0.89, 0.995])
def test_interval_holds_when_confidences_are_uninformative(accuracy):
    generator = np.random.default_rng(2)
    assert simulate(np.arange(1000) < 1000 * accuracy, generator.beta(3, 0.3, 1000))[0] > 0.91


@pytest.mark.parametrize("error_count", [1, 2, 3, 4, 6])
def test_interval_holds_with_few_errors_in_a_small_population(error_count):
    assert simulate(np.arange(150) >= error_count, np.full(150, 0.9))[0] > 0.93
