"""Features of texts in any language: a model's, character n-grams, or both."""

import os
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skuq.preprocessing.pretrained import MULTILINGUAL_MODEL, TEXT_MODEL
from skuq.preprocessing.pretrained.class_names import as_words, checked_names
from skuq.preprocessing.pretrained.features import PretrainedFeatures
from skuq.preprocessing.pretrained.inputs import as_texts
from skuq.preprocessing.pretrained.texts import known_share
from skuq.preprocessing.texts.comparison import best_features, held_out_task
from skuq.preprocessing.texts.ngrams import USUAL_SHARE, WIDTH, are_wordless, fit_ngrams

# The share of letters in words that the English model knows whole: 0.8 or more in everyday English.
_KNOWN_IN_ENGLISH = 0.6
_TEXTS_SAMPLED, _CHARACTERS_SAMPLED = 200, 500
# A model's share that gains much in a language it knows, and loses hardly anything in another.
_CAUTIOUS_SHARE = 1 / 6


class TextFeatures(TransformerMixin, BaseEstimator):
    """Embed texts in any language, with the features that predict held-out labels best.

    The candidates are an English model, a multilingual one and character n-grams, alone or joined.
    :ref:`languages` describes the choice.

    Parameters
    ----------
    english : str or path, default="intfloat/e5-base-v2"
        The model for English, as :class:`PretrainedFeatures` takes it. ``"intfloat/e5-small-v2"``
        is the quick choice.
    multilingual : str or path, optional
        The model for other languages, which is not downloaded for English texts. The default is
        ``"sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"``.
    device : str, default="auto"
        "cpu", "cuda" or "cuda:N". "auto" takes a CUDA GPU where there is one.
    verbose : bool, default=True
        In a terminal, show progress once a call has taken two seconds.
    blend : bool, default=True
        Add two views from the English model's earlier layers to its output, for tone and form.

    Attributes
    ----------
    model_ : PretrainedFeatures or None
        The model that was chosen, if any.
    share_ : float
        Its share of a row's squared length, from 0 to 1. The rest is the n-grams'.
    ngrams_ : object or None
        What counts the n-grams, if they have a share.
    expects_words_ : bool
        Whether a text without a letter or digit is marked as unlike the training texts.
    """

    def __init__(
        self,
        english: str | os.PathLike[str] = TEXT_MODEL,
        multilingual: str | os.PathLike[str] = MULTILINGUAL_MODEL,
        *,
        device: str = "auto",
        verbose: bool = True,
        blend: bool = True,
    ) -> None:
        self.english = english
        self.multilingual = multilingual
        self.device = device
        self.verbose = verbose
        self.blend = blend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Choose the features, downloading a model on first use.

        Parameters
        ----------
        X : sequence, or one column, of str
            The texts.
        y : array-like, default=None
            Classes or numbers. Rows whose label is None or NaN take no part in the comparison.

        Returns
        -------
        self
            The fitted transformer.
        """
        self._choose(as_texts(X), y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Fit, and return the training texts' features, embedding each only once.

        Parameters
        ----------
        X, y : object
            As for ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            As from ``transform``, but no training text is marked as unlike the others.
        """
        texts = as_texts(X)
        return self._features(texts, self._choose(texts, y))

    def transform(self, X: Any) -> np.ndarray:
        """Return the features.

        Parameters
        ----------
        X : sequence, or one column, of str
            The texts.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The model's features, those of the n-grams, and the mark of a text without words,
            in float32.
        """
        check_is_fitted(self)
        texts = as_texts(X)
        features = self._features(texts)
        if self.expects_words_:
            features[are_wordless(texts), -1] = self.mark_
        return features

    def embed_names(self, names: Any) -> np.ndarray:
        """Embed classes' names or descriptions in the space of ``transform``'s output.

        Parameters
        ----------
        names : iterable
            A name such as ``card_arrival`` or ``CardArrival`` is split into words.

        Returns
        -------
        ndarray of shape (n_names, n_features)
            The features.
        """
        check_is_fitted(self)
        # Unseen n-grams share a few columns, in which a name would meet new texts by chance.
        return self._features([as_words(name) for name in checked_names(names)], with_unseen=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output's columns.

        Parameters
        ----------
        input_features : object
            Ignored.

        Returns
        -------
        ndarray of str
            ``textfeatures0``, ``textfeatures1`` and so on.
        """
        check_is_fitted(self)
        width = (len(self.model_.probe_) if self.model_ else 0) + (WIDTH if self.ngrams_ else 0)
        return np.array([f"textfeatures{each}" for each in range(width + 1)], dtype=object)

    def _choose(self, texts: list[str], y: Any) -> dict[str, np.ndarray]:
        """Fit, and return what the chosen model has embedded on the way."""
        candidates, ngrams = self._candidates(texts), fit_ngrams(texts)
        best, labelled, embedded = 0, list[str](), {}
        if task := held_out_task(texts, y):
            labelled, targets = task
            models = dict.fromkeys(model for model, _ in candidates if model)
            embedded = {model: np.asarray(model.transform(labelled)) for model in models}
            counted = ngrams.transform(labelled)
            joined = (_join(embedded.get(model), counted, share) for model, share in candidates)
            best = best_features(joined, targets)
        self.model_, self.share_ = candidates[best]
        self.ngrams_ = ngrams if self.share_ < 1 else None
        self.mark_ = 1.0
        self.expects_words_ = bool(are_wordless(texts).mean() < USUAL_SHARE)
        return dict(zip(labelled, embedded.get(self.model_, ()), strict=False))

    def _features(
        self, texts: list[str], known: dict[str, np.ndarray] | None = None, with_unseen: bool = True
    ) -> np.ndarray:
        embedded, known = None, known or {}
        if self.model_:
            if others := [text for text in texts if text not in known]:
                known |= zip(others, np.asarray(self.model_.transform(others)), strict=True)
            embedded = np.array([known[text] for text in texts])
        counted = self.ngrams_.transform(texts, with_unseen) if self.ngrams_ else None
        return np.pad(_join(embedded, counted, self.share_), [(0, 0), (0, 1)])

    def _candidates(self, texts: list[str]) -> list[tuple[Any, float]]:
        """List models with their shares. The first stands until held-out rows speak against it."""
        english = self._fitted(self.english, self.blend)
        candidates: list[tuple[Any, float]] = [(english, 1), (english, 1 / 2), (None, 0)]
        sample = [text[:_CHARACTERS_SAMPLED] for text in texts[:: 1 + len(texts) // _TEXTS_SAMPLED]]
        if known_share(sample, english.name_, english.revision_) >= _KNOWN_IN_ENGLISH:
            return candidates
        multilingual = self._fitted(self.multilingual)
        return [(multilingual, _CAUTIOUS_SHARE), (multilingual, 1 / 2), *candidates]

    def _fitted(self, name: str | os.PathLike[str], blend: bool = False) -> PretrainedFeatures:
        return PretrainedFeatures(name, device=self.device, verbose=self.verbose, blend=blend).fit()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.string = False, True
        return tags


def _join(embedded: Any, counted: Any, share: float) -> np.ndarray:
    if share in (0, 1):
        return embedded if share else counted
    return np.hstack([share**0.5 * normalize(embedded), (1 - share) ** 0.5 * counted])
