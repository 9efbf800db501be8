"""Repackages the installed Detectron2 for any PyTorch: portable_detectron2.py FOLDER.

CI cannot reach Detectron2's repository, and conda-forge's compiled operators load only in the
PyTorch that they were built for. surgscene uses none of them, so this copy has an empty module
in their place, and a test that did need one would fail.
"""

import shutil
import sys
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    shutil.copytree(
        Path(find_spec("detectron2").origin).parent,
        folder / "detectron2",
        ignore=shutil.ignore_patterns("_C.*", "__pycache__"),
        dirs_exist_ok=True,
    )
    (folder / "detectron2/_C.py").touch()
    # The release of 2021 pins a formatter whose own dependencies no longer install.
    needs = [line.removesuffix("==21.4b2") for line in requires("detectron2") if ";" not in line]
    (folder / "setup.py").write_text(
        "from setuptools import find_namespace_packages, setup\n"
        f"setup(name='detectron2', version={version('detectron2')!r}, install_requires={needs!r},"
        " packages=find_namespace_packages(include=['detectron2*']))\n"
    )
