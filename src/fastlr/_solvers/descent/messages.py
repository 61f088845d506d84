"""What full-batch and stochastic descent tell the user when they fail."""

from fastlr.exceptions import DivergenceError

COLLINEAR = (
    "Descent stalled short of the best fit, because some columns of X are almost collinear. "
    "Use LinearRegression, which solves such data exactly."
)


def stalled(shortfall: float, *, fixed: bool) -> str:
    cause = 'Use learning_rate="auto"' if fixed else "The columns of X are strongly collinear. Lower tol"
    return (
        f"Descent stalled with an R² that is {shortfall:.2g} below the best. {cause}, or use LinearRegression, "
        "which solves such data exactly."
    )


def out_of_epochs(max_iter: int, tol: float, *, fixed: bool = False) -> str:
    remedy = 'Raise max_iter or use learning_rate="auto"' if fixed else "Raise max_iter"
    return (
        f"Descent did not reach tol={tol:g} in max_iter={max_iter} epochs. {remedy}. "
        "If the columns of X are strongly collinear, use LinearRegression, which solves such data exactly."
    )


def divergence_error(epoch: int, name: str, rate: float, safe_rate: float) -> DivergenceError:
    cause = f"The loss grew at epoch {epoch} with {name}={rate:g}."
    if not 0 < safe_rate < rate:
        return DivergenceError(f'{cause} The data\'s squares overflow: rescale it, or use learning_rate="auto".')
    return DivergenceError(f'{cause} Choose a rate below {safe_rate:.2g} for this data, or learning_rate="auto".')
