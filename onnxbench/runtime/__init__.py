"""Run and measure models. The only code that imports onnxruntime or a generation engine."""

import os

# onnxruntime reads this once, on import, and its telemetry is otherwise on.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
