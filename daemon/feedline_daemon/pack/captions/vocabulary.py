"""From text to words, and from words to ids."""

import functools
import string
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

SPECIAL_WORDS = ["<pad>", "<start>", "<end>", "<unk>"]
UNKNOWN_ID = SPECIAL_WORDS.index("<unk>")
UNKNOWN_WORD = SPECIAL_WORDS[UNKNOWN_ID]


@functools.cache
def _punctuation_table() -> dict[int, str]:
    categories = map(unicodedata.category, map(chr, range(sys.maxunicode)))
    marks = [code for code, category in enumerate(categories) if category.startswith(("P", "Cc"))]
    # "Man's" and "t-shirt" stay one word each, spelled as in the Karpathy splits.
    return dict.fromkeys([*marks, *map(ord, string.punctuation)], " ") | dict.fromkeys(map(ord, "'’-"), "")


def split_words(text: str) -> list[str]:
    words = unicodedata.normalize("NFC", text).lower().translate(_punctuation_table()).split()
    return list(map(sys.intern, words))  # millions of words, and few different ones


def build_vocabulary(words: Iterable[str], min_count: int) -> list[str]:
    """The commonest words first, and ties by spelling, so that the order of the files does not matter."""
    counts = Counter(words)
    kept = [word for word, count in counts.items() if count >= min_count and word not in SPECIAL_WORDS]
    return SPECIAL_WORDS + sorted(kept, key=lambda word: (-counts[word], word))


class Encoder:
    def __init__(self, vocabulary: Sequence[str], max_length: int | None) -> None:
        # A caption that spells out "<end>" must not end there.
        self.ids = {word: number for number, word in enumerate(vocabulary) if word not in SPECIAL_WORDS}
        self.max_length = max_length

    def encode(self, words: Sequence[str]) -> np.ndarray:
        return np.array([self.ids.get(word, UNKNOWN_ID) for word in words[: self.max_length]], np.int32)
