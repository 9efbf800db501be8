# The CPU environment. Whatever has a compiled part comes from here, so that pip adds no second copy.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - detectron2=*=cpu*
  - pytorch=*=cpu*
  - torchvision
  - py-opencv=*=headless*
  - av
  - scipy
  - pip
