#!/usr/bin/env python
"""Makes a run's model the package's own: ship_model.py RUN.

Layers are stored in bfloat16, which halves the file and is what inference rounds them to anyway.
"""

import sys

import torch

from surgscene.modeling.model_file import SHIPPED, load_model, model_header, save_model

if __name__ == "__main__":
    (run,) = sys.argv[1:]
    model = load_model(run)
    for module in model.modules():
        if type(module) in (torch.nn.Linear, torch.nn.Conv2d):
            module.bfloat16()
    save_model(SHIPPED, model_header(run)["model"], model.state_dict(), licence="CC BY-NC-SA 4.0")
