"""The model as a scikit-learn classifier. It needs the extra `sklearn`."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from streamnb.errors import InvalidRow
from streamnb.model import serving
from streamnb.model.classifier import NaiveBayes
from streamnb.model.dates import DateOrder
from streamnb.model.options import DefaultKind, TextModel
from streamnb.model.rows import frames
from streamnb.model.values import Kind, as_scalar, text_of

_TEXT = "text"


class _Texts(list[Any]):
    """Rows of one text each."""


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`streamnb.NaiveBayes` behind scikit-learn's `fit` and `predict`.

    It takes frames with numbers, strings and missing values as they are, so it needs no encoder
    or imputer. It also takes a list of strings, each a text, or a list of dicts. A sparse matrix
    holds counts, as from `CountVectorizer`, and the plain model then equals `MultinomialNB`. As in
    scikit-learn, the parameters are checked by `fit`.

    Parameters
    ----------
    features
        Kinds by column name, or by number for an array: "continuous", "categorical", "text",
        "time", "vector" or "ignore". An undeclared column counts each value by its own kind.
    alpha
        Additive smoothing of categories and words.
    ddof
        1 for the sample variance, 0 for the maximum-likelihood one.
    weighted
        Also learn how far to trust each term, which gives calibrated probabilities.
    half_life
        The number of rows after which a row counts half.
    default_kind
        The kind of undeclared columns, or "counts" if they are the tokens of a bag of words.
    text_model
        "multinomial", "bernoulli" or "complement".
    priors
        Fixed class priors by label, in place of the learned ones.
    costs
        `costs[truth][answer]`. `predict` then gives the class of least expected cost.
    date_order
        "dmy" or "mdy", for dates like 01/02/2026.
    max_words
        A longer text counts as at most this many different words.
    subwords
        Also count each word's runs of four characters, which helps with typos and inflections.
    markup
        Read HTML as its text, and count the host of each URL and address.

    Attributes
    ----------
    model_ : NaiveBayes
        The fitted model. It can be saved, or restored into a live model.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted. This is the order of the columns of `predict_proba`.
    n_features_in_ : int
        The number of columns that it was fitted on.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if it was fitted on a frame whose names are all strings.

    Examples
    --------
    >>> X = [[12.5, "NO"], [30.0, "NO"], [990.0, "XX"], [870.0, None]]
    >>> classifier = NaiveBayesClassifier().fit(X, ["legit", "legit", "fraud", "fraud"])
    >>> classifier.predict([[20.0, "NO"], [900.0, "SE"]]).tolist()
    ['legit', 'fraud']
    >>> classifier.classes_.tolist()
    ['fraud', 'legit']
    >>> classifier.predict_proba([[20.0, "NO"]]).round(2).tolist()
    [[0.0, 1.0]]
    """

    def __init__(
        self,
        features: Mapping[Any, Kind] | None = None,
        alpha: float = 1.0,
        ddof: int = 0,
        weighted: bool = False,
        half_life: float | None = None,
        default_kind: DefaultKind | None = None,
        text_model: TextModel = "multinomial",
        priors: Mapping[Any, float] | None = None,
        costs: Mapping[Any, Mapping[Any, float]] | None = None,
        date_order: DateOrder | None = None,
        max_words: int = 200,
        subwords: bool = False,
        markup: bool = True,
    ) -> None:
        self.features = features
        self.alpha = alpha
        self.ddof = ddof
        self.weighted = weighted
        self.half_life = half_life
        self.default_kind = default_kind
        self.text_model = text_model
        self.priors = priors
        self.costs = costs
        self.date_order = date_order
        self.max_words = max_words
        self.subwords = subwords
        self.markup = markup

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        tags.input_tags.dict = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Forget what was learned, and learn these rows in order.

        Parameters
        ----------
        X : frame, array-like or sparse matrix, or a list of strings or dicts
            The rows. None and NaN are missing values.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each counts as.

        Returns
        -------
        NaiveBayesClassifier
            This estimator.

        Raises
        ------
        InvalidConfig
            If a parameter of the estimator is wrong.
        InvalidRow
            If a value or a label is refused.
        ValueError
            If scikit-learn's checks refuse the input, as they do a continuous `y`.
        """
        self.__dict__.pop("model_", None)
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows, on top of those learned so far.

        Parameters
        ----------
        X : frame, array-like or sparse matrix, or a list of strings or dicts
            The rows, with the same columns in every call.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like, optional
            Labels to list in `classes_` even if no row has them yet. It is never needed, as a new
            class may come at any time.
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each counts as.

        Returns
        -------
        NaiveBayesClassifier
            This estimator.

        Raises
        ------
        InvalidConfig
            If a parameter of the estimator is wrong. Only the first call reads them.
        InvalidRow
            If a value or a label is refused. None of the rows is then learned.
        ValueError
            If scikit-learn's checks refuse the input, as they do other columns than before.
        """
        first = not hasattr(self, "model_")
        if y is None:
            raise ValueError("this classifier requires y to be passed, but the target y is None")
        X = self._rows(X, reset=first)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None), warn=True)
        check_classification_targets(y)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, y, ensure_non_negative=True)
        label_sets = [y]
        if not first:
            label_sets.append(self.classes_)
        if classes is not None:
            label_sets.append(classes)
        known = unique_labels(*label_sets)
        model = self._new_model(X) if first else self.model_
        model.learn_many(X, y, sample_weight)
        if first and issparse(X) and self.alpha and not (self.weighted or self.features):
            serving.admit_columns(model, X.shape[1])
        self.model_: NaiveBayes = model
        self.classes_: NDArray[Any] = known
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class, or with `costs` the one of least expected cost.

        Parameters
        ----------
        X : frame, array-like or sparse matrix, or a list of strings or dicts
            The rows, with the columns that it was fitted on.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.

        Raises
        ------
        NotFittedError
            Before the first `fit` or `partial_fit`.
        InvalidRow
            If a value is refused, or no learned row had any weight.
        """
        scored, columns = self._score(X, joint=False)
        return self.classes_[columns[scored.choices]]  # type: ignore[no-any-return]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each row's probability of each class.

        Parameters
        ----------
        X : frame, array-like or sparse matrix, or a list of strings or dicts
            The rows, with the columns that it was fitted on.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`. A class without rows has 0.

        Raises
        ------
        NotFittedError
            Before the first `fit` or `partial_fit`.
        InvalidRow
            If a value is refused, or no learned row had any weight.
        """
        return self._by_class(X, joint=False)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        """The logarithms of `predict_proba`, also where a probability is too small for a float.

        Parameters
        ----------
        X : frame, array-like or sparse matrix, or a list of strings or dicts
            The rows, with the columns that it was fitted on.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Natural logarithms, in the order of `classes_`. A class without rows has -inf.

        Raises
        ------
        NotFittedError
            Before the first `fit` or `partial_fit`.
        InvalidRow
            If a value is refused, or no learned row had any weight.
        """
        joint = self._by_class(X, joint=True)
        ruled_out = np.isneginf(joint).all(axis=1)
        if ruled_out.any():  # Where every class is impossible, the softmax would be NaN.
            with np.errstate(divide="ignore"):
                joint[ruled_out] = np.log(self.predict_proba(X)[ruled_out])
        return log_softmax(joint, axis=1)  # type: ignore[no-any-return]

    def _new_model(self, X: Any) -> NaiveBayes:
        settings = self.get_params()
        if issparse(X):  # Its columns bound the model already.
            settings["default_kind"] = self.default_kind or "counts"
            settings["limits"] = {"values": 10**9, "model_bytes": 2**34}
        elif isinstance(X, _Texts):
            settings["features"] = {_TEXT: "text", **(self.features or {})}
        return NaiveBayes(**settings)

    def _rows(self, X: Any, reset: bool) -> Any:
        """`X` after scikit-learn's checks, under the names that the model knows its columns by."""
        if (rows := _unshaped(X)) is not None:
            if reset:
                self.__dict__.pop("n_features_in_", None)
                self.__dict__.pop("feature_names_in_", None)
            return rows
        if issparse(X):
            X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=None)
            if reset or self.model_.options.default_kind == "counts":
                return X
            X = X.toarray()  # It was fitted on dense rows, whose zeros are values.
        if hasattr(X, "columns") and len(X):  # As an array, a mixed frame would lose its types.
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = X if hasattr(X, "shape") else _as_array(X)
            X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        is_frame = hasattr(X, "columns")
        if hasattr(self, "feature_names_in_"):
            return X if is_frame else frames.from_matrix(self.feature_names_in_, X)
        return np.asarray(X) if is_frame else X

    def _score(self, X: Any, joint: bool) -> tuple[Any, NDArray[np.intp]]:
        """The model's answers, and where each of its labels is in `classes_`."""
        check_is_fitted(self)
        scored = self.model_.answer_many(self._rows(X, reset=False), joint=joint)
        if not scored.labels:
            raise InvalidRow("nothing was learned, because every sample weight was zero")
        places = {text_of(label, "a label"): i for i, label in enumerate(self.classes_)}
        return scored, np.array([places[text_of(label, "a label")] for label in scored.labels])

    def _by_class(self, X: Any, joint: bool) -> NDArray[np.float64]:
        scored, columns = self._score(X, joint)
        values = np.full((len(scored.values), len(self.classes_)), -np.inf if joint else 0.0)
        values[:, columns] = scored.values
        return values


def _unshaped(X: Any) -> list[Any] | None:
    """A list or a column of dicts or of strings as rows. None for anything with columns."""
    if getattr(X, "ndim", len(getattr(X, "shape", [0]))) != 1 or not isinstance(X, Collection):
        return None
    if isinstance(X, str | Mapping):
        raise ValueError("X must hold many rows; put a single text or dict into a list")
    items = X.to_pylist() if hasattr(X, "to_pylist") else list(X)
    first = next((each for each in items if as_scalar(each) is not None), None)
    if isinstance(first, str):
        return _Texts({_TEXT: each} for each in items)
    return items if isinstance(first, Mapping) else None


def _as_array(rows: Any) -> NDArray[Any]:
    """Lists that mix numbers and strings keep both, where numpy would make all of them strings."""
    array = np.asarray(rows)
    return np.asarray(rows, object) if array.dtype.kind == "U" else array
