"""An ONNX model on onnxruntime."""
