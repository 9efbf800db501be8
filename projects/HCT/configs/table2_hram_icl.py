"""Table II, row 3; Table IV, row 8; Table V, row 2: HCT."""

from ....configs.psi_ava.hct import dataloader, lr_multiplier, model, optimizer, train
