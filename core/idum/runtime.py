"""onnxruntime, with its surprising defaults turned off."""

import os
from typing import Any

from idum.errors import IdumError
from idum.settings import Device

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def load_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, when the library is imported.
    try:
        import onnxruntime
    except ImportError:
        raise IdumError(
            'This needs onnxruntime. Install the "cpu" extra (pip install ".[cpu]"), '
            'or the "gpu" extra for CUDA.'
        ) from None
    return onnxruntime


def open_session(graph: bytes, device: Device = "cpu", threads: int = 0) -> Any:
    """`threads` of 0 is one for each core. `cuda` without a working GPU is an error."""
    onnxruntime = load_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = [CPU]
    if device != "cpu" and CUDA in onnxruntime.get_available_providers():
        onnxruntime.preload_dlls()
        providers.insert(0, (CUDA, {"use_tf32": 0}))
    session = onnxruntime.InferenceSession(graph, options, providers=providers)
    if device == "cuda" and CUDA not in session.get_providers():
        raise IdumError(
            'The device is "cuda", but onnxruntime has no working GPU. '
            'Install the "gpu" extra on a machine with one, or use --device cpu.'
        )
    return session
