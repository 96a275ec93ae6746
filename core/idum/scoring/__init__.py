"""Run a bundle's ONNX graph on encoded users."""
