"""Networks and losses in plain PyTorch; `meta_arch` wraps them for Detectron2."""
