"""Hand a worker's gradient to the shared model."""

from torch import nn


def link_grads(local: nn.Module, shared: nn.Module) -> None:
    """Move `local`'s gradients to `shared`, so that the next `optimizer.step()` applies exactly them.

    `local` is left without gradients, so nothing accumulates or goes stale, whichever `zero_grad` the loop
    calls, or none. Clip `local`'s gradients before this call, or `shared`'s after it. A `.grad` belongs to the
    process that set it: workers never see each other's.
    """
    sources, targets = dict(local.named_parameters()), dict(shared.named_parameters())
    if sources.keys() != targets.keys():
        odd = sorted(sources.keys() ^ targets.keys())
        raise ValueError(f"link_grads needs two copies of one model, but only one of them has {odd}")
    for name, source in sources.items():
        target = targets[name]
        if source is target:
            raise ValueError(f"link_grads needs two copies of one model, but {name} is the same object in both")
        if (source.shape, source.dtype) != (target.shape, target.dtype):
            raise ValueError(
                f"{name} is {source.dtype} {list(source.shape)} in the local model "
                f"and {target.dtype} {list(target.shape)} in the shared one"
            )
    if all(source.grad is None for source in sources.values()):
        raise ValueError("the local model has no gradient: call loss.backward(), then link_grads(local, shared)")

    for name, source in sources.items():
        target = targets[name]
        target.grad = None if source.grad is None else source.grad.to(target.device)
        source.grad = None
