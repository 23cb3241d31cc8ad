"""Write sncd_nb/assets/glove_similarity.csv: the cosines of GloVe 6B 50d between the class names of the lessons.

usage: python scripts/measure_glove_similarity.py [SOURCE]
SOURCE is a file of GloVe 6B 50d in text format. By default the vectors are downloaded.
"""

import sys

from sncd_nb.base.files import write_text
from sncd_nb.data import FASHION
from sncd_nb.similarity import similarity_matrix
from sncd_nb.support.course import GLOVE_SIMILARITY_PATH, name_vectors

# Lesson 06 uses the animals. Lesson 08 compares the token "t-shirt" with the mean of the words "t" and "shirt".
NAMES = [*FASHION, "t shirt", "cat", "lion", "horse", "lynx", "zebra"]


def write_similarity(source: str = "glove-wiki-gigaword-50") -> None:
    """Measure and store the cosine similarity of every pair of `NAMES`.

    Args:
        source: A word-vector file, or the name of a download.
    """
    matrix = similarity_matrix(name_vectors(NAMES, source))
    lines = [",".join(["name", *NAMES])]
    for name, row in zip(NAMES, matrix.tolist()):
        lines.append(",".join([name, *(f"{value:.5f}" for value in row)]))
    write_text(GLOVE_SIMILARITY_PATH, "\n".join(lines) + "\n")


if __name__ == "__main__":
    write_similarity(*sys.argv[1:])
