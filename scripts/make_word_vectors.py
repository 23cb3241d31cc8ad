"""Write sncd_nb/assets/words.txt: an all-mpnet-base-v2 vector for each word of the lessons, in GloVe's text format.

usage: python scripts/make_word_vectors.py
"""

from sncd_nb.base.files import write_text
from sncd_nb.data import FASHION
from sncd_nb.encoders.text_encoder import MPNET, TextEncoder
from sncd_nb.support.course import WORD_VECTORS_PATH

OTHER_WORDS = """lion horse lynx zebra tiger leopard cat dog wolf deer donkey frog bird
airplane automobile ship truck jacket sweater skirt jeans shoe slipper backpack hat"""


def main() -> None:
    """Encode each word on its own, and store the unit vectors to four decimals."""
    words = sorted({*" ".join(FASHION).split(), *OTHER_WORDS.split()})
    vectors = TextEncoder(MPNET).encode_text_batch(words)
    lines = [" ".join([word, *(f"{value:.4f}" for value in vector)]) for word, vector in zip(words, vectors.tolist())]
    write_text(WORD_VECTORS_PATH, "\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
