"""Makes the dense columns of a sparse matrix orthogonal, where they are so collinear that iteration would stall."""

from dataclasses import dataclass, replace

import numpy as np

from fastlr._core.compressed import column_counts
from fastlr._core.data import EPSILON, Dataset, Features, Floats, Indices
from fastlr._core.design import CROWDED, FloatColumns
from fastlr._core.linalg import eigen, multiply, reciprocal
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._core.precision import WELL_CONDITIONED
from fastlr._solvers.least_squares.elimination import invert
from fastlr._solvers.ridge_problem import RidgeProblem

_MOST_COLUMNS = 256


@dataclass(slots=True, eq=False)
class CollinearBlock:
    """Some `columns` of a problem, such as powers of a year beside thousands of dummies, and their moments."""

    columns: Indices
    table: MomentTable

    def replaced_in(self, problem: RidgeProblem, damping: float) -> tuple[RidgeProblem, Floats]:
        """The problem with orthogonal combinations of the block after its other columns, and those combinations."""
        from scipy import sparse

        A, table, pull = problem.A, self.table, problem.pull(damping)[self.columns, 0]
        root = invert(table.penalised(table.stored_penalty(pull**2, False)).as_float64(), True).root
        root = table.units.per_feature(root)
        # The rotation keeps the penalty diagonal.
        shares, rotation = eigen(multiply(root * pull, (root * pull).T))
        combinations = multiply(root.T, rotation)
        taken = A.take(self.columns).scaled()
        block = multiply(taken.values.toarray() - taken.offset, combinations)
        offset = A.root_weights**2 @ block * problem.X.centred
        length = np.sqrt(A.root_weights**2 @ np.square(block - offset))
        size = length * damping / np.sqrt(np.maximum(shares, EPSILON**2)) if damping else np.ones(len(length))
        others = A.take(np.delete(np.arange(len(problem.size)), self.columns))
        values = sparse.hstack([others.values, sparse.csr_array(block)], format="csr")
        offset, factors = np.append(others.offset, offset), np.append(others.factors, reciprocal(length))
        A = FloatColumns(values, offset, factors, A.root_weights, A.n_jobs)
        changed = replace(problem, A=A, size=np.append(np.delete(problem.size, self.columns), size))
        return changed, combinations * reciprocal(length)

    def restore(self, u: Floats, combinations: Floats) -> Floats:
        """From the u of the changed problem to that of the first."""
        others, block = np.split(u, [len(u) - combinations.shape[1]])
        return np.insert(others, self.columns - np.arange(len(self.columns)), combinations @ block, axis=0)


def collinear_block(problem: RidgeProblem, n_jobs: int | None) -> CollinearBlock | None:
    """For CSR values. Dummies are left out of it."""
    values = problem.A.values
    counts = column_counts(values) * (problem.size > 0)
    columns = np.flatnonzero(counts > CROWDED * problem.n_rows)
    if len(columns) < 2:
        return None
    block = problem.A.take(columns).scaled().values.tocsc()
    starts = block.indptr[:-1]
    varied = np.flatnonzero(np.minimum.reduceat(block.data, starts) < np.maximum.reduceat(block.data, starts))
    varied = np.sort(varied[np.argsort(-counts[columns[varied]], kind="stable")[:_MOST_COLUMNS]])
    if len(varied) < 2:
        return None
    columns, features = columns[varied], Features([block[:, varied]], problem.n_rows, len(varied), is_sparse=True)
    table = accurate_moments(Dataset(features, np.zeros(problem.n_rows), problem.A.root_weights**2), n_jobs)
    table = table if problem.X.centred else table.about_origin()
    # Exact dependencies cost iteration nothing, and are not in the root.
    root = invert(table, True, n_jobs).root * table.norms()[: len(columns)]
    return CollinearBlock(columns, table) if np.square(root).sum(axis=0).max(initial=0) > WELL_CONDITIONED else None
