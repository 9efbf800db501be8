dataloader:
  evaluator: {_target_: surgscene.evaluation.evaluator.Evaluator, dataset: '${..test.dataset}', task: '${..train.task}'}
  test:
    _target_: surgscene.data.loader.EvaluationLoader
    batch_size: 1
    dataset: {_target_: surgscene.data.datasets.load_dataset, names: generated_scenes_val}
    mapper: {_target_: surgscene.data.mapper.FrameMapper, size: '${model.input_size}'}
    num_workers: ${..train.num_workers}
    task: ${..train.task}
  train:
    _target_: surgscene.data.loader.TrainLoader
    dataset: {_target_: surgscene.data.datasets.load_dataset, names: generated_scenes_train}
    mapper:
      _target_: surgscene.data.mapper.FrameMapper
      augmentation:
        _target_: surgscene.data.augmentation.Augmentation
        colour: 0.2
        flip: 0.5
        rotation: 0.0
        scale: [0.8, 1.25]
      size: ${model.input_size}
    num_workers: -1
    task: instances
    total_batch_size: 2
lr_multiplier:
  _target_: detectron2.solver.WarmupParamScheduler
  scheduler: {_target_: fvcore.common.param_scheduler.CosineParamScheduler, end_value: 0.01, start_value: 1.0}
  warmup_factor: 0.01
  warmup_length: 0.03
model:
  _target_: surgscene.modeling.meta_arch.query.InstanceModel
  classes: [organ, shaft, thread]
  criterion:
    _target_: surgscene.modeling.query.criterion.SetCriterion
    classes: {_target_: surgscene.modeling.query.losses.SoftmaxClassLoss, no_object: 0.1, weight: 2.0}
    masks: {_target_: surgscene.modeling.query.losses.MaskLoss, dice_weight: 5.0, mask_weight: 5.0, points: 1024}
  input_size: [64, 96]
  network:
    _target_: surgscene.modeling.query.network.QueryNetwork
    backbone:
      _target_: surgscene.modeling.backbones.detail.WithDetail
      backbone:
        _target_: surgscene.modeling.backbones.timm_backbone.TimmBackbone
        name: test_vit
        position_size: [64, 96]
        stages: 1
      width: 64
    decoder: {_target_: surgscene.modeling.query.masked_decoder.MaskedDecoder, classes: '${...classes}', heads: 2, hidden: 16, layers: 1, levels: 1, queries: 10, width: '${..width}'}
    encoder:
      _target_: surgscene.modeling.query.encoder.InteractionEncoder
      afe:
        _target_: surgscene.modeling.query.afe.AFE
        blocks: [anatomy, instrument]
        depthwise: true
        width: ${..width}
      heads: 2
      hidden: 16
      layers: 1
      levels: 1
      recompute: false
      width: ${..width}
    mask_stride: 4
    strides: [16]
    width: 16
optimizer:
  _target_: surgscene.engine.muon.MuonAdamW
  fused: true
  lr: 0.002
  params: {_target_: surgscene.engine.optimizer.parameter_groups, backbone_lr_factor: 1.0, base_lr: '${..lr}', layer_decay: 1.0}
  weight_decay: 0.05
train:
  accumulate: 1
  allow_leaks: false
  amp: {enabled: false}
  best_metric: null
  checkpointer: {max_to_keep: 2, period: 1000, trained_only: false}
  clip_norm: 1.0
  ddp: {broadcast_buffers: false, find_unused_parameters: false}
  device: auto
  ema_decay: 0.0
  eval_period: 60
  init_checkpoint: null
  log_period: 1
  max_iter: 64
  output_dir: segmenter
  seed: 0
