"""The query model: TAFE, Mask2Former, MaskDINO and the instrument detector."""
