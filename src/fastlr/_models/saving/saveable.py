"""`save` and `load`. They import the file format on first use, since JSON and SHA-256 would slow `import fastlr`."""

import os
from typing import Any

from fastlr._models.saving.state import State, Stateful, public_class, restore, state_of


class Saveable(Stateful):
    """Can be written to a file too."""

    __slots__ = ()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a JSON file that `fastlr.load` reads back exactly.

        An older file keeps its owner and mode, and stays whole if the save fails. A pipe, or a file that cannot be
        replaced on those terms, is written in place.
        """
        from fastlr._models.saving.files import write_state

        if public_class(type(self).__name__) is not type(self):
            raise TypeError(f"save writes only fastlr's own classes. Pickle a {type(self).__name__} instead.")
        self._check_complete()
        write_state(self._file_state(), path)

    def _file_state(self) -> State:
        return state_of(self)

    def _check_complete(self) -> None:
        """The further checks that a file must pass. A pickle may hold any object that a user has built."""


def load(path: str | os.PathLike[str]) -> Any:
    """Reads an estimator or `Moments` that `save` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path-like

    Raises
    ------
    ValueError
        If the file is truncated or edited, or comes from a newer version of the format.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from fastlr import Ridge, load
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Ridge(alpha=2.0).fit([[0], [1], [2]], [0, 2, 4]).save(pathlib.Path(folder, "model.json"))
    ...     model = load(pathlib.Path(folder, "model.json"))
    >>> model, model.coef_.round(6)
    (Ridge(alpha=2.0), array([1.]))
    """
    from fastlr._models.saving.files import read_state

    try:
        loaded = restore(read_state(path))
        loaded._check_complete()
    except ValueError as error:
        raise ValueError(f"Cannot load {os.fspath(path)!r}: {error}") from None
    return loaded
