"""Object collectives that would unpickle what another rank sent. all_gather_object needs nothing from here."""

from __future__ import annotations

import copy
from typing import Any

from . import link


def patch(c10d: Any) -> None:
    def is_root(given: dict[str, Any], role: str) -> bool:
        """The root is given as a rank of the group or of the job, and is rank 0 of the job by default."""
        if given.get(f"group_{role}") is not None:
            return bool(given[f"group_{role}"] == c10d.get_rank(given["group"]))
        return bool((given[role] or 0) == c10d.get_rank())

    def is_member(given: dict[str, Any]) -> bool:
        return bool(c10d.get_rank(given["group"]) >= 0)

    def gather(original: Any, given: dict[str, Any]) -> None:
        if is_member(given) and is_root(given, "dst"):
            gathered = given["object_gather_list"]
            gathered[:] = [copy.deepcopy(given["obj"]) for _ in gathered]

    def scatter(original: Any, given: dict[str, Any]) -> None:
        if not is_member(given):
            return
        if not is_root(given, "src"):
            _refuse_unknown_object("scatter_object_list")

        own = given["scatter_object_input_list"][c10d.get_rank(given["group"])]
        given["scatter_object_output_list"][0] = copy.deepcopy(own)

    def broadcast(original: Any, given: dict[str, Any]) -> None:
        if not is_member(given) or is_root(given, "src"):
            original(**given)
        elif any(item is None for item in given["object_list"]):
            _refuse_unknown_object("broadcast_object_list")

    link.replace(c10d, "gather_object", gather)
    link.replace(c10d, "scatter_object_list", scatter)
    link.replace(c10d, "broadcast_object_list", broadcast)
    link.replace(c10d, "recv_object_list", lambda original, given: _refuse_unknown_object("recv_object_list"))


def _refuse_unknown_object(function: str) -> None:
    link.refuse(
        f"it calls {function} for another rank's object, which gorun cannot invent; "
        "in a pipeline, give each PipelineStage its input_args and output_args"
    )
