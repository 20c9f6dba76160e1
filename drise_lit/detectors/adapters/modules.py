"""Operations on any PyTorch module: evaluation mode, layer lookup, and grouping into stages."""

from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from torch import nn

MIN_STAGE_COUNT = 5  # a submodule with more than a fifth of the layers is split into its children


@contextmanager
def use_eval_mode(network: nn.Module) -> Iterator[None]:
    """Put `network` in evaluation mode, and afterwards restore every attribute of every module.

    That also undoes what a forward pass stores on a module, such as cached anchors. The caller
    must hold `lock_network`. Otherwise the first thread to finish would restore training mode
    during the forward pass of another.

    Args:
        network: The module to run.

    Yields:
        Nothing. The network is in evaluation mode inside the block.
    """
    snapshots = [(module, module.training, dict(vars(module))) for module in network.modules()]
    try:
        for module, was_training, _ in snapshots:
            if was_training:
                module.training = False
        yield
    finally:
        for module, was_training, attributes in snapshots:
            for added_name in vars(module).keys() - attributes:
                del vars(module)[added_name]
            vars(module).update(attributes)
            if module.training != was_training:  # TorchScript does not store its mode in `vars`
                module.training = was_training


def find_layers(network: nn.Module, pattern: str) -> list[nn.Module]:
    """Return the submodules whose names match `pattern`.

    Args:
        network: The module to search. It is never a match itself.
        pattern: A name from `network.named_modules()`, in which `?` matches any one character.

    Returns:
        The matching submodules, in the order of their definition.
    """
    return [layer for name, layer in network.named_modules() if name and fnmatchcase(name, pattern)]


def group_into_stages(network: nn.Module) -> dict[str, list[nn.Module]]:
    """Group the layers that hold weights by the submodule that contains them.

    Args:
        network: The module to divide.

    Returns:
        The layers of each stage by the stage's name, with the last defined stage first.
    """
    max_layer_count = max(1, len(_get_weighted_layers(network)) / MIN_STAGE_COUNT)

    def iterate_stages(name: str, module: nn.Module) -> Iterator[tuple[str, list[nn.Module]]]:
        layers = _get_weighted_layers(module)
        if not layers:
            return
        has_direct_weights = layers[0] is module
        if has_direct_weights or len(layers) <= max_layer_count:
            yield name or "all", layers
            return
        for child_name, child in module.named_children():
            yield from iterate_stages(f"{name}.{child_name}".lstrip("."), child)

    return dict(reversed(list(iterate_stages("", network))))


def _get_weighted_layers(module: nn.Module) -> list[nn.Module]:
    # A frozen batch norm has no parameters: it stores what it has learnt in buffers.
    return [
        layer
        for layer in module.modules()
        if list(layer.parameters(recurse=False)) or hasattr(layer, "running_var")
    ]
