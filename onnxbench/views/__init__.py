"""What people look at: the verdict, plots, tables, the explorer and exports."""

# A shown verdict leaves its answer in the notebook under this type, where `report` finds it.
# A notice that belongs with the verdict has the type too, but no answer.
VERDICT_MIME = "application/vnd.onnxbench.verdict+json"
