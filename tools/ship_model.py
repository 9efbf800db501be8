#!/usr/bin/env python
"""Makes a run's model the package's own: ship_model.py RUN. Half precision halves the file."""

import sys

from surgscene.modeling.model_file import SHIPPED, find_model, model_header, save_model
from surgscene.tensor_file import read_tensors

if __name__ == "__main__":
    (run,) = sys.argv[1:]
    weights = {name: tensor.half() for name, tensor in read_tensors(find_model(run)).items()}
    save_model(SHIPPED, model_header(run)["model"], weights, licence="CC BY-NC-SA 4.0")
