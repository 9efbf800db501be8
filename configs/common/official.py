"""Published COCO instance checkpoints. Mask2Former's is for non-commercial use (CC BY-NC 4.0)."""

COCO_START = dict(
    mask2former="https://dl.fbaipublicfiles.com/maskformer/mask2former/coco/instance/"
    "maskformer2_R50_bs16_50ep/model_final_3c8ec9.pkl",
    maskdino="https://github.com/IDEA-Research/detrex-storage/releases/download/maskdino-v0.1.0/"
    "maskdino_r50_50ep_300q_hid1024_3sd1_instance_maskenhanced_mask46.1ap_box51.5ap.pth",
)
