"""The training loop shared by all networks."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from plantweb.model.tracks import ProgressCallback
from plantweb.networks.torch_runtime import select_device

type TrainingBatch = dict[str, Tensor]


def train_network(
    network: nn.Module,
    batch_iterator: Iterator[TrainingBatch],
    loss_function: Callable[[Tensor, TrainingBatch], Tensor],
    step_count: int,
    max_learning_rate: float,
    progress: ProgressCallback | None,
) -> None:
    """Minimize `loss_function` over `step_count` batches, with AdamW and a one-cycle learning rate schedule."""
    device = select_device()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_learning_rate, total_steps=step_count, pct_start=0.05)
    for step, batch in zip(range(step_count), batch_iterator, strict=False):
        optimizer.zero_grad()
        batch = {name: values.to(device) for name, values in batch.items()}
        loss_function(network(batch["images"]), batch).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 3.0)
        optimizer.step()
        schedule.step()
        if progress:
            progress(step + 1, step_count)
