"""A weak learner and a loss such as a user would write.

The saved pickles refer to this module and its contents by name, so those names must stay.
"""

import numpy as np


class NearestMean:
    """Predicts the class whose weighted mean is nearest."""

    def fit(self, X, y, sample_weight=None):
        X, weights = np.asarray(X), np.ones(len(y)) if sample_weight is None else sample_weight
        self.classes_ = np.unique(y)
        members = [y == label for label in self.classes_]
        self.means_ = np.array([np.average(X[rows], 0, weights[rows]) for rows in members])
        return self

    def predict_proba(self, X):
        closeness = 1 / (1 + ((np.asarray(X)[:, np.newaxis] - self.means_) ** 2).sum(axis=2))
        return closeness / closeness.sum(axis=1, keepdims=True)

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class Line:
    """Least squares on the first feature."""

    def fit(self, X, y):
        x = np.asarray(X)[:, 0]
        self.slope_ = np.sum((x - x.mean()) * y) / np.sum((x - x.mean()) ** 2)
        self.intercept_ = y.mean() - self.slope_ * x.mean()
        return self

    def predict(self, X):
        return self.intercept_ + self.slope_ * np.asarray(X)[:, 0]


def pseudo_huber(y, scores):
    length = np.sqrt(1 + (scores - y) ** 2)
    return (scores - y) / length, 1 / length
