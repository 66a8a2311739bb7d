"""Mark the words of free text."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from skuq._utils.names import fold
from skuq.preprocessing.texts.comparison import best_features, held_out_task
from skuq.preprocessing.texts.ngrams import CharacterNgrams, fit_ngrams

_MOST_WORDS = 1000
_analyse = CountVectorizer(preprocessor=fold).build_analyzer()


def has_words(texts: Iterable[str]) -> np.ndarray:
    return np.array([bool(_analyse(text)) for text in texts], dtype=bool)


def vocabulary_of(texts: Iterable[str]) -> list[str]:
    """Return the most common words, and the most common word of each text."""
    rows = [set(words) for words in map(_analyse, texts) if words]
    counts = Counter(word for words in rows for word in words)

    def rank(word: str) -> tuple[int, str]:
        return -counts[word], word

    return sorted({*sorted(counts, key=rank)[:_MOST_WORDS], *(min(row, key=rank) for row in rows)})


def mark_words(texts: np.ndarray | list[str], vocabulary: list[str]) -> np.ndarray:
    if not vocabulary:
        return np.zeros((len(texts), 0))
    words = CountVectorizer(binary=True, vocabulary=vocabulary, preprocessor=fold)
    return words.transform(texts).toarray()


def ngrams_if_better(texts: list[str], y: Any, is_alone: bool) -> CharacterNgrams | None:
    """Beside other columns, n-grams must earn their place, since their many columns cost some."""
    if is_alone:
        return fit_ngrams(texts)
    if task := held_out_task(texts, y):
        labelled, targets = task
        ngrams, words = fit_ngrams(texts), mark_words(labelled, vocabulary_of(texts))
        if not words.size or best_features([words, ngrams.transform(labelled)], targets):
            return ngrams
    return None
