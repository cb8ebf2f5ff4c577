"""Trains a transformer on random tokens, under any of PyTorch's kinds of parallelism.

It is an ordinary script for torchrun or gorun, and knows nothing of `gorun predict`. Without a GPU it uses gloo.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import gc
import os
import time
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn  # before the process group exists, or this module would keep it alive
import torch.nn.functional as F
from model import SHAPES, Transformer
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh

DEVICE = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if torch.cuda.is_available() else torch.device("cpu")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=SHAPES, default="small")
    parser.add_argument("--batch", type=int, default=1, help="sequences in a rank's micro-batch")
    parser.add_argument("--sequence", type=int, default=2048)
    parser.add_argument("--microbatches", type=int, default=1, help="in a step")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--zero", type=int, choices=range(4), default=0, help="0 and 1 use DDP, 2 and 3 FSDP2")
    parser.add_argument("--bucket-mb", type=float, default=25, help="DDP's bucket size")
    parser.add_argument("--fsdp1", action="store_true", help="use FSDP1 for --zero 2 and 3")
    parser.add_argument("--hybrid", action="store_true", help="shard within a node, and replicate across nodes")
    parser.add_argument("--reduce", choices=["float32", "bfloat16"], default="float32", help="FSDP's gradients")
    parser.add_argument("--logits", choices=["float32", "bfloat16"], default="float32", help="as the loss takes them")
    parser.add_argument("--tp", type=int, default=0, help="tensor-parallel degree; the rest is FSDP2")
    parser.add_argument("--stages", type=int, default=0, help="pipeline stages; the rest is FSDP2")
    parser.add_argument("--checkpoint", action="store_true", help="recompute all but attention and half the matmuls")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--attention", choices=["auto", "flash"], default="auto", help="auto may choose cuDNN's")
    parser.add_argument("--optimizer", choices=["fused", "foreach"], default="fused", help="AdamW's kernels")
    parser.add_argument("--clip", action="store_true", help="limit the gradients' norm to 1")

    arguments = parser.parse_args()
    if conflict := find_conflict(arguments):
        parser.error(conflict)
    return arguments


def find_conflict(arguments: argparse.Namespace) -> str | None:
    """Say why the arguments cannot all be obeyed, if they cannot."""
    shape, world = SHAPES[arguments.model], int(os.environ["WORLD_SIZE"])
    splits_model = arguments.tp or arguments.stages

    if arguments.tp and arguments.stages:
        return "choose either --tp or --stages"
    if (arguments.fsdp1 or arguments.hybrid) and (splits_model or arguments.zero < 2):
        return "--fsdp1 and --hybrid need --zero 2 or 3, and neither --tp nor --stages"
    if splits_model and arguments.zero == 1:
        return "--tp and --stages use FSDP2, which has no --zero 1"
    if splits_model and arguments.clip:
        return "--clip needs the whole model's norm, so it excludes --tp and --stages"
    if arguments.reduce != "float32" and not splits_model and arguments.zero < 2:
        return "--reduce is for FSDP; add --zero 2 or 3"
    if arguments.tp and (world % arguments.tp or shape.kv_heads % arguments.tp):
        return f"--tp must divide the {world} ranks and the model's {shape.kv_heads} key-value heads"
    if arguments.stages and (world % arguments.stages or arguments.stages > shape.layers):
        return f"--stages must divide the {world} ranks, and not exceed the model's {shape.layers} layers"
    return None


def new_model(arguments: argparse.Namespace, stage: int = 0, stages: int = 1) -> Transformer:
    with torch.device("meta"):
        return Transformer(SHAPES[arguments.model], stage, stages)


def wrap_blocks(model: Transformer, arguments: argparse.Namespace) -> None:
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

    for i, block in enumerate(model.blocks):
        if arguments.checkpoint:
            block = model.blocks[i] = checkpoint_wrapper(block, context_fn=selective_checkpoint)
        if arguments.compile:
            block.compile()


def selective_checkpoint() -> Any:
    from torch.utils.checkpoint import CheckpointPolicy, create_selective_checkpoint_contexts

    matmuls = {False: 0, True: 0}  # in the forward pass, and in its repeat

    def policy(context: Any, operator: Any, *args: Any, **kwargs: Any) -> CheckpointPolicy:
        keep = "scaled_dot_product" in str(operator)
        if operator is torch.ops.aten.mm.default:
            matmuls[context.is_recompute] += 1
            keep = matmuls[context.is_recompute] % 2 == 1
        return CheckpointPolicy.MUST_SAVE if keep else CheckpointPolicy.PREFER_RECOMPUTE

    return create_selective_checkpoint_contexts(policy)


def with_ddp(arguments: argparse.Namespace) -> nn.Module:
    model = new_model(arguments)
    wrap_blocks(model, arguments)
    model.allocate(DEVICE)
    return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=arguments.bucket_mb, gradient_as_bucket_view=True)


def shard(model: Transformer, mesh: Any, arguments: argparse.Namespace) -> nn.Module:
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=getattr(torch, arguments.reduce))

    wrap_blocks(model, arguments)
    for block in model.blocks:
        fully_shard(block, mesh=mesh, mp_policy=precision, reshard_after_forward=arguments.zero == 3)
    fully_shard(model, mesh=mesh, mp_policy=precision)

    model.allocate(DEVICE)
    return model


def data_parallel_mesh(arguments: argparse.Namespace) -> Any:
    world, local = dist.get_world_size(), int(os.environ["LOCAL_WORLD_SIZE"])
    if arguments.hybrid:
        return init_device_mesh(DEVICE.type, (world // local, local), mesh_dim_names=("replicate", "shard"))
    return init_device_mesh(DEVICE.type, (world,))


def with_fsdp2(arguments: argparse.Namespace) -> nn.Module:
    return shard(new_model(arguments), data_parallel_mesh(arguments), arguments)


def with_fsdp1(arguments: argparse.Namespace) -> nn.Module:
    from torch.distributed.fsdp import FullyShardedDataParallel, MixedPrecision, ShardingStrategy
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    if arguments.hybrid:
        strategy = ShardingStrategy.HYBRID_SHARD if arguments.zero == 3 else ShardingStrategy._HYBRID_SHARD_ZERO2
    else:
        strategy = ShardingStrategy.FULL_SHARD if arguments.zero == 3 else ShardingStrategy.SHARD_GRAD_OP

    model = new_model(arguments)
    wrap_blocks(model, arguments)

    return FullyShardedDataParallel(
        model,
        sharding_strategy=strategy,
        device_mesh=data_parallel_mesh(arguments) if arguments.hybrid else None,
        auto_wrap_policy=ModuleWrapPolicy({type(model.blocks[0])}),
        mixed_precision=MixedPrecision(param_dtype=torch.bfloat16, reduce_dtype=getattr(torch, arguments.reduce)),
        device_id=DEVICE,
        use_orig_params=arguments.compile,  # torch.compile needs it
    )


def with_tensor_parallelism(arguments: argparse.Namespace) -> nn.Module:
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    sizes = (dist.get_world_size() // arguments.tp, arguments.tp)
    mesh = init_device_mesh(DEVICE.type, sizes, mesh_dim_names=("dp", "tp"))
    model = new_model(arguments)

    for block in model.blocks:
        layers = [name for name, child in block.named_children() if isinstance(child, nn.Linear)]
        plan = {name: RowwiseParallel() if name in ("out", "down") else ColwiseParallel() for name in layers}
        parallelize_module(block, mesh["tp"], plan)

    return shard(model, mesh["dp"], arguments)


def loss_of(arguments: argparse.Namespace, logits: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(logits.flatten(0, 1).to(getattr(torch, arguments.logits)), targets.flatten())


def random_tokens(arguments: argparse.Namespace, sequences: int) -> Tensor:
    return torch.randint(SHAPES[arguments.model].vocab, (sequences, arguments.sequence), device=DEVICE)


def data_parallel(arguments: argparse.Namespace) -> tuple[nn.Module, Callable[[], Tensor]]:
    """Return the model, and a function that computes a step's gradients and returns a loss."""
    if arguments.tp:
        model = with_tensor_parallelism(arguments)
    elif arguments.zero < 2:
        model = with_ddp(arguments)
    else:
        model = with_fsdp1(arguments) if arguments.fsdp1 else with_fsdp2(arguments)

    ddp = model if isinstance(model, nn.parallel.DistributedDataParallel) else None

    def compute_gradients() -> Tensor:
        for remaining in reversed(range(arguments.microbatches)):
            tokens = random_tokens(arguments, arguments.batch)

            with ddp.no_sync() if ddp and remaining else contextlib.nullcontext():
                with torch.autocast(DEVICE.type, torch.bfloat16, enabled=ddp is not None):
                    loss = loss_of(arguments, model(tokens), tokens.roll(-1))
                loss.backward()
        return loss

    return model, compute_gradients


def pipeline_parallel(arguments: argparse.Namespace) -> tuple[nn.Module, Callable[[], Tensor]]:
    """As data_parallel, for this rank's stage. Only the last stage has a loss."""
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    shape, stages = SHAPES[arguments.model], arguments.stages
    mesh = init_device_mesh(DEVICE.type, (stages, dist.get_world_size() // stages), mesh_dim_names=("pp", "dp"))
    index = mesh["pp"].get_local_rank()
    part = new_model(arguments, index, stages)
    model = shard(part, mesh["dp"], arguments)

    def example(width: int) -> Tensor:
        size = (arguments.batch, arguments.sequence, width)
        return torch.empty(size, dtype=torch.bfloat16, device="meta", requires_grad=True)

    # With its shapes given, a stage need not ask its neighbours for them.
    inputs = random_tokens(arguments, arguments.batch) if part.is_first else example(shape.dim)
    outputs = example(shape.vocab if part.is_last else shape.dim)
    stage = PipelineStage(model, index, stages, DEVICE, inputs, outputs, group=mesh["pp"].get_group())
    schedule = Schedule1F1B(stage, arguments.microbatches, loss_fn=functools.partial(loss_of, arguments))

    def compute_gradients() -> Tensor:
        tokens = random_tokens(arguments, arguments.microbatches * arguments.batch)
        losses: list[Tensor] = []
        schedule.step(*([tokens] if part.is_first else []), target=tokens.roll(-1), losses=losses)
        return losses[0] if losses else torch.zeros(())

    return model, compute_gradients


def new_optimizer(model: nn.Module, arguments: argparse.Namespace) -> torch.optim.Optimizer:
    options: dict[str, Any] = {"lr": 1e-4, arguments.optimizer: True}

    if arguments.zero == 1:
        from torch.distributed.optim import ZeroRedundancyOptimizer

        return ZeroRedundancyOptimizer(model.parameters(), torch.optim.AdamW, **options)

    # One fused update cannot mix tensors of different meshes.
    by_mesh: dict[Any, list[nn.Parameter]] = {}
    for parameter in model.parameters():
        by_mesh.setdefault(getattr(parameter, "device_mesh", None), []).append(parameter)
    return torch.optim.AdamW([{"params": group} for group in by_mesh.values()], **options)


def clip_gradients(model: Any, arguments: argparse.Namespace) -> None:
    if arguments.fsdp1:
        model.clip_grad_norm_(1.0)
    else:
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)


def train(arguments: argparse.Namespace) -> None:
    model, compute_gradients = pipeline_parallel(arguments) if arguments.stages else data_parallel(arguments)
    optimizer = new_optimizer(model, arguments)

    for step in range(arguments.steps):
        began = time.perf_counter()
        loss = compute_gradients()
        if arguments.clip:
            clip_gradients(model, arguments)
        optimizer.step()
        optimizer.zero_grad()

        value = loss.item()  # this waits for the GPU
        if dist.get_rank() == 0:
            print(f"step {step}: loss {value:.3f}, {1e3 * (time.perf_counter() - began):.2f} ms")


def main() -> None:
    arguments = parse_arguments()
    if DEVICE.type == "cuda":
        torch.cuda.set_device(DEVICE)
    if arguments.attention == "flash":
        torch.backends.cuda.enable_cudnn_sdp(False)

    dist.init_process_group("nccl" if DEVICE.type == "cuda" else "gloo")
    train(arguments)

    # The model holds the group too. If gloo's threads outlive the next call, they can abort Python as it exits.
    gc.collect()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
