"""A CUDA device that is really the CPU. Tensors keep their values, say that they are on "cuda:0", and obey its rules.

Meta and fake tensors have no values, so they cannot pass a solver's stopping rule or a `nonzero`. Here the mark
sits on a tensor's storage, which its views and parameters share. It cannot see CUDA's kernels, rounding or memory.
"""

import contextlib
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from hypcbm_nb.sparse.lasso import PivotedLassos

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
# These read only the shape or type of their other tensors, or copy between devices.
FOLLOW_THE_FIRST = {"copy_", "view_as", "expand_as", "reshape_as", "new_tensor", "_has_compatible_shallow_copy_type"}
CONVERSIONS = {"to", "cpu", "cuda", "type_as"}


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "pretend", False)


def mark(tensor):
    tensor.untyped_storage().pretend = True


def tensors_in(values):
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


def mismatch(name):
    return RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")


def check_indexing(name, tensor, index, *value):
    indices = [each for each in tensors_in([index]) if each.ndim]
    if not on_gpu(tensor) and any(map(on_gpu, indices)):
        raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
    advanced = indices or isinstance(index, list)
    if advanced and any(each.ndim and on_gpu(each) != on_gpu(tensor) for each in tensors_in(value)):
        raise mismatch(name)


def is_device(value):
    return isinstance(value, str | torch.device)


class PretendGPU(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), function.__name__
        if name == "__get__":
            return self.attribute(function, args[0])
        given = list(tensors_in([args, *kwargs.values()]))
        gpu, asked = any(map(on_gpu, given)), kwargs.get("device")
        if name in CONVERSIONS:
            others = [GPU if on_gpu(each) else CPU for each in given[1:]]
            asked = next(
                filter(is_device, [name if name in ("cpu", "cuda") else None, asked, *args[1:], *others]), None
            )
            function = Tensor.to if name == "cuda" else function
            args = [CPU if is_device(each) and "cuda" in str(each) else each for each in args]
        elif name in ("numpy", "__array__") and gpu:
            raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first")
        elif name in ("__getitem__", "__setitem__", "index_put", "index_put_"):
            check_indexing(name, *args[:3])
            gpu = on_gpu(args[0])
        elif name in FOLLOW_THE_FIRST:
            gpu = on_gpu(args[0])
        elif name in ("tensor", "as_tensor"):
            gpu = isinstance(args[0], Tensor) and on_gpu(args[0])
        elif name in ("device", "_parse_to", "__set__"):
            return function(*args, **kwargs)
        elif gpu:
            # Only a number may come from the CPU, and not as the target of an operation in place.
            in_place = (name.endswith("_") and not name.endswith("__")) or "out" in kwargs
            target = kwargs.get("out", given[0]) if in_place else None
            if any(not on_gpu(each) and (each.ndim or each is target or name in ("stack", "cat")) for each in given):
                raise mismatch(name)
        if asked is not None:
            gpu = torch.device(asked).type == "cuda"
            kwargs |= {"device": CPU} if gpu and "device" in kwargs else {}
        if gpu and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        result = function(*args, **kwargs)
        # A move that the CPU answers with the same storage needs one of its own.
        if (given or name == "as_tensor") and asked is not None and on_gpu(result) != gpu:
            result = result.clone()
        if gpu:
            for tensor in tensors_in([result]):
                mark(tensor)
        return result

    def attribute(self, getter, tensor):
        name, value = getter.__self__.__name__, getter(tensor)
        if not on_gpu(tensor):
            return value
        if isinstance(value, Tensor):
            mark(value)
        return {"device": GPU, "is_cuda": True, "is_cpu": False}.get(name, value)


class LassosOnTheHost(PivotedLassos):
    """Stands in for a GPU's lassos, whose thousands of small operations a call take seconds to watch."""

    def __init__(self, hessian, sizes, weight, *penalty):
        super().__init__(hessian.cpu(), sizes.cpu(), weight.cpu(), *penalty)

    def __call__(self, start, slope):
        return super().__call__(start.cpu(), slope.cpu()).to(start.device)


@contextlib.contextmanager
def pretend_gpu():
    stand_ins = {
        "is_available": lambda: True,
        "synchronize": lambda device=None: None,
        "mem_get_info": lambda device=None: (1 << 36, 1 << 36),
        "get_device_name": lambda device=None: "a pretend GPU",
        "is_current_stream_capturing": lambda: False,
    }
    with (
        patch.multiple(torch.cuda, **stand_ins),
        patch.object(torch, "compile", lambda function, **options: function),
        patch.object(torch.accelerator, "current_accelerator", lambda **options: None),
        PretendGPU(),
    ):
        yield GPU
