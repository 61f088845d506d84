"""What scikit-learn asks of an estimator. Only calls that it causes import this module."""

from collections.abc import Collection, Mapping
from typing import Any

from sklearn import get_config
from sklearn.base import clone
from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags, TransformerTags
from sklearn.utils.metadata_routing import UNCHANGED, MetadataRequest, get_routing_for_object

Requests = Mapping[str, Mapping[str, bool | str | None]]


def regressor_tags(multi_target: bool) -> Tags:
    return Tags(
        estimator_type="regressor",
        target_tags=TargetTags(required=True, multi_output=multi_target),
        regressor_tags=RegressorTags(),
        input_tags=InputTags(sparse=True),
    )


def scaler_tags(sparse: bool) -> Tags:
    return Tags(
        estimator_type=None,
        target_tags=TargetTags(required=False),
        transformer_tags=TransformerTags(preserves_dtype=["float64", "float32"]),
        input_tags=InputTags(sparse=sparse, allow_nan=True),
    )


def metadata_request(owner: str, requests: Requests) -> Any:
    """`requests` maps each method to what it wants of each of its metadata: True, False, None or an alias."""
    routing = MetadataRequest(owner=owner)
    for method, aliases in requests.items():
        for name, alias in aliases.items():
            getattr(routing, method).add_request(param=name, alias=alias)
    return routing


def checked_requests(method: str, requests: dict[str, Any], accepted: Collection[str]) -> dict[str, Any]:
    if not get_config()["enable_metadata_routing"]:
        raise RuntimeError(
            "Requests have no effect until metadata routing is enabled. "
            "Call sklearn.set_config(enable_metadata_routing=True) first."
        )
    if unknown := requests.keys() - set(accepted):
        raise TypeError(f"{method} takes the metadata {sorted(accepted)}, not {sorted(unknown)}.")
    chosen = {name: alias for name, alias in requests.items() if alias is not UNCHANGED}
    metadata_request("", {method: chosen})  # Refuses an invalid alias now rather than at the fit.
    return chosen


def splitter_uses_groups(cv: object) -> bool:
    return bool(get_routing_for_object(cv).consumes("split", ["groups"]))


def clone_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: clone(value, safe=False) for name, value in parameters.items()}
