"""Every benchmark and its target."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from suite.problems import Problem
from suite.workload import OURS, Workload
from suite.workloads import (
    descent,
    embedded,
    factors,
    lasso,
    many_fits,
    penalties,
    pipelines,
    prediction,
    reports,
    streams,
)
from suite.workloads.factors import FIXEST, PYFIXEST, PYFIXEST_LSMR, Absorb, Frame, Panel
from suite.workloads.least_squares import (
    BARE,
    READING,
    BareFit,
    CollinearFit,
    Fit,
    NarrowFit,
    RidgeCV,
    StandardizedFit,
    TextbookFit,
)
from suite.workloads.targets import HIMALAYA, RidgePerTarget

SKLEARN, NUMPY, STATSMODELS, PYTHON = "scikit-learn", "NumPy", "statsmodels", "pure Python"


def slug(text: str) -> str:
    text = re.sub(r"(?<=\d),(?=\d)", "", text.lower()).replace(" × ", "x")
    return "-".join(re.findall(r"[a-z0-9]+", text))


@dataclass(frozen=True)
class Row:
    work: str
    workload: Workload

    @property
    def title(self) -> str:
        return f"{self.work}: {self.workload.problem}" if self.workload.problem.rows else self.work

    @property
    def id(self) -> str:
        return slug(self.title)


@dataclass(frozen=True)
class Case(Row):
    """fastlr should be `lead` times as fast as `rival`, or as the fastest correct peer if none is named.

    With a `baseline`, the one rival is fastlr itself on that other workload. Peers that would take minutes are
    `left_out`.
    """

    lead: float | None = None
    rival: str | None = None
    baseline: Workload | None = None
    avx2: bool = False
    left_out: tuple[str, ...] = ()

    @property
    def against_itself(self) -> bool:
        return bool(self.baseline) or self.rival in (READING, streams.IN_MEMORY, pipelines.IN_TURN)

    def contenders(self) -> dict[str, tuple[Workload, str]]:
        if self.baseline:
            return {OURS: (self.workload, OURS), self.rival: (self.baseline, OURS)}
        return {name: (self.workload, name) for name in self.workload.contenders() if name not in self.left_out}


@dataclass(frozen=True)
class Budget(Row):
    """A fit may allocate `share` of X, of "a p×p matrix", of "dense X", of "coef_" or of "1 GB"."""

    share: float = 0.05
    of: str = "X"


TALL = [Problem(1_000_000, 10), Problem(1_000_000, 50), Problem(200_000, 100)]
SMALL, MEDIUM, WIDE = Problem(2_000, 10), Problem(100_000, 100), Problem(500, 20_000)
SPARSE = Problem(20_000, 100_000, "CSC", density=5e-4)
DOCUMENTS = [
    Problem(20_000, 100_000, "CSR", density=1.5e-3, source="tfidf"),
    Problem(100_000, 5_000, "CSR", density=1e-2, source="tfidf"),
]
STREAM = streams.Stream(Problem(2_000_000, 20), passes=50)
ENCODING, PROBES = Problem(6_000, 300, targets=2_000), Problem(1_000, 200, targets=5_000)
PANEL, LARGE_PANEL = Absorb(Panel(1_000_000, 1)), Absorb(Panel(10_000_000, 1))


def _least_squares() -> Iterator[Case]:
    for problem, lead in [*((problem, 3) for problem in TALL), (Problem(20_000, 1_000), 1.1)]:
        yield Case("OLS", Fit(problem), lead)
        yield Case("Ridge", Fit(problem, alpha=1.0), lead)
    for problem in DOCUMENTS:
        yield Case("Ridge", Fit(problem, alpha=1.0), 2, SKLEARN, left_out=(NUMPY, "intelex"))
    yield Case("OLS", TextbookFit(Problem(100, 5)), 20, SKLEARN)
    yield Case("OLS, accurate route", CollinearFit(Problem(200_000, 50, source="collinear")), 1, SKLEARN)
    yield Case("RidgeCV, 5 folds", RidgeCV(MEDIUM, cv=5), 300, SKLEARN)
    yield Case("RidgeCV, leave-one-out", RidgeCV(MEDIUM), 20, SKLEARN)
    for problem in TALL:
        yield Case("OLS, all held to AVX2", Fit(problem), 2, avx2=True)
    bare = {(300, 20): 1, (1_000, 100): 1, (60_000, 1): 0.5, (15_000, 777): 1.1, (8_000, 2_000): 1.1}
    for shape, lead in bare.items():
        yield Case("OLS, against the bare formula", BareFit(Problem(*shape)), lead, BARE)


def _many_targets() -> Iterator[Case]:
    slow = {"left_out": ("intelex",)}
    yield Case("Ridge", Fit(Problem(3_000, 500, targets=5_000), alpha=1.0), 1.6, SKLEARN, **slow)
    yield Case("Ridge", Fit(Problem(100_000, 50, targets=200), alpha=1.0), 2, NUMPY, **slow)
    yield Case("Ridge", Fit(Problem(300, 3_000, targets=1_000), alpha=1.0), 1, SKLEARN, **slow)
    yield Case("RidgeCV, 10 α per target, 5 folds", RidgePerTarget(ENCODING, cv=5), 25, HIMALAYA)
    yield Case("RidgeCV, 10 α per target, leave-one-out", RidgePerTarget(ENCODING), 1.8, SKLEARN)
    yield Case("Lasso", lasso.Lasso(Problem(3_000, 200, targets=500)), 3, f"{SKLEARN}, Gram", left_out=(SKLEARN,))
    yield Case("Lasso", lasso.SparseCoding(Problem(64, 256, targets=2_000)), 3, "sparse_encode", left_out=(SKLEARN,))
    yield Case("predict", prediction.Predict(Problem(50_000, 100, targets=100)), 1, NUMPY)


def _lasso() -> Iterator[Case]:
    yield Case("Lasso", lasso.TextbookLasso(SMALL, gap=1e-6))
    yield Case("Lasso", lasso.Lasso(MEDIUM), 5, SKLEARN)
    yield Case("Lasso, peers at gap 1e-6", lasso.Lasso(WIDE, gap=1e-6), 2)
    for divisor in (20, 100):
        for intercept in (True, False):
            slow = ("adelie", "glmnet", "celer", *[SKLEARN] * intercept)
            work = f"Lasso, gap 1e-6, α_max/{divisor}" + ("" if intercept else ", no intercept")
            yield Case(
                work,
                lasso.Lasso(SPARSE, 1e-6, intercept=intercept, fraction=1 / divisor, tol=1e-6),
                2,
                left_out=slow if divisor == 100 else (),
            )
    paths = [(WIDE, 3, 10), (Problem(2_000, 500, correlation=0.98), 5, 10), (Problem(5_000, 1_000), 1.5, 2)]
    for problem, lead, lead_at_gap in paths:
        yield Case("Exact path, peers' defaults", lasso.Path(problem), lead)
        yield Case("Exact path, peers at gap 1e-6", lasso.Path(problem, gap=1e-6), lead_at_gap)
    slow = ("adelie", "glmnet", "skglm", "celer")
    yield Case("Exact path, peers' defaults", lasso.Path(Problem(450, 22_000)), 3, left_out=(SKLEARN, *slow[2:]))
    yield Case("Exact path, peers' defaults", lasso.Path(Problem(5_200, 950)), 1.5, left_out=slow[2:])
    scattered = Problem(20_000, 1_000, "CSR", density=0.01)
    documents = Problem(20_000, 2_000, "CSR", density=0.02, source="tfidf")
    dummies = Problem(20_000, 1_000, "CSR", density=0.005, source="one-hot")
    for problem in (scattered, documents, dummies):
        yield Case("Lasso, peers at gap 1e-6", lasso.Lasso(problem, gap=1e-6), 2, SKLEARN, left_out=slow)
    for problem in (scattered, documents, dummies, Problem(100_000, 5_000, "CSR", density=0.002)):
        yield Case("Exact path, peers at gap 1e-6", lasso.Path(problem, gap=1e-6), 2, SKLEARN, left_out=slow)
    crowded = lasso.Path(Problem(1_500, 600, "CSR", density=0.13), gap=1e-6, l1_ratio=0.5)
    yield Case("Elastic-net path, peers at gap 1e-6", crowded, 2, SKLEARN, left_out=slow)
    for problem in (Problem(20_433, 8, source="California"), MEDIUM, Problem(71, 4_088, source="riboflavin")):
        yield Case("LassoCV", lasso.LassoCV(problem), 20, SKLEARN)


def _penalties() -> Iterator[Case]:
    yield Case("Bounded least squares", penalties.Bounded(Problem(20_000, 200)), 8)
    yield Case("MultiTaskLasso", penalties.MultiTask(Problem(5_000, 500, targets=20)), 3, SKLEARN)
    for problem, lead in [(Problem(20_000, 300), 5), (Problem(500, 5_000), 2)]:
        yield Case("Group-lasso path, peers at gap 1e-6", penalties.GroupPathBesideSkglm(problem), lead)


def _descent() -> Iterator[Case]:
    yield Case("GD per sample, 200 epochs", descent.TextbookFullBatch(SMALL, 0, 200, "samples"), 2000, PYTHON)
    yield Case("GD from moments, 200 epochs", descent.TextbookFullBatch(SMALL, 0, 200, "moments"))
    yield Case("GD per sample, 1,000 epochs", descent.FullBatch(Problem(20_000, 8), solver="samples"), 2, NUMPY)
    yield Case("GD per sample, 100 epochs", descent.FullBatch(MEDIUM, epochs=100, solver="samples"), 2, NUMPY)
    yield Case("GD, automatic solver, 1,000 epochs", descent.FullBatch(MEDIUM), 100, NUMPY)
    yield Case("SGD, 5 epochs", descent.TextbookStochastic(SMALL))
    for problem in (Problem(1_000_000, 20), Problem(100_000, 200)):
        yield Case("SGD, 5 epochs", descent.Stochastic(problem), 6, SKLEARN)
    yield Case("SGD at a constant rate, 5 epochs", descent.ConstantRate(Problem(100_000, 96)), 6, SKLEARN)
    for problem in DOCUMENTS:
        yield Case("SGD to the optimum", descent.PenalisedStochastic(problem), 2, SKLEARN)
        yield Case("SGD on scikit-learn's schedule, 5 epochs", descent.DefaultSchedule(problem), rival=SKLEARN)


def _tables() -> Iterator[Case]:
    for levels, lead in [((12, 50, 300), 5), ((12, 50, 300, 3_000), 20)]:
        frame = Frame(500_000, 8, levels=levels)
        yield Case("Ridge", factors.FrameRidge(frame), lead)
        yield Case("Lasso", factors.FrameLasso(frame), 5, "glum")
    yield Case("OLS, sparse one-hot", factors.OneHotFit(Frame(100_000, 0, "CSR", levels=(50, 450, 3_000))), 1, SKLEARN)
    panel = PANEL.problem
    for work, workload, lead in [
        ("Absorb person", Absorb(replace(panel, effects=("person",))), 20),
        ("Absorb three", PANEL, 5),
        ("Absorb three", Absorb(replace(panel, source="difficult")), 5),
        ("Absorb three", Absorb(replace(panel, source="movers")), 5),
        ("Absorb three, clustered", Absorb(replace(panel, columns=10), cluster="firm"), 5),
    ]:
        slow = () if workload.problem.source == "simple" else (PYFIXEST,)
        yield Case(f"{work}, against pyfixest", workload, lead, left_out=(FIXEST, *slow))
        yield Case(f"{work}, against R", workload, 2, FIXEST, left_out=(PYFIXEST, PYFIXEST_LSMR))


def _corners() -> Iterator[Case]:
    for columns, change in [(1, {}), (2, {"dtype": "float32"}), (4, {"form": "Polars"}), (10, {})]:
        yield Case("OLS, few columns", NarrowFit(Problem(10_000_000, columns, **change)), 0.6, READING)
    forms = [{"form": form} for form in ("Fortran", "pandas", "Polars")]
    for plain in (TALL[0], TALL[2]):
        against_plain = {"rival": "the plain fit", "baseline": Fit(plain)}
        for change in [*forms, {"dtype": "float32"}, {"weighted": True}]:
            yield Case("OLS", Fit(replace(plain, **change)), 1 / 1.5, **against_plain)
        yield Case("OLS", Fit(replace(plain, source="dummies")), 1 / 2.5, **against_plain)
        yield Case("Ridge, standardized", StandardizedFit(plain, 1.0), 1 / 1.5, "the plain fit", Fit(plain, 1.0))
    usual, large = Problem(1_000_000, 20), Problem(10_000_000, 20)
    for work, workload in (("OLS", Fit), ("Lasso", lasso.Lasso)):
        yield Case(f"{work}, ten times the rows", workload(large), 1 / 10, "a tenth of the rows", workload(usual))
    yield Case("Absorb three, ten times the rows", LARGE_PANEL, 1 / 10, "a tenth of the rows", PANEL)


SECTIONS = {
    "Least squares and ridge": list(_least_squares()),
    "Many targets": list(_many_targets()),
    "Lasso": list(_lasso()),
    "Bounds, groups and multi-task": list(_penalties()),
    "Gradient descent": list(_descent()),
    "Tables": list(_tables()),
    "Reports": [
        Case("Fit and summary", reports.Summary(MEDIUM), 30, STATSMODELS),
        Case("VIF", reports.Vif(Problem(20_000, 50)), 100, STATSMODELS),
        Case("Influence", reports.Influence(Problem(3_000, 10)), 100, STATSMODELS),
        Case("VIF", reports.Vif(Problem(100, 4)), 0.5, NUMPY),
        Case("Influence", reports.Influence(Problem(50, 3)), 0.5, NUMPY),
    ],
    "Pipelines": [
        Case("Groups of 50", many_fits.Grouped(Problem(1_000_000, 5), 50), 3),
        *(
            Case(
                f"Groups of {size:,}, {labels}",
                many_fits.Grouped(Problem(500_000, 5), size, labels),
                2,
                "polars-ds",
                left_out=("polars-ols",),
            )
            for size, labels in ((100, "Polars text"), (5000, "Arrow text"))
        ),
        Case("Groups of 20", many_fits.Grouped(Problem(40, 3), 20), 0.5, NUMPY),
        Case("Rolling windows of 250", many_fits.Rolling(Problem(1_000_000, 5), 250), 3),
        Case(
            "Windows of 60 in 2,000 groups, with standard errors",
            many_fits.RollingPanel(Problem(1_000_000, 5), 60),
            10,
            "polars-ols",
        ),
        Case("Stream of 100 million rows, 50 passes", STREAM, 0.7, streams.IN_MEMORY, left_out=("intelex",)),
        Case("OLS on Dask", pipelines.Cluster(Problem(2_000_000, 20))),
        Case("OLS in two threads", pipelines.TwoThreads(MEDIUM), 1.7, pipelines.IN_TURN),
    ],
    "Embedding": [
        *(
            Case(f"predict_one and learn_one, {name}", embedded.Online(Problem(2_000, columns), alpha=alpha), lead)
            for name, alpha in [("OLS", 0.0), ("ridge", 1.0)]
            for columns, lead in [(10, 5), (50, 1.5)]
        ),
        Case("jit.fit on blocks of 100 rows", embedded.CompiledLoop(Problem(20_000, 5)), 5),
    ],
    "Prediction and import": [
        Case("predict_one", prediction.PredictOne(SMALL), 2, NUMPY),
        Case("predict, one row", prediction.Predict(SMALL, rows=1), 25, SKLEARN),
        Case("predict", prediction.Predict(TALL[1]), 1, NUMPY),
        Case("import", pipelines.Import(Problem(0, 1)), 4, SKLEARN),
    ],
    "Other inputs and sizes, against fastlr itself": list(_corners()),
}
CASES = [case for cases in SECTIONS.values() for case in cases]

BUDGETS = [
    *(
        Budget("OLS", Fit(replace(TALL[0], form=form, dtype=dtype)))
        for form in ("C", "Fortran")
        for dtype in ("float64", "float32")
    ),
    Budget("OLS", Fit(replace(TALL[0], weighted=True))),
    Budget("OLS, accurate route", CollinearFit(replace(TALL[0], source="collinear"))),
    Budget("Lasso", lasso.Lasso(TALL[2])),
    Budget("LassoCV", lasso.LassoCV(TALL[2])),
    Budget("RidgeCV, 5 folds", RidgeCV(TALL[2], cv=5)),
    Budget("RidgeCV, leave-one-out", RidgeCV(TALL[2])),
    Budget("RidgeCV, 100 α per target, 5 folds", RidgePerTarget(PROBES, 5, 100), 8, "coef_"),
    Budget("RidgeCV, 100 α per target, leave-one-out", RidgePerTarget(PROBES, None, 100), 8, "coef_"),
    Budget("GD per sample", descent.FullBatch(TALL[2], epochs=5, solver="samples")),
    Budget("SGD", descent.Stochastic(TALL[2])),
    Budget("Stream of 100 million rows, 50 passes", STREAM),
    Budget("Ridge", Fit(WIDE, alpha=1.0), 1, "a p×p matrix"),
    Budget("Exact path", lasso.Path(WIDE), 1, "a p×p matrix"),
    Budget("Lasso", lasso.Lasso(SPARSE), 1, "dense X"),
    Budget("Absorb three, a million levels", LARGE_PANEL, 1, "1 GB"),
]
