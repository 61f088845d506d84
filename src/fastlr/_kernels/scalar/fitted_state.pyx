"""A step of every fit that takes Python a tenth of a small fit's time."""


def with_fit(dict state, dict fit):
    """An estimator's attributes in a new dict, with `fit` in place of all whose names end in an underscore."""
    cdef dict result = state.copy()
    for name in list(result):
        if (<str?>name).endswith("_") and name not in fit:
            del result[name]
    result.update(fit)
    return result
