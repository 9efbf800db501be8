"""The `predict` job: inputs and models in; predictions, overlays and a report out."""
