"""Whether the kernels would compute a model exactly as torch does, and if not, which part stands in the way."""

import inspect
from collections.abc import Iterator

import torch
from torch import nn

from a3c.engines.native.loading import instruction_sets
from a3c.models import Model, Network
from a3c.models.network import Layer, Tower, kernel_order

PANEL = 16  # as in kernels.h
WIDEST_ROW = 2**16  # values in one row of an image

# The methods that decide what a module computes, as they were before anybody could replace them.
_COMPUTING = ("__call__", "_call_impl", "forward", "_conv_forward", "unroll", "inputs", "encode", "decide", "towers")
_COMPUTING_TOWER = ("layers", "affine_maps", "activations", "finish")
_ORIGINALS: dict[type, dict[str, object]] = {
    kind: {name: inspect.getattr_static(kind, name) for name in (*_COMPUTING, *_COMPUTING_TOWER) if hasattr(kind, name)}
    for kind in (Network, Tower, nn.Conv2d, nn.Linear, nn.LSTMCell)
}
_MODULE_HOOKS = ("_forward_pre_hooks", "_forward_hooks", "_backward_pre_hooks", "_backward_hooks")
_KINDS: dict[str, type[nn.Module]] = {"convs": nn.Conv2d, "hidden": nn.Linear, "lstm": nn.LSTMCell, "head": nn.Linear}


def why_not_native(model: Model) -> str | None:
    """Return the reason that the native engine cannot run this model, as a clause, or None if it can."""
    if not isinstance(model, Network):
        return "the kernels run only the built-in networks"
    if not instruction_sets():
        return "the C kernels were not built (install gcc or clang and Python's headers, then this package again)"
    return next(_obstacles(model), None)


def _obstacles(network: Network) -> Iterator[str]:
    """Each check may count on those before it having passed."""
    yield from _altered_calls(network, Network, "the network")
    if any(getattr(nn.modules.module, f"_global{hooks}") for hooks in _MODULE_HOOKS):
        yield "a hook is registered for all of torch's modules"
    if network.critic is not None:
        if not isinstance(network.critic, Tower) or bool(network.critic.convs) != bool(network.convs):
            yield "the network's critic is not a tower with the same kind of input as the policy's"
        yield from _altered_calls(network.critic, Tower, "the network's critic")

    known = {"", "critic"}
    for prefix, tower in zip(("", "critic."), network.towers(), strict=False):
        known |= {f"{prefix}convs", f"{prefix}hidden"}
        if not tower.hidden:
            yield f"the network's {prefix}hidden has no layer"
        for layer in tower.layers():
            known.add(prefix + layer.name)
            yield from _layer_obstacles(layer, f"the network's {prefix}{layer.name}")
    for name, module in network.named_modules():
        if name not in known:
            yield f"the network has an extra layer, {name} ({type(module).__name__})"

    yield from _parameter_obstacles(network)
    if network.convs and network.input_shape[-2] * network.input_shape[-1] > WIDEST_ROW:
        yield f"the network's images have more than {WIDEST_ROW:,} values in a row"
    if network.background is not None and network.background.dtype != torch.uint8:
        yield "the network's background is not made of bytes"


def _altered_calls(module: nn.Module, kind: type[nn.Module], subject: str) -> Iterator[str]:
    for name, original in _ORIGINALS[kind].items():
        if inspect.getattr_static(module, name) is not original:
            yield f"{subject} overrides the method {name}"
    if any(getattr(module, hooks) for hooks in _MODULE_HOOKS):
        yield f"{subject} has a hook"


def _layer_obstacles(layer: Layer, subject: str) -> Iterator[str]:
    module, kind = layer.module, _KINDS[layer.name.partition(".")[0]]
    if type(module) is not kind:
        yield f"{subject} is a {type(module).__name__}, where the kernels know only torch's {kind.__name__}"
    yield from _altered_calls(module, kind, subject)
    if isinstance(module, nn.Conv2d):
        yield from _conv_obstacles(module, subject)
    for weight, bias in layer.affine_maps():
        if bias is None:
            yield f"{subject} has no bias"
        if not isinstance(weight, nn.Parameter) or not isinstance(bias, nn.Parameter):
            yield f"{subject} has weights that are not parameters"
        if not kernel_order(weight).is_contiguous():
            yield f"{subject} was replaced, and its weights do not lie in the order that the kernels read"


def _conv_obstacles(conv: nn.Conv2d, subject: str) -> Iterator[str]:
    plain = {"padding": (0, 0), "dilation": (1, 1), "groups": 1, "padding_mode": "zeros"}
    for option, value in plain.items():
        if getattr(conv, option) != value:
            yield f"{subject} has {option}={getattr(conv, option)!r}"
    channels, _, height, width = conv.weight.shape
    if height != width or len(set(conv.stride)) > 1:
        yield f"{subject} has a kernel or a stride that is not square"
    if conv.stride[0] > height:
        yield f"{subject} has a stride that is longer than its kernel"
    if channels % PANEL:
        yield f"{subject} has {channels} channels, which is not a multiple of {PANEL}"


def _parameter_obstacles(network: Network) -> Iterator[str]:
    in_layers = {parameter for tower in network.towers() for affine in tower.affine_maps() for parameter in affine}
    conv_biases = {conv.get_parameter("bias") for tower in network.towers() for conv in tower.convs}
    owners: dict[int, str] = {}
    for name, parameter in network.named_parameters(remove_duplicate=False):
        subject = f"the network's {name}"
        if parameter not in in_layers:
            yield f"{subject} is a parameter outside its layers"
        if not parameter.requires_grad and parameter not in conv_biases:
            yield f"{subject} is frozen"
        if parameter.dtype != torch.float32 or parameter.device.type != "cpu":
            yield f"{subject} is {parameter.dtype} on {parameter.device}, and not float32 on the CPU"
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            yield f"{subject} has a hook"
        owner = owners.setdefault(parameter.data_ptr(), name)
        if owner != name:
            yield f"{subject} is tied to {owner}"
