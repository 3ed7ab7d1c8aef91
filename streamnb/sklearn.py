"""The model as a scikit-learn classifier. It needs the extra `sklearn`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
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
from streamnb.model.classifier import NaiveBayes
from streamnb.model.options import DefaultKind, TextModel
from streamnb.model.rows import frames
from streamnb.model.values import Kind, text_of


class NaiveBayesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """`streamnb.NaiveBayes`, whose parameters these are, behind `fit` and `predict`.

    It takes frames with numbers, strings and missing values as they are. The fitted `model_` can
    be saved, or restored into a live model.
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.__dict__.pop("model_", None)
        return self.partial_fit(X, y, sample_weight=sample_weight)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn more rows. `classes` is optional, as a new class may come at any time."""
        first = not hasattr(self, "model_")
        if y is None:
            raise ValueError("this classifier requires y to be passed, but the target y is None")
        X = self._rows(X, reset=first)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None), warn=True)
        check_classification_targets(y)
        if sample_weight is not None:
            sample_weight = _check_sample_weight(sample_weight, y, ensure_non_negative=True)
        known = unique_labels(
            y, *([] if first else [self.classes_]), *([] if classes is None else [classes])
        )
        model = NaiveBayes(**self.get_params()) if first else self.model_
        model.learn_many(X, y, sample_weight)
        self.model_: NaiveBayes = model
        self.classes_: NDArray[Any] = known
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        scored, columns = self._score(X, joint=False)
        return self.classes_[columns[scored.choices]]  # type: ignore[no-any-return]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        return self._by_class(X, joint=False)

    def predict_log_proba(self, X: Any) -> NDArray[np.float64]:
        joint = self._by_class(X, joint=True)
        ruled_out = np.isneginf(joint).all(axis=1)
        with np.errstate(divide="ignore"):
            if ruled_out.any():
                joint[ruled_out] = np.log(self.predict_proba(X)[ruled_out])
        return log_softmax(joint, axis=1)  # type: ignore[no-any-return]

    def _rows(self, X: Any, reset: bool) -> Any:
        if hasattr(X, "columns") and len(X):  # As an array, a mixed frame would lose its types.
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            X = X if hasattr(X, "shape") else _as_array(X)
            X = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        if hasattr(X, "columns") and hasattr(self, "feature_names_in_"):
            return X
        if hasattr(X, "columns"):
            X = np.asarray(X)
        return X if isinstance(names, range) else frames.from_matrix(names, X)

    def _score(self, X: Any, joint: bool) -> tuple[Any, NDArray[np.intp]]:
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


def _as_array(rows: Any) -> NDArray[Any]:
    """Lists that mix numbers and strings keep both, where numpy would make all of them strings."""
    array = np.asarray(rows)
    return np.asarray(rows, object) if array.dtype.kind == "U" else array
