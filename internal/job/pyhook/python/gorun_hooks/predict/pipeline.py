"""Times each piece of a torch.distributed.pipelining schedule, so that gorun can replay it with every stage."""

from __future__ import annotations

import functools
from typing import Any

from . import link


def patch(module: Any) -> None:
    stage_class = module._PipelineStageBase

    _time(stage_class, "forward_one_chunk", "forward", "fwd_chunk_id")
    _time(stage_class, "backward_one_chunk", "backward", "bwd_chunk_id")
    _time(stage_class, "backward_weight_one_chunk", "weight", "bwd_chunk_id")

    def own_vote(original: Any, given: dict[str, Any]) -> Any:
        import torch

        is_static = not module.InferenceMode.needs_dynamic(given["self"]._user_meta, given["has_backward"])
        so_far = given["received_acc"]
        return torch.tensor([int(is_static)]) * (1 if so_far is None else so_far)

    # In newer versions the stages vote on whether all of their shapes are static. The absent ones agree with this one.
    link.replace(module.PipelineStage, "_warmup_forward_vote", own_vote)
    link.replace(module.PipelineStage, "_warmup_backward_result", lambda original, given: given["received_result"])


def _time(stage_class: Any, method: str, kind: str, microbatch_argument: str) -> None:
    def timed(original: Any, given: dict[str, Any]) -> Any:
        stage = given["self"]
        _announce(stage.group)

        link.mark(f"{kind} {stage.stage_index} {given[microbatch_argument]}")
        result = original(**given)
        link.mark("end")
        return result

    link.replace(stage_class, method, timed)


@functools.lru_cache(maxsize=None)  # noqa: UP033 (functools.cache needs Python 3.9)
def _announce(group: Any) -> None:
    import torch.distributed as dist

    ranks = dist.get_process_group_ranks(group or dist.group.WORLD)
    link.tell("pipeline", ",".join(map(str, ranks)))
