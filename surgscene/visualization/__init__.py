"""Overlays, plots and reports. Users' label and file names stay text in all of them."""
