"""The methods that only a least-squares fit has."""

from typing import Any

from fastlr._core.data import Floats
from fastlr._models.estimator import Estimator
from fastlr._reports.summary import Summary, intervals, summary_of


class InferenceMixin(Estimator):
    """Standard errors and intervals, from the moments that the fit kept."""

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        *,
        cov_type: str = "classical",
        level: float = 0.95,
        sample_weight: Any = None,
        groups: Any = None,
        lags: int | None = None,
        target: int | None = None,
        weights: str = "precision",
    ) -> Summary:
        """Standard errors, t tests and confidence intervals, with R², F, AIC and BIC.

        Rows of weight 0 count for nothing. A coefficient that dependent columns leave undetermined has NaN
        inference and is named in the notes. Under the robust covariances so has one that rests on a single row or
        cluster, and there is then no F test. Tests use Student's t under every covariance, with one degree of
        freedom less than there are clusters when clustered.

        With `absorb`, the table has neither the effects nor an intercept. Degrees of freedom and corrections are
        fixest's defaults: rows alone in a level do not count, and nor do effects nested in a cluster in the
        small-sample factor. "HC2" and "HC3" are then refused, since they need the effects' leverage.

        Parameters
        ----------
        X, y : optional
            The training data, which every `cov_type` but "classical" needs. Other data or weights are refused.
        cov_type : {"classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
            "classical" assumes independent errors of one variance. The HC kinds allow unequal variances, and
            "HC3" is the safest of them. "cluster" also allows correlation within groups, and "HAC" (Newey-West,
            with no small-sample factor) between nearby rows.
        level : float
            The coverage of the intervals.
        sample_weight : array of shape (n_rows,), optional
            The weights of the fit, to go with X and y.
        groups : array of shape (n_rows,), or frame or array of shape (n_rows, n_ways), optional
            The cluster of each row, for "cluster". Two to eight columns cluster in that many ways, with pyfixest's
            default corrections: the way with the fewest clusters sets the small-sample factor and the degrees of
            freedom. The covariance may then be indefinite. It is not repaired, and a term whose variance is not
            positive has NaN inference. In a list, a tuple is one label.
        lags : int, optional
            How many rows apart errors may be correlated, for "HAC".
        target : int, optional
            Which column of a 2-D y to report on.
        weights : {"precision", "frequency"}
            What the fit's weights mean. A precision is the inverse of a row's variance, up to a common factor. A
            frequency counts a row of weight k as k rows, so the result is that of the repeated rows. Frequencies
            must be whole numbers (without X and y only their sum can be checked), and are refused for "HAC".

        Returns
        -------
        Summary

        Examples
        --------
        >>> from fastlr import LinearRegression
        >>> X, y = [[1], [2], [3], [4], [5], [6]], [1, 3, 2, 5, 4, 8]
        >>> model = LinearRegression().fit(X, y)
        >>> model.summary().table["std_err"].round(3)
        array([1.216, 0.312])
        >>> model.summary(X, y, cov_type="HC3").table["std_err"].round(3)
        array([1.184, 0.437])
        """
        return summary_of(self._settled(), (X, y, sample_weight), cov_type, level, groups, lags, target, weights)

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: str = "prediction", *, sample_weight: Any = None
    ) -> tuple[Floats, Floats]:
        """The lower and upper ends of an interval around each prediction, under the classical assumptions.

        A row that breaks a dependency among the training columns, or has a level that training never saw, gets
        (-inf, inf): the data says nothing about it. A model with `absorb` is refused.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_rows, n_features)
        level : float
            The coverage of the intervals.
        kind : {"prediction", "confidence"}
            Whether to cover a new observation of y, or only its mean.
        sample_weight : array of shape (n_rows,), optional
            The precisions of the new observations, on the scale of the fit's weights. They are 1 by default.

        Examples
        --------
        >>> from fastlr import LinearRegression
        >>> model = LinearRegression().fit([[1], [2], [3], [4], [5], [6]], [1, 3, 2, 5, 4, 8])
        >>> low, high = model.predict_interval([[7]])
        >>> low.round(1), high.round(1)
        (array([3.]), array([12.9]))
        """
        return intervals(self._settled(), X, level, kind, sample_weight)
