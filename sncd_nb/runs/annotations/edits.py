"""Builds the events for naming images and clusters and for renaming a class."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from ...base.errors import InputError
from ...io.labels import NONE_OF_THESE
from ...io.names import check_class_names, normalize_class_name
from .context import AnnotationContext
from .log import AnnotationEvent, EventKind, ImageAnnotation


def parse_name(name: Any, source_name: str) -> str:
    """Validate one typed name, and return it as it is stored: stripped, and "" for "none of these".

    Args:
        name: Text, or None for "none of these".
        source_name: Where it was typed, for the error message.
    """
    if name is None:
        return ""
    if not isinstance(name, str):
        raise InputError(f"A name in {source_name} must be text or None, got {name!r:.40}.")
    if not name.strip() or normalize_class_name(name) == NONE_OF_THESE:
        return ""
    check_class_names([name.strip()], source_name)
    return name.strip()


def apply_renames(name: str, renames: Iterable[AnnotationEvent]) -> str:
    """Return what a class is called after some renames.

    Args:
        name: Its name before them.
        renames: RENAME events, oldest first.
    """
    for rename in renames:
        if normalize_class_name(name) == normalize_class_name(rename.old_name):
            name = rename.new_name
    return name


def create_rename_event(context: AnnotationContext, old_name: Any, new_name: Any) -> AnnotationEvent:
    """Return the event that renames a class.

    Args:
        context: The run.
        old_name: The class, in any spelling that an answer may have.
        new_name: Its new name, exactly. If another class has it, the two are merged.
    """
    classes = context.annotations.classes
    key = classes.find_key(parse_name(old_name, "the rename"))
    if not key:
        raise InputError(f"There is no class {old_name!r} to rename. The classes are: {', '.join(classes.names):.300}.")
    new_name = parse_name(new_name, "the rename")
    if not new_name:
        raise InputError(f"The new name of {old_name!r} must be a class name. To remove a name, answer its cluster.")
    return AnnotationEvent(EventKind.RENAME, old_name=classes.get_name(key), new_name=new_name)


def _is_rename(context: AnnotationContext, old_name: str, new_name: str) -> bool:
    """Return whether giving a whole class another name renames it, rather than moving its images to another class."""
    classes = context.annotations.classes
    if not old_name or not new_name or old_name == new_name or old_name not in classes.names:
        return False
    new_key = classes.find_key(new_name)
    if new_key is None:
        return classes.find_key(old_name) not in context.fixed_names
    return classes.get_name(new_key) == old_name


def create_naming_events(
    context: AnnotationContext,
    images: Iterable[ImageAnnotation],
    kind: EventKind,
    class_members: Mapping[str, Iterable[int]],
    origin: str = "",
) -> list[AnnotationEvent]:
    """Return the events that name images. A class whose members all get one unused name is renamed.

    Respelling a name in a table, for example as its plural, verifies no image, so it only renames the class.

    Args:
        context: The run.
        images: The images with their new names.
        kind: ANSWER or CLUSTER_ANSWER.
        class_members: Class name -> the sample indices that make up the whole class.
        origin: The file that the names were imported from.
    """
    paths = context.record.images.paths
    images_by_path = {image.path: image for image in images}
    is_table_edit = bool(origin) or kind == EventKind.ANSWER  # otherwise `answer(groups=...)`
    events = []
    for old_name, indices in class_members.items():
        members = [images_by_path.get(paths[index]) for index in indices]
        renamed_members = [member for member in members if member]
        new_names = {member.name for member in renamed_members}
        if len(renamed_members) == len(members) and len(new_names) == 1 and _is_rename(context, old_name, *new_names):
            events.append(AnnotationEvent(EventKind.RENAME, old_name=old_name, new_name=min(new_names)))
            is_respelling = context.annotations.classes.find_key(min(new_names)) is not None
            member_kind = EventKind.NO_EFFECT if is_respelling and is_table_edit else EventKind.CLASS_ANSWER
            events.append(AnnotationEvent(member_kind, renamed_members))
            for member in renamed_members:
                del images_by_path[member.path]
    if images_by_path:
        # First, because these names were typed before the renames: one of them may be a class's old name.
        events.insert(0, AnnotationEvent(kind, list(images_by_path.values())))
    return [replace(event, origin=origin) for event in events]


def create_cluster_events(
    context: AnnotationContext, cluster_names: Mapping[int, str], origin: str = ""
) -> list[AnnotationEvent]:
    """Return the events that give every image of some clusters a name.

    Args:
        context: The run.
        cluster_names: Cluster -> its new name, from `parse_name`.
        origin: The file that the names were imported from.
    """
    for cluster in cluster_names:
        if cluster not in context.cluster_members:
            raise InputError(f"There is no group {cluster!r}. Give a number from the cluster column.")
    images = [
        context.record.images.annotate(index, name)
        for cluster, name in cluster_names.items()
        for index in context.cluster_members[cluster]
    ]
    class_members: dict[str, list[int]] = defaultdict(list)
    for cluster, name in context.cluster_names.items():
        class_members[name] += context.cluster_members[cluster]
    return create_naming_events(context, images, EventKind.CLUSTER_ANSWER, class_members, origin)
