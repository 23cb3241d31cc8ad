"""A run without a model, for tests of the review page."""

from collections import Counter
from dataclasses import replace

import numpy as np
from PIL import Image

from sncd_nb.review.snapshot import ClusterSummary, EditAction, ReviewEdit, ReviewSnapshot


class FakeRun:
    """Image i is in cluster `i % cluster_count`. The first cluster is confident, the last unnamed, the rest uncertain.

    Keywords replace fields of the snapshot.
    """

    def __init__(self, image_count=60, cluster_count=3, **overrides):
        self.paths = overrides.get("paths", [f"{index}.jpg" for index in range(image_count)])
        self.cluster_count = cluster_count
        self.overrides = overrides
        self.edits = []
        self.undone_edits = []
        self.received_edits = []

    def get_snapshot(self):
        indices = np.arange(len(self.paths))
        index_by_path = {path: index for index, path in enumerate(self.paths)}
        clusters = indices % self.cluster_count
        annotated = np.zeros(len(indices), bool)
        class_names = [f"n{index}" for index in range(self.cluster_count)]
        names = np.array([*class_names[:-1], ""], object)[clusters]
        top_classes = np.c_[clusters, (clusters + 1) % self.cluster_count]
        confidence = np.where(clusters, 0.5, 0.9)
        for edit in self.edits:
            edited = [index_by_path[path] for path in edit.paths]
            if edit.action == EditAction.SPLIT:
                clusters[edited[::2]] = clusters.max() + 1
                continue
            names[edited] = edit.name
            annotated[edited] = True
            confidence[edited] = 1
            class_names.extend({edit.name} - {"", *class_names})
            if edit.action == EditAction.MERGE:
                clusters[edited] = clusters[edited[0]]
        summaries = []
        for cluster in np.unique(clusters):
            members = clusters == cluster
            name = Counter(names[members]).most_common(1)[0][0]
            summaries.append(
                ClusterSummary(cluster, name, members.sum(), confidence[members].mean(), ["lion", "okapi"])
            )
        snapshot = ReviewSnapshot(
            run_id="run",
            paths=self.paths,
            clusters=clusters,
            names=names,
            confidence=confidence,
            annotated=annotated,
            top_classes=top_classes,
            typicality=-indices,
            class_names=class_names,
            cluster_summaries=summaries,
            revision=f"r{len(self.received_edits)}",
            queries=indices[~annotated][:20],
            estimate=confidence.mean(),
            can_undo=bool(self.edits),
            can_redo=bool(self.undone_edits),
        )
        return replace(snapshot, **self.overrides)

    def apply_edit(self, edit):
        self.received_edits.append(edit)
        if edit.action == EditAction.UNDO:
            self.undone_edits.append(self.edits.pop())
        elif edit.action == EditAction.REDO:
            self.edits.append(self.undone_edits.pop())
        else:
            self.edits.append(edit)
            self.undone_edits.clear()
        return self.get_snapshot()

    def answer(self, path, name):
        self.apply_edit(ReviewEdit(EditAction.NAME, [path], name))

    def load_image(self, index, size):
        return Image.new("RGB", (16, 16), (index % 256, 0, 0))

    @property
    def answers(self):
        return {path: edit.name for edit in self.edits if edit.action != EditAction.SPLIT for path in edit.paths}
