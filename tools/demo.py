#!/usr/bin/env python
"""Draws a model's results on images, a video or a webcam with Detectron2's Visualizer."""

import sys

from surgscene.cli import demo, run_command

if __name__ == "__main__":
    sys.exit(run_command(demo))
