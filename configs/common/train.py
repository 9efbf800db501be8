train = dict(
    output_dir="output",
    # timm://NAME, torchvision://NAME, a model file, a run folder, a checkpoint or a URL.
    init_checkpoint="timm://${model.network.backbone.name}",
    max_iter=20_000,  # TAFE, section 3.2.
    device="auto",
    seed=0,
    amp=dict(enabled=True),  # Where the hardware has a 16-bit type.
    accumulate=1,  # Batches per optimiser step.
    clip_norm=0.01,  # Mask2Former's; 0 for none.
    ema_decay=0.0,  # 0 for none.
    ddp=dict(broadcast_buffers=False, find_unused_parameters=False),
    checkpointer=dict(period=1000, max_to_keep=2, trained_only=False),
    eval_period=1000,
    best_metric=None,  # Such as "bbox/AP". None: mask AP, box AP, mIoU or the tasks' mean mAP.
    log_period=20,
    allow_leaks=False,  # Train even if validation shares videos or frames with training.
)
