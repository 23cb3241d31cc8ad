"""A second device for machines without a GPU. Its tensors are CPU tensors that raise the errors of GPU tensors."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from sncd_nb.trainer import device as device_module

FAKE_DEVICE = torch.device("cpu", 1)  # PyTorch accepts and discards the index; `FakeDevice` tracks it
CROSS_DEVICE_FUNCTIONS = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to", "expand_as", "view_as"}


def _get_storage(tensor):
    """The object that is tagged. Views, `.data` and parameters share their storage, and so share the tag."""
    return tensor.untyped_storage() if tensor.layout == torch.strided else tensor


def _is_on_fake_device(tensor):
    return hasattr(_get_storage(tensor), "is_on_fake_device")


def _get_transfer_target(name, args, tensors):
    for argument in args[1:]:
        if isinstance(argument, str | torch.device):
            return argument
    if name != "cpu" and _is_on_fake_device(tensors[-1]):
        return FAKE_DEVICE
    return "cpu"


def _check_operands(name, args, kwargs, tensors):
    if name in ("numpy", "__array__") and not kwargs.get("force"):
        raise TypeError("A tensor on the fake device cannot be converted to NumPy. Use Tensor.cpu() first.")
    is_indexing = name in ("__getitem__", "__setitem__") and _is_on_fake_device(args[0])  # accepts CPU indices
    if not is_indexing and any(tensor.ndim and not _is_on_fake_device(tensor) for tensor in tensors):
        raise RuntimeError(f"{name}: found tensors on both the fake device and the CPU.")


class FakeDevice(TorchFunctionMode):
    """A context in which the default device is `FAKE_DEVICE`."""

    def __enter__(self):
        self.original_detect_device_type = device_module._detect_device_type
        device_module._detect_device_type = lambda: str(FAKE_DEVICE)
        return super().__enter__()

    def __exit__(self, *exception_info):
        device_module._detect_device_type = self.original_detect_device_type
        return super().__exit__(*exception_info)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = function.__name__
        if name in CROSS_DEVICE_FUNCTIONS:
            return function(*args, **kwargs)
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        has_fake_input = any(map(_is_on_fake_device, tensors))
        if has_fake_input and name == "__get__" and function.__self__.__name__ in ("device", "is_cpu"):
            return FAKE_DEVICE if function.__self__.__name__ == "device" else False
        target = kwargs.get("device")
        if name in ("to", "cpu", "type_as"):
            target = target or _get_transfer_target(name, args, tensors)
        elif has_fake_input:
            _check_operands(name, args, kwargs, tensors)
        has_fake_output = has_fake_input if target is None else torch.device(target) == FAKE_DEVICE
        if has_fake_output and kwargs.get("generator"):
            raise RuntimeError(f"{name}: the fake device cannot draw from a CPU generator.")
        result = function(*args, **kwargs)
        is_transfer_without_copy = target is not None and tensors and result is tensors[0]
        if is_transfer_without_copy and _is_on_fake_device(result) != has_fake_output:
            result = result.clone()
        if has_fake_output:
            for leaf in tree_leaves(result):
                if isinstance(leaf, torch.Tensor):
                    _get_storage(leaf).is_on_fake_device = True
        return result
