#!/usr/bin/env python
"""Trains or evaluates a recipe: --config-file configs/endoscapes/tafe_r50.py [--eval-only]."""

import sys

from surgscene.cli import run_command, train_net

if __name__ == "__main__":
    sys.exit(run_command(train_net))
