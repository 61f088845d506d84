"""Makes the dense columns of a sparse matrix orthogonal, where they are so collinear that iteration would stall."""

from dataclasses import dataclass, replace

import numpy as np

from fastlr._core.centred import CROWDED
from fastlr._core.data import EPSILON, Dataset, Features, Floats, Indices
from fastlr._core.design import Design
from fastlr._core.linalg import eigen, multiply
from fastlr._core.moments.cholesky import WELL_CONDITIONED, Cholesky
from fastlr._core.moments.reading import accurate_moments
from fastlr._core.moments.table import MomentTable
from fastlr._solvers.least_squares.normal_equations import invert, stored_penalty

_MOST_COLUMNS = 256


@dataclass(slots=True, eq=False)
class CollinearBlock:
    """Some `columns` of a design, such as powers of a year beside thousands of dummies, and their moments."""

    columns: Indices
    table: MomentTable

    def replaced_in(self, design: Design, damping: float) -> tuple[Design, Floats]:
        """The design with orthogonal combinations of the block after its other columns, and those combinations."""
        from scipy import sparse

        matrix, table = design.matrix, self.table
        pull = np.minimum(damping * design.inverse_gain[self.columns], 1e125)
        penalised = table.penalised(stored_penalty(table, pull**2, False))
        root = invert(penalised.as_float64(), True).root
        # The rotation keeps the penalty diagonal.
        shares, rotation = eigen(multiply(root * pull, (root * pull).T))
        combinations = multiply(root.T, rotation)
        block = multiply(matrix.values[:, self.columns].toarray() - matrix.offset[self.columns], combinations)
        weights = matrix.row_scale**2
        offset = weights @ block / weights.sum() * design.fit_intercept
        norm = np.sqrt(weights @ np.square(block - offset))
        gain = damping / np.sqrt(np.maximum(shares, EPSILON**2)) if damping else np.ones(len(norm))
        others = np.delete(np.arange(len(design.gain)), self.columns)
        values = sparse.hstack([matrix.values[:, others], sparse.csr_array(block)], format="csr")
        changed = replace(
            design,
            matrix=replace(matrix, values=values, offset=np.append(matrix.offset[others], offset), _gram=None),
            gain=np.append(design.gain[others], gain),
            norm=np.append(design.norm[others], norm),
        )
        return changed, combinations

    def restore(self, u: Floats, combinations: Floats) -> Floats:
        """From the u of the changed design to that of the first."""
        others, block = np.split(u, [len(u) - combinations.shape[1]])
        return np.insert(others, self.columns - np.arange(len(self.columns)), combinations @ block, axis=0)


def collinear_block(design: Design, n_jobs: int | None) -> CollinearBlock | None:
    """For CSR values. Dummies are left alone: their dependencies are exact, and cost iteration nothing."""
    values = design.matrix.values
    counts = np.bincount(values.indices, minlength=values.shape[1]) * (design.gain > 0)
    columns = np.flatnonzero(counts > CROWDED * design.n_rows)
    if len(columns) < 2:
        return None
    block = values[:, columns].tocsc()
    starts = block.indptr[:-1]
    columns = columns[np.minimum.reduceat(block.data, starts) < np.maximum.reduceat(block.data, starts)]
    columns = np.sort(columns[np.argsort(-counts[columns], kind="stable")[:_MOST_COLUMNS]])
    if len(columns) < 2:
        return None
    features = Features([values[:, columns]], design.n_rows, len(columns), is_sparse=True)
    table = accurate_moments(Dataset(features, np.zeros(design.n_rows), design.matrix.row_scale**2), n_jobs)
    table = table if design.fit_intercept else table.about_origin()
    factor = Cholesky(table, n_jobs)
    return CollinearBlock(columns, table) if factor.aside or factor.condition > WELL_CONDITIONED else None
