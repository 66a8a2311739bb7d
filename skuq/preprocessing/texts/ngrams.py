"""Texts as their runs of one to four characters, which needs no knowledge of the language."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from scipy import fft, sparse
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from skuq._utils.parts import part

# Half as many columns lost one to two points of accuracy, to n-grams that shared a column.
WIDTH = 4096
_COLUMNS_FOR_UNSEEN = 256
_COLUMNS_FOR_SEEN = WIDTH - _COLUMNS_FOR_UNSEEN
_LENGTHS, _CODES_PER_LENGTH = (1, 2, 3, 4), 2**18
_N_CODES = len(_LENGTHS) * _CODES_PER_LENGTH
# Each further character counts for less. Where one is a word, long n-grams are mostly noise.
_DECAY = 0.8
_TEXTS_AT_ONCE = 256
# Rarer n-grams weigh the same, or a new text would look stranger than a training text.
_RARE = 2
# A text without any word is ordinary only where this share of the training texts had none.
USUAL_SHARE = 0.05


def _count(texts: Sequence[str]) -> sparse.csr_matrix:
    counter = partial(
        HashingVectorizer,
        analyzer="char_wb",
        n_features=_CODES_PER_LENGTH,
        norm=None,
        alternate_sign=False,
    )
    texts = [unicodedata.normalize("NFKC", text) for text in texts]
    return sparse.hstack([counter(ngram_range=(n, n)).transform(texts) for n in _LENGTHS], "csr")


@part
class CharacterNgrams:
    """TF-IDF, folded into a dense unit vector.

    The training texts' n-grams take the columns in turn, the commonest first, so that few share
    one. Others can teach nothing, and keep to a few columns, where they only add length.
    """

    codes: np.ndarray
    weights: np.ndarray

    def transform(self, texts: Sequence[str], with_unseen: bool = True) -> np.ndarray:
        # Zero stands for an unseen n-gram.
        ranks = np.zeros(_N_CODES, np.int32)
        ranks[self.codes] = 1 + np.arange(len(self.codes))
        weights = np.r_[float(with_unseen), self.weights]
        features = np.empty((len(texts), WIDTH), np.float32)
        for rows in gen_batches(len(texts), _TEXTS_AT_ONCE):
            counts = _count(texts[rows]).tocoo()
            rank, (turns, spare) = ranks[counts.col], np.divmod(counts.col, _COLUMNS_FOR_UNSEEN)
            columns = np.where(rank, _COLUMNS_FOR_UNSEEN + rank % _COLUMNS_FOR_SEEN, spare)
            values = (-1.0) ** turns * (1 + np.log(counts.data)) * weights[rank]
            values *= _DECAY ** (counts.col // _CODES_PER_LENGTH)
            folded = sparse.coo_array((values, (counts.row, columns)), (counts.shape[0], WIDTH))
            # Single n-grams are too rare to be scaled and judged one by one, as a model does with
            # a table's columns. This rotation keeps all distances, and fills the columns evenly.
            features[rows] = normalize(fft.dct(folded.toarray(), type=4, norm="ortho"))
        return features

    def get_feature_names_out(self) -> list[str]:
        return [f"ngrams{each}" for each in range(WIDTH)]


def fit_ngrams(texts: Sequence[str]) -> CharacterNgrams:
    """Weigh each n-gram by how few of the texts have it."""
    n_having = np.zeros(_N_CODES)
    for rows in gen_batches(len(texts), _TEXTS_AT_ONCE):
        n_having += np.bincount(_count(texts[rows]).indices, minlength=_N_CODES)
    seen = np.flatnonzero(n_having)
    codes = seen[np.argsort(-n_having[seen], kind="stable")]
    rarity = 1 + np.log((1 + len(texts)) / (1 + np.r_[0, n_having[codes]].clip(_RARE, None)))
    return CharacterNgrams(codes.astype(np.int32), (rarity[1:] / rarity[0]).astype(np.float32))


def are_wordless(texts: Iterable[str]) -> np.ndarray:
    """Mark the texts that have neither a letter nor a digit."""
    return np.array([not any(map(str.isalnum, text)) for text in texts], dtype=bool)
