CLASSES:
  action: [rest, wind, unwind]
  instrument: [grasper, hook, clipper]
  phase: [opening, dissection, closing]
  step: [upper_step, lower_step]
dataloader:
  evaluator: {_target_: surgscene.evaluation.evaluator.Evaluator, dataset: '${..test.dataset}', task: '${..train.task}'}
  test:
    _target_: surgscene.data.loader.EvaluationLoader
    batch_size: 8
    dataset: {_target_: surgscene.data.datasets.load_dataset, names: generated_operations_val}
    mapper: {_target_: surgscene.data.clips.ClipMapper, length: '${model.network.trunk.frames}', lookahead: '${model.lookahead}', proposals: '${train.proposals}', size: '${model.input_size}'}
    num_workers: ${..train.num_workers}
    task: ${..train.task}
  train:
    _target_: surgscene.data.loader.TrainLoader
    dataset: {_target_: surgscene.data.datasets.load_dataset, names: generated_operations_val}
    mapper:
      _target_: surgscene.data.clips.ClipMapper
      augmentation:
        _target_: surgscene.data.augmentation.Augmentation
        colour: 0.0
        flip: 0.0
        scale: [1.0, 1.0]
      length: ${model.network.trunk.frames}
      lookahead: ${model.lookahead}
      proposals: ${train.proposals}
      size: ${model.input_size}
    num_workers: -1
    task: workflow
    total_batch_size: 8
lr_multiplier:
  _target_: detectron2.solver.WarmupParamScheduler
  scheduler: {_target_: fvcore.common.param_scheduler.CosineParamScheduler, end_value: 0.01, start_value: 1.0}
  warmup_factor: 0.01
  warmup_length: 0.05
model:
  _target_: surgscene.modeling.meta_arch.video.VideoModel
  box_threshold: 0.1
  classes:
    action: [rest, wind, unwind]
    instrument: [grasper, hook, clipper]
    phase: [opening, dissection, closing]
    step: [upper_step, lower_step]
  criterion:
    _target_: surgscene.modeling.hct.criterion.TaskCriterion
    classes: ${..classes}
    contrast_weight: 0.05
    pairs:
    - [phase, step]
    - [instrument, action]
    task_weights: {action: 0.2, instrument: 0.3, phase: 0.3, step: 0.2}
    temperature: 0.07
    width: 16
  input_size: [32, 32]
  lookahead: 0
  network:
    _target_: surgscene.modeling.hct.network.HCT
    classes: ${..classes}
    dropout: 0.0
    exchange: [phase, step, instrument, action]
    feature_width: 16
    trunk:
      _target_: surgscene.modeling.hct.mvit.MViT
      depths: [1, 2]
      drop_path: 0.0
      frames: 4
      frozen: false
      key_stride: 2
      recompute: false
      size: ${...input_size}
      temporal_adapters: false
      width: 8
    use_spatial_adapter: false
optimizer:
  _target_: torch.optim.AdamW
  fused: true
  lr: 0.003
  params: {_target_: surgscene.engine.optimizer.parameter_groups, backbone_lr_factor: 0.5, base_lr: '${..lr}', layer_decay: 1.0}
  weight_decay: 0.05
train:
  accumulate: 1
  allow_leaks: true
  amp: {enabled: false}
  balance_classes: false
  best_metric: null
  checkpointer: {max_to_keep: 2, period: 1000, trained_only: false}
  clip_norm: 1.0
  ddp: {broadcast_buffers: false, find_unused_parameters: false}
  device: auto
  ema_decay: 0.0
  eval_period: 10
  init_checkpoint: null
  log_period: 1
  max_iter: 14
  output_dir: hct
  proposals: proposals
  seed: 0
  tasks: null
