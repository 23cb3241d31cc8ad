"""Draws spot checks, and measures a run's accuracy from their answers."""

from dataclasses import replace

import numpy as np

from ..review.snapshot import SpotCheck
from ..transductive.intervals import compute_accuracy_interval
from .annotations.log import AnnotationEvent, EventKind
from .state import RunState


def list_spot_checks(state: RunState) -> list[SpotCheck]:
    """Return the spot checks of the current round, in the order of drawing.

    Args:
        state: The run.
    """
    annotations = state.annotations
    predicted_keys = annotations.spot_check_round.predicted_keys
    return [
        SpotCheck(index, annotations.classes.get_name(predicted_keys[index]), annotations.get_answered_name(index))
        for index in annotations.list_spot_checks()
    ]


def _can_extend_round(state: RunState) -> bool:
    """A round goes on while the predictions that it recorded are still the model's."""
    checks = list_spot_checks(state)
    return bool(checks) and all(
        state.unanswered_rows[check.sample_index].name == check.predicted_name for check in checks
    )


def draw_spot_checks(state: RunState, check_count: int) -> list[AnnotationEvent]:
    """Return the event that brings the unanswered spot checks to a number, or no event if there are enough.

    Asking again returns the same images, so a sample cannot be redrawn until it looks good.

    Args:
        state: The run.
        check_count: The number of unanswered spot checks to have.
    """
    current_round = state.annotations.spot_check_round
    candidates = [index for index in range(len(state.images)) if index not in state.annotations.answers]
    event = AnnotationEvent(
        EventKind.SPOT_CHECK,
        round_number=current_round.number,
        population_size=current_round.population_size,
        images_tag=state.images.tag,
    )
    if _can_extend_round(state):
        check_count -= len(state.pending_spot_checks)
        candidates = [index for index in candidates if index not in current_round.predicted_keys]
    else:
        event = replace(event, round_number=current_round.number + 1, population_size=len(candidates))
        state = state.advance(state.log.append([event]))  # the answers of the previous round become evidence
    if check_count <= 0 or not candidates:
        return []
    seed = [abs(state.model.manifest.seed), event.round_number, int(state.images.tag, 16), len(candidates)]
    sample = np.random.default_rng(seed).permutation(candidates)[:check_count].tolist()
    return [
        replace(event, images=[state.images.annotate(index, state.unanswered_rows[index].name) for index in sample])
    ]


def measure_accuracy(state: RunState) -> tuple[float, float] | None:
    """Return the 95% interval for the share of all images whose name is right, or None without an answered check.

    Answered images count as right. The others are estimated from the spot checks, which the model has not learned
    from. Whatever is uncertain about a check widens the interval: it counts as wrong for the lower bound and as right
    for the upper one if it was skipped, or if later answers changed whether its prediction is right.

    Args:
        state: The run.
    """
    checks = list_spot_checks(state)
    while checks and checks[-1].answer is None:
        checks.pop()
    if not checks:
        return None
    rows = state.unanswered_rows
    is_skipped = np.array([check.answer is None for check in checks])
    was_correct = np.array([check.answer == check.predicted_name for check in checks])
    is_correct = np.array([check.answer == rows[check.sample_index].name for check in checks])
    confidences = np.array([row.confidence for row in rows])
    check_confidences = confidences[[check.sample_index for check in checks]]
    unanswered_confidences = np.delete(confidences, list(state.annotations.answers))
    unanswered_count = len(unanswered_confidences)
    if not unanswered_count:
        return (1.0, 1.0)
    low = compute_accuracy_interval(was_correct & is_correct, check_confidences, unanswered_confidences).low
    high = compute_accuracy_interval(
        was_correct | is_correct | is_skipped, check_confidences, unanswered_confidences
    ).high
    # Images whose answers were undone after the draw had no chance of being sampled.
    population_size = state.annotations.spot_check_round.population_size
    sampled_count = min(unanswered_count, population_size - int((~is_skipped).sum()))
    max_error_count = unanswered_count - sampled_count * low
    min_error_count = sampled_count * (1 - high)
    return (1 - max_error_count / len(rows), 1 - min_error_count / len(rows))
