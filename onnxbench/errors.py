"""The one exception that onnxbench raises on purpose."""


class OnnxBenchError(Exception):
    """Something could not be done. The message names the input, the cause and the remedy."""
