train = dict(
    output_dir="output",
    # The backbone's own pretrained weights. Or timm://NAME, a model file, a run folder or a URL.
    init_checkpoint="timm://",
    max_iter=20_000,  # TAFE, section 3.2.
    device="auto",
    seed=0,
    amp=dict(enabled=True),  # Where the hardware has a 16-bit type.
    accumulate=1,  # Batches per optimiser step.
    clip_norm=0.01,  # Mask2Former's; 0 for none.
    ema_decay=0.0,  # 0 for none.
    ddp=dict(broadcast_buffers=False, find_unused_parameters=False, fp16_compression=False),
    checkpointer=dict(period=1000, max_to_keep=2, trained_only=False),
    eval_period=1000,
    best_metric=None,  # Such as "bbox/AP". None: mask AP, box AP, mIoU or the tasks' mean mAP.
    log_period=20,
    allow_leaks=False,  # Train even if validation shares videos or frames with training.
    hooks=[],  # Such as [L(MyHook)()]. They run after validation, and before logging and saving.
    trainer=None,  # Such as L(MyTrainer)(), for a subclass of surgscene.engine.trainer.Trainer.
    source=None,  # The user's own config file, which is filled in as it is loaded.
)
