"""As much of PyTorch as the hardware check uses, allocating through the CUDA driver as it does."""

import ctypes
import os
from types import SimpleNamespace

__version__ = "0.0+stand-in"
version = SimpleNamespace(cuda="13.0")
float32 = SimpleNamespace(itemsize=4)

_expandable = os.environ.get("PYTORCH_CUDA_ALLOC_CONF") == "expandable_segments:True"
_driver = ctypes.CDLL("libcuda.so.1")


def _call(function, *arguments):
    status = getattr(_driver, function)(*arguments)
    if status == 2:
        raise RuntimeError("CUDA out of memory. Tried to allocate 64.00 MiB.")
    assert status == 0, f"{function} gave {status}"


_context = ctypes.c_void_p()
_call("cuInit", 0)
_call("cuDevicePrimaryCtxRetain", ctypes.byref(_context), 0)
_call("cuCtxPushCurrent_v2", _context)
_cached = []


class Tensor:
    def __init__(self, count, handle):
        self.count, self.handle = count, handle

    def sum(self):
        return SimpleNamespace(item=lambda: float(self.count))

    def __del__(self):
        _cached.append(self.handle)


def ones(count, *, dtype, device):
    assert device == "cuda"
    handle, size = ctypes.c_uint64(), ctypes.c_size_t(count * dtype.itemsize)
    if _expandable:
        pinned_on_device_0 = (ctypes.c_int * 8)(1, 0, 1, 0)
        _call("cuMemCreate", ctypes.byref(handle), size, pinned_on_device_0, ctypes.c_uint64())
    else:
        _call("cuMemAlloc_v2", ctypes.byref(handle), size)
    return Tensor(count, handle)


def _empty_cache():
    while _cached:
        _call("cuMemRelease" if _expandable else "cuMemFree_v2", _cached.pop())


def _mem_get_info():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    _call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value, total.value


cuda = SimpleNamespace(
    empty_cache=_empty_cache,
    mem_get_info=_mem_get_info,
    memory_snapshot=lambda: [{"is_expandable": _expandable}],
    synchronize=lambda: _call("cuStreamSynchronize", None),
)
