"""Data sets, and the way from their files to tensors."""
