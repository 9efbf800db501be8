from detectron2.config import LazyCall as L

from surgscene.modeling.hct.criterion import TASK_WEIGHTS, TaskCriterion
from surgscene.modeling.hct.mvit import MViT
from surgscene.modeling.hct.network import HCT
from surgscene.modeling.meta_arch.video import VideoModel

model = L(VideoModel)(
    classes="???",  # Training replaces them with the data's.
    input_size=[224, 224],
    lookahead=0,  # TAPIR centres its clips, which is 7.
    box_threshold=0.75,
    network=L(HCT)(
        classes="${..classes}",
        trunk=L(MViT)(frames=16, size="${...input_size}", frozen=False, temporal_adapters=False),
        exchange=["phase", "step", "instrument", "action"],
        use_spatial_adapter=False,
        feature_width=256,
    ),
    criterion=L(TaskCriterion)(
        classes="${..classes}",
        width=768,
        pairs=[["phase", "step"], ["instrument", "action"]],
        task_weights=dict(TASK_WEIGHTS),
        temperature=0.07,
    ),
)
