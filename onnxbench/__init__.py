"""Did this change make anything slower, less accurate, broken or absent, and where?"""

from onnxbench.errors import OnnxBenchError

__all__ = ["OnnxBenchError"]
