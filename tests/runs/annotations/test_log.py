import json

import pytest

from sncd_nb.runs.annotations.class_registry import ClassRegistry
from sncd_nb.runs.annotations.log import AnnotationEvent, AnnotationLog, EventKind, ImageAnnotation


def append_answer(log, name, **options):
    return log.append([AnnotationEvent(EventKind.ANSWER, [ImageAnnotation("a.png", "hash", name)])], **options)


def list_active_names(log):
    return [image.name for event in log.active_events for image in event.images]


def test_undo_appends_an_event_and_deletes_nothing():
    log = append_answer(append_answer(AnnotationLog(), "a"), "b")
    undone = log.undo()
    assert undone.transactions[:2] == log.transactions
    assert list_active_names(undone) == ["a"]
    assert list_active_names(undone.redo()) == ["a", "b"]


def test_new_transaction_ends_redo_unless_it_is_automatic():
    undone = append_answer(AnnotationLog(), "a").undo()
    assert not append_answer(undone, "b").can_redo
    assert list_active_names(append_answer(undone, "b", is_automatic=True).redo()) == ["a", "b"]


def test_log_round_trips_through_json():
    log = append_answer(append_answer(AnnotationLog(), "é\n"), "b").undo()
    restored = AnnotationLog.from_list(json.loads(log.to_json()))
    assert restored.to_json() == log.to_json()
    assert list_active_names(restored) == ["é\n"]
    assert [event.id for event in restored.events] == ["1.1", "2.1", "3.1"]


def test_diverged_copies_have_different_revisions():
    shared = append_answer(AnnotationLog(), "a")
    first = append_answer(shared, "b")
    assert first.truncate(append_answer(shared, "c").revision) is None
    assert first.truncate(shared.revision) == shared


def test_merge_imports_each_foreign_event_once():
    shared = append_answer(AnnotationLog(), "a")
    other = append_answer(shared, "b")
    merged = append_answer(append_answer(shared, "c").merge(other), "d")
    assert list_active_names(merged.merge(other)) == ["a", "c", "b", "d"]


def test_log_with_undo_of_unknown_transaction_is_refused():
    with pytest.raises(ValueError):
        AnnotationLog.from_list([{"revision": "", "automatic": False, "events": [{"kind": "undo", "target": 7}]}])


def test_registry_swaps_two_names_through_a_third():
    classes = ClassRegistry(["cat", "dog"])
    for old_name, new_name in [("cat", "x"), ("dog", "cat"), ("x", "dog")]:
        classes.rename(old_name, new_name)
    assert classes.name_by_key == {"cat": "dog", "dog": "cat"}
    assert classes.find_key("Dogs") == "cat"


def test_registry_takes_former_name_for_a_new_class():
    classes = ClassRegistry(["shoes"])
    classes.rename("shoes", "footwear")
    key = classes.register("shoes")
    assert key != "shoes"
    assert classes.names == ["footwear", "shoes"]
