import re
from pathlib import Path

from setuptools import find_namespace_packages, setup

ROOT = Path(__file__).parent
VERSION = re.search(r'__version__ = "(.+)"', (ROOT / "surgscene/__init__.py").read_text())[1]
RECIPES = find_namespace_packages("configs", exclude=["*__pycache__"])

setup(
    name="surgscene",
    version=VERSION,
    description="Surgical scene segmentation (TAFE) and workflow recognition (HCT) on Detectron2",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.11",
    packages=[
        *find_namespace_packages(include=["surgscene", "surgscene.*"], exclude=["*__pycache__"]),
        "surgscene.configs",
        *(f"surgscene.configs.{name}" for name in RECIPES),
    ],
    package_dir={"surgscene": "surgscene", "surgscene.configs": "configs"},
    package_data={"": ["*.html", "*.safetensors", "*.md"]},
    # Detectron2 is not on PyPI, where its name may be a stranger's: see docs/install.md.
    install_requires=[
        "av>=14.1",
        "filelock>=4.2",
        "fvcore",
        "iopath",
        "jinja2",
        "matplotlib",
        "numpy>=2",
        "omegaconf>=2.3",
        "opencv-python",
        "pillow>=10",
        "pycocotools>=2.0.11",
        "pyyaml",
        "safetensors",
        "scikit-learn",
        "scipy",
        "tabulate",
        "tensorboard",
        "timm>=1.0.20",
        "torch>=2.10",
        "torchvision",
        "tqdm",
    ],
    extras_require={
        "export": ["onnx", "onnxruntime", "onnxscript"],
        "test": [
            "hypothesis",
            "import-linter>=2.18",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "transformers",
            "triton; sys_platform == 'linux'",
        ],
        "bench": ["openvino", "transformers"],
    },
    entry_points={"console_scripts": ["surgscene = surgscene.cli:main"]},
)
