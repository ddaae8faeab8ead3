"""From tidy frames to verdicts: summaries, comparisons, roll-ups, the gate and history."""
