"""What the commands print about a run."""

import shlex
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..runs.result import Result

_MAX_PRINTED_ROWS = 30
_MAX_PRINTED_FILES = 10
_METRIC_TITLES = {
    "naming": "naming accuracy",
    "naming_per_class": "naming accuracy, mean of classes",
    "clustering": "clustering accuracy",
    "kmeans_clustering": "k-means on the pretrained encoder",
}


def _format_name(name: str) -> str:
    return name or "(no name)"


def print_metrics(metrics: Mapping[str, Any]) -> None:
    """Print the scores of a run.

    Args:
        metrics: The content of metrics.json.
    """
    print(f"Scored on {metrics['split']}; {metrics['protocol']}; from {metrics['head']}.")
    for key, title in _METRIC_TITLES.items():
        if key in metrics:
            print(f"  {title:<36}{metrics[key]:7.1%}")
    print(f"  {'NMI, ARI':<36}{metrics['nmi']:7.3f}{metrics['ari']:7.3f}")
    if metrics["never_predicted"]:
        print(f"  True names that no image was given: {', '.join(metrics['never_predicted'][:20])}")


def _print_clusters(result: "Result") -> None:
    summaries = sorted(result.state.cluster_summaries, key=lambda summary: -summary.size)
    print(f"{len(result.rows):,} image(s) in {len(summaries):,} cluster(s):")
    print("   images  confidence  name")
    for summary in summaries[:_MAX_PRINTED_ROWS]:
        if summary.name:
            print(f"  {summary.size:>7,}  {summary.confidence:>10.0%}  {summary.name}")
        else:
            suggestions = "".join(f" {word}?" for word in summary.suggestions[:3])
            print(f"  {summary.size:>7,}  {'':>10}  (no name){suggestions}")
    if len(summaries) > _MAX_PRINTED_ROWS:
        print(f"  and {len(summaries) - _MAX_PRINTED_ROWS:,} smaller clusters")
    unused_names = sorted(set(result.names) - {row.name for row in result.rows})
    if unused_names:
        print(f"Names with no images ({len(unused_names)}): {', '.join(unused_names[:_MAX_PRINTED_ROWS])}")


def _print_spot_checks(result: "Result") -> None:
    from ..runs.spot_checks import list_spot_checks
    from ..runs.summaries import summarize_classes

    print("   images  answered  estimate  checks right  class")
    class_rows = summarize_classes(result.state)[:_MAX_PRINTED_ROWS]
    for name, size, answered_count, estimate, check_count, correct_count in class_rows:
        if size:
            checks = f"{correct_count} of {check_count}"
            print(f"  {size:>7,}  {answered_count:>8,}  {estimate:>8.0%}  {checks:>12}  {_format_name(name)}")
    errors = Counter(
        (check.predicted_name, check.answer)
        for check in list_spot_checks(result.state)
        if check.answer is not None and check.answer != check.predicted_name
    )
    for (predicted_name, answer), count in errors.most_common(_MAX_PRINTED_FILES):
        print(f"  {count} check(s) predicted as {_format_name(predicted_name)} were {_format_name(answer)}")


def _print_accuracy(result: "Result", quoted_directory: str) -> None:
    answered_count = len(result.corrections)
    interval = result.accuracy_interval
    if interval:
        _print_spot_checks(result)
        print(
            f"By spot checks, {interval[0]:.0%} to {interval[1]:.0%} of the rows are right (95% interval), with "
            f"{answered_count:,} answered by you. The model's own estimate is {result.estimate:.0%}."
        )
    else:
        print(
            f"An estimated {result.estimate:.0%} of the rows are right, with {answered_count:,} answered by you. "
            "This is the model's own estimate, and unverified: "
            f"`sncd answer {quoted_directory} --spot-check 40` measures it."
        )
    unnamed_count = sum(not row.name for row in result.rows)
    if unnamed_count:
        print(f"{unnamed_count:,} of them have no name, which counts as right if none of the names fits.")


def _print_issues(result: "Result") -> None:
    from ..review.snapshot import IssueKind

    issues = result.state.issues
    counts = Counter(issue.issue for issue in issues)
    print(
        f"{len(result.rows):,} images, {len(result.corrections):,} answered by you. Unresolved: "
        f"{counts[IssueKind.LABEL]:,} suspect label(s), {counts[IssueKind.DUPLICATE]:,} duplicate(s), "
        f"{counts[IssueKind.OUTLIER]:,} outlier(s)."
    )
    details = {IssueKind.LABEL: ", looks like ", IssueKind.DUPLICATE: ", copy of ", IssueKind.OUTLIER: ""}
    for issue in issues[:_MAX_PRINTED_FILES]:
        detail = details[issue.issue] + issue.suggestion
        print(f"  {issue.score:.2f}  {issue.issue:<9}  {issue.path}: labeled {issue.label}{detail}")


def _print_skipped_files(result: "Result") -> None:
    if result.skipped:
        print(f"Skipped {len(result.skipped)} file(s); the report lists them all:")
    for path, reason in list(result.skipped.items())[:_MAX_PRINTED_FILES]:
        print(f"  {path}: {reason}")


def _print_audit(result: "Result", run_directory: str | Path) -> None:
    from ..runs.directory import ISSUES_FILE, REPORT_FILE

    quoted_directory = shlex.quote(str(run_directory))
    _print_issues(result)
    _print_skipped_files(result)
    if result.accuracy_interval:
        _print_accuracy(result, quoted_directory)
    for note in result.notes:
        print(note)
    print(f"See {Path(run_directory, REPORT_FILE)} and {Path(run_directory, ISSUES_FILE)}.")
    if result.state.issues:
        print(f"No label changes until you answer: run `sncd review {quoted_directory}`.")
    print(f"`sncd export {quoted_directory} --out DIR` writes the set with your answers.")


def print_result(result: "Result", run_directory: str | Path) -> None:
    """Print a run's clusters, scores and notes, and the next step.

    Args:
        result: The run.
        run_directory: Its directory, as the user typed it.
    """
    from ..runs.directory import PREDICTIONS_FILE, QUESTIONS_FILE, REPORT_FILE

    if result.state.record.issues is not None:
        _print_audit(result, run_directory)
        return
    quoted_directory = shlex.quote(str(run_directory))
    _print_clusters(result)
    _print_skipped_files(result)
    if result.metrics:
        print_metrics(result.metrics)
    print(f"See {Path(run_directory, REPORT_FILE)} and {Path(run_directory, PREDICTIONS_FILE)}.")
    if result.model.accepts_annotations and result.state.class_names:
        _print_accuracy(result, quoted_directory)
    for note in result.notes:
        print(note)
    if result.model.accepts_annotations:
        print(
            f"To answer a few questions, run `sncd review {quoted_directory}`. "
            f"Or fill in {Path(run_directory, QUESTIONS_FILE)}, then `sncd answer {quoted_directory}`."
        )


def print_changes(result: "Result", run_directory: str | Path) -> None:
    """List the other images whose names the last transaction changed, and how to take that back.

    Args:
        result: The run.
        run_directory: Its directory, as the user typed it.
    """
    changes = result.state.changes
    if not changes:
        return
    for change in changes[:_MAX_PRINTED_ROWS]:
        path = result.state.images.paths[change.sample_index]
        print(f"  {path}: {_format_name(change.old_name)} -> {_format_name(change.new_name)}")
    if len(changes) > _MAX_PRINTED_ROWS:
        print(f"  and {len(changes) - _MAX_PRINTED_ROWS:,} more, which the report shows")
    print(f"To give them their old names back, run `sncd answer {shlex.quote(str(run_directory))} --revert-changes`.")
