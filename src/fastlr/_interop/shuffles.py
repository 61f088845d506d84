"""Keeps Dask's shuffles from parting the rows of X from those of y.

A shuffle orders the rows of a partition as they happen to arrive, so two runs of it disagree. X, y and the weights
must therefore read one and the same run.
"""

from typing import Any

from dask.base import collections_to_expr

_SHUFFLE_TASKS = ("zpartd-", "shuffle-barrier-")


def optimised_together(frames: dict[str, Any]) -> dict[str, Any]:
    """The frames, pruned of the columns that none of them needs. Pruned alone, each would get its own shuffle."""
    from dask.dataframe.dask_expr import new_collection

    try:
        plans = collections_to_expr(list(frames.values())).simplify().operands
    except KeyError:  # Dask prunes the column that nlargest sorts by. Unpruned frames share their steps too.
        return frames
    return dict(zip(frames, map(new_collection, plans), strict=True))


def refuse_separate_shuffles(collections: dict[str, Any]) -> None:
    """For arrays, whose plans are fixed when they are made from frames, and which have no index to compare."""
    shuffles = {name: found for name, values in collections.items() if (found := _shuffles(values.__dask_graph__()))}
    if len(set(shuffles.values())) > 1:
        raise ValueError(
            f"{' and '.join(shuffles)} come from separate runs of a shuffle, so their rows may be in different "
            "orders. Pass the columns of the Dask frame rather than arrays made from them, or persist the frame first."
        )


def _shuffles(graph: Any) -> frozenset[str]:
    layers = (
        [layer for layer in graph.layers.values() if layer.is_materialized()] if hasattr(graph, "layers") else [graph]
    )
    names = (key[0] if isinstance(key, tuple) else key for layer in layers for key in layer)
    return frozenset(name for name in names if isinstance(name, str) and name.startswith(_SHUFFLE_TASKS))
