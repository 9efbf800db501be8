"""Starting a model from stored weights, ours or others'."""
