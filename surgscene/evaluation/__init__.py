"""Metrics. All work on the lines of a predictions file, and all are in percent."""
