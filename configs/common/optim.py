import torch
from detectron2.config import LazyCall as L
from detectron2.solver import WarmupParamScheduler
from fvcore.common.param_scheduler import CosineParamScheduler, MultiStepParamScheduler

from surgscene.engine.muon import MuonAdamW
from surgscene.engine.optimizer import parameter_groups

optimizer = L(torch.optim.AdamW)(
    params=L(parameter_groups)(base_lr="${..lr}", backbone_lr_factor=0.1, layer_decay=1.0),
    lr=1e-4,
    weight_decay=0.05,
    fused=True,
)

# Learns a head from scratch in fewer steps. The backbone stays with AdamW.
muon = L(MuonAdamW)(
    params=L(parameter_groups)(base_lr="${..lr}", backbone_lr_factor=0.05, layer_decay=0.9),
    lr=1e-3,
    weight_decay=0.05,
)

# Schedules are in shares of the run, so they follow any train.max_iter.
cosine = L(WarmupParamScheduler)(
    scheduler=L(CosineParamScheduler)(start_value=1.0, end_value=0.01),
    warmup_length=0.03,
    warmup_factor=0.01,
)

# Mask2Former's and MaskDINO's: a tenth of the rate at 89% and again at 96%.
steps = L(MultiStepParamScheduler)(values=[1.0, 0.1, 0.01], milestones=[89, 96], num_updates=100)
