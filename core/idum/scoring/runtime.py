"""onnxruntime, with its surprising defaults turned off."""

import os
from typing import Any

from idum.errors import IdumError
from idum.settings import Device

CUDA = "CUDAExecutionProvider"
CPU = "CPUExecutionProvider"


def load_runtime() -> Any:
    """The `onnxruntime` module, or an error that names the extra to install."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, when the library is imported.
    try:
        import onnxruntime
    except ImportError:
        raise IdumError(
            'This needs onnxruntime. Install the "cpu" extra (pip install ".[cpu]"), '
            'or the "gpu" extra for CUDA.'
        ) from None
    return onnxruntime


def cpu_session(graph: bytes) -> Any:
    return _session(graph, [CPU])


def gpu_session(graph: bytes, device: Device) -> Any | None:
    """None where no GPU is wanted or found. `cuda` without a working one is an error."""
    onnxruntime = load_runtime()
    if device != "cpu" and CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()
        session = _session(graph, [(CUDA, {"use_tf32": 0}), CPU])
        if CUDA in session.get_providers():  # It falls back to the CPU without raising.
            return session
    if device == "cuda":
        raise IdumError(
            'The device is "cuda", but onnxruntime has no working GPU. '
            'Install the "gpu" extra on a machine with one, or use --device cpu.'
        )
    return None


def _session(graph: bytes, providers: list[Any]) -> Any:
    """With no threads of its own: the graph's steps are too small to share out."""
    onnxruntime = load_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(graph, options, providers=providers)
