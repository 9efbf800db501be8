"""Detectron2 meta-architectures: `list[dict]` in; losses, `Instances` or `sem_seg` out."""
