"""Make smollm2.parquet: real measurements of HuggingFaceTB/SmolLM2-135M-Instruct.

Run it in the folder where the recipe in docs/generation.md made the models.
"""

import json
from pathlib import Path

import onnxbench as ob

MODELS = {
    "torch": "smollm2",
    "genai": "smollm2-fp32",
    "llama_cpp": "smollm2-f32.gguf",
    "genai_int4": "smollm2-int4",
}
SENTENCE = (
    " The river runs past the old mill and down to the sea, where boats wait for morning tide."
)
PROMPTS = {"5 tokens": "The capital of France is", "200 tokens": SENTENCE * 10}

if __name__ == "__main__":
    df = ob.measure_generation(MODELS, PROMPTS, run="smollm2", name="SmolLM2-135M-Instruct")
    # The file is published, so it does not name the machine.
    df["env"] = df.env.map(lambda env: json.dumps({**json.loads(env), "host": "example"}))
    ob.save(df, Path(__file__).with_name("smollm2.parquet"))
