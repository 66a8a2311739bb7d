"""A simulated second device, which computes on the CPU and refuses what CUDA refuses.

It finds tensors that are left on the wrong device. It says nothing of CUDA's own kernels, memory
or random numbers. torch cannot unregister a device, so :func:`install` needs a process of its own.
"""

import re
from collections import Counter
from contextlib import contextmanager
from functools import cache, partial

import torch
from torch.utils import backend_registration

DEVICE = "second:0"
# What has run on the device: "operations", and "reads" for which a GPU would be waited for.
counts = Counter()

aten = torch.ops.aten
_CPU = torch.device("cpu")
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_TAKING_CPU_SCALARS = _INDEXING | {aten.fill_, aten.masked_fill_}
_PRODUCTS = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.mv, aten.addmv, aten.dot}
_READS = {aten._local_scalar_dense, aten.nonzero, aten.equal, aten.masked_select}
_UNREPEATABLE = re.compile(
    r"nll_loss2d|adaptive_\w+_pool\w+_backward|cumsum|histc|median\.dim|scatter_?\.\w*reduce"
)
# torch builds every other tensor on a device from these.
_FACTORIES = (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.randperm.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
    *(aten.eye.default, aten.eye.m, aten.linspace.default),
)
# Kernels stay registered for as long as their library is alive.
_libraries = []
_refusals = []


class DeviceTensor(torch.Tensor):
    """A tensor that says it is on the second device, around the CPU tensor with its values."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, on_cpu):
        with torch.inference_mode(on_cpu.is_inference()):
            tensor = cls._make_wrapper_subclass(
                cls,
                on_cpu.shape,
                on_cpu.stride(),
                on_cpu.storage_offset(),
                dtype=on_cpu.dtype,
                device=DEVICE,
            )
        tensor.on_cpu = on_cpu
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        if reason := _reason_to_refuse(operation, args, kwargs or {}):
            _refusals.append(f"{operation}: {reason}.")
        # An error in a backward pass would abort the process, so it waits for the next operation.
        if _refusals and torch._C._current_graph_task_id() < 0:
            first = _refusals[0]
            _refusals.clear()
            raise RuntimeError(first)
        return _run(operation, *args, **kwargs or {})

    def __repr__(self):
        return f"DeviceTensor({self.on_cpu})"

    def __deepcopy__(self, memo):
        copied = self.detach().clone().requires_grad_(self.requires_grad)
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(copied, self.requires_grad) if is_parameter else copied

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy.")
        return self.detach().cpu().numpy()


def _reason_to_refuse(operation, args, kwargs):
    family = operation.overloadpacket
    checked = [*args, *kwargs.values()]
    if family in _INDEXING and isinstance(args[0], DeviceTensor):
        # Only a tensor that is on the device itself takes indices from either side.
        del checked[1]
    for tensor in _tensors(checked) if family is not aten.copy_ else ():
        if not isinstance(tensor, DeviceTensor):
            takes_scalars = torch.Tag.pointwise in operation.tags or family in _TAKING_CPU_SCALARS
            is_written = operation._schema.is_mutable and tensor is args[0]
            if tensor.ndim or is_written or not takes_scalars:
                return "expected all tensors to be on the same device"
    if kwargs.get("generator") is not None:
        return "expected a generator of the device, not the CPU's"
    if family in _PRODUCTS and not args[0].is_floating_point():
        return f"not implemented for {args[0].dtype}"
    return "no deterministic kernel" if _is_unrepeatable(operation) else None


@cache
def _is_unrepeatable(operation):
    return bool(_UNREPEATABLE.search(str(operation)))


def _run(operation, *args, **kwargs):
    """Compute with the CPU's kernel, and put the results on the device that they belong to."""
    leaves_device = kwargs.get("device") == _CPU
    is_copied_back = operation is aten.copy_.default and args[0].is_cpu
    counts["operations"] += 1
    counts["reads"] += leaves_device or is_copied_back or operation.overloadpacket in _READS
    if kwargs.get("device") is not None:
        kwargs["device"] = _CPU
    cpu_kwargs = {name: _map(_on_cpu, value) for name, value in kwargs.items()}
    result = operation(*_map(_on_cpu, args), **cpu_kwargs)
    if leaves_device:
        return result
    given = _tensors([*args, *kwargs.values()]) if operation._schema.is_mutable else ()
    changed = {id(_on_cpu(each)): each for each in given}

    def on_device(tensor):
        if id(tensor) not in changed:
            return DeviceTensor(tensor)
        original = changed[id(tensor)]
        if (original.shape, original.stride()) != (tensor.shape, tensor.stride()):
            original.data = DeviceTensor(tensor)
        return original

    return _map(on_device, result)


# torch's pytrees do what these two do, and would take most of an operation's time.
def _tensors(values):
    for value in values:
        if isinstance(value, list | tuple):
            yield from _tensors(value)
        elif isinstance(value, torch.Tensor):
            yield value


def _map(function, value):
    if isinstance(value, list | tuple):
        return type(value)([_map(function, each) for each in value])
    return function(value) if isinstance(value, torch.Tensor) else value


def _on_cpu(tensor):
    return getattr(tensor, "on_cpu", tensor)


def _copy_from(source, target, non_blocking=False):
    """Fill ``torch.tensor(..., device=...)``, which goes around ``__torch_dispatch__``."""
    _on_cpu(target).copy_(_on_cpu(source))
    return target


def install():
    """Register the device with torch, for the rest of this process."""
    backend_registration._setup_privateuseone_for_python_backend(DEVICE.partition(":")[0])
    library = torch.library.Library("aten", "IMPL")
    for factory in _FACTORIES:
        library.impl(factory, partial(_run, factory), "PrivateUse1")
    library.impl("_copy_from", _copy_from, "PrivateUse1")
    _libraries.append(library)
    # A parameter then stays the same object when its module moves, as it does on CUDA.
    torch.__future__.set_swap_module_params_on_conversion(True)
    torch.autograd.set_multithreading_enabled(False)


@contextmanager
def without_reads():
    """Fail if a value is read back from the device."""
    before = counts["reads"]
    yield
    if counts["reads"] > before:
        raise RuntimeError("A value was read back from the device, which stalls a GPU.")
