"""A step of every refit, which neither an interrupt nor another thread may cut in two."""


def replace_fit(dict state, dict fit):
    """Puts `fit` in place of all of an estimator's attributes whose names end in an underscore.

    It works in place, because free-threaded Python keeps the last 250 or so `__dict__`s that were replaced.
    """
    with cython.critical_section(state):
        earlier = state.copy()  # No finaliser runs while this keeps the old values.
        for name, value in fit.items():
            state[name] = value
        for name in earlier:
            if (<str?>name).endswith("_") and name not in fit:
                del state[name]
