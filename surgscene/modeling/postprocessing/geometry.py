"""From the network's padded input back to the frame."""

from dataclasses import dataclass

import cv2
import torch
from torch import Tensor
from torchvision.ops import box_convert, clip_boxes_to_image

from ...ops.masks import resize_maps


@dataclass
class Geometry:
    """Three sizes of one frame, each (height, width)."""

    padded: tuple[int, int]  # What the network saw,
    image: tuple[int, int]  # the top-left part of that which holds the picture,
    frame: tuple[int, int]  # and the original.

    def to_frame(self, maps: Tensor) -> Tensor:
        """float32 [N, h, w] maps that cover the padded input, at the frame's size."""
        if self.padded != self.image:
            maps = resize_maps(maps[None], self.padded)[0, :, : self.image[0], : self.image[1]]
        if not maps.is_cpu or maps.requires_grad:
            return resize_maps(maps[None], self.frame)[0]
        resized = maps.new_empty(len(maps), *self.frame)
        for source, target in zip(maps.numpy(), resized.numpy(), strict=True):
            cv2.resize(source, self.frame[::-1], target)  # The same sums, several times faster.
        return resized

    def masks_to_frame(self, logits: Tensor) -> Tensor:
        masks = logits.new_empty(len(logits), *self.frame, dtype=torch.bool)
        # A few at a time bounds the float temporaries; on the CPU, one at a time stays in cache.
        step = 1 if logits.is_cpu else max(1, 2**26 // (self.frame[0] * self.frame[1]))
        for start in range(0, len(masks), step):
            part = slice(start, start + step)
            torch.gt(self.to_frame(logits[part]), 0, out=masks[part])
        return masks

    def boxes_to_frame(self, boxes: Tensor) -> Tensor:
        """From centres and sizes as fractions of the padded input, to corners in pixels."""
        y, x = (p / i * f for p, i, f in zip(self.padded, self.image, self.frame, strict=True))
        corners = box_convert(boxes, "cxcywh", "xyxy") * boxes.new_tensor([x, y, x, y])
        return clip_boxes_to_image(corners.nan_to_num(), self.frame)
