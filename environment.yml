# micromamba create -f environment.yml    (or: conda env create), from the top of the checkout.
# The solver takes a CUDA build of PyTorch where it finds an NVIDIA driver, and a CPU build elsewhere.
name: energy-tta
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pytorch>=2.11
  - torchvision
  - cloudpickle
  - filelock
  - jinja2
  - loky
  - numpy>=2
  - pandas>=3
  - pillow
  - platformdirs
  - pydantic>=2.10
  - pyyaml
  - safetensors
  - scikit-image
  - scikit-learn
  - scipy
  - submitit
  - timm>=1.0.15
  - tqdm
  - typer>=0.16
  # The book
  - jupyter-book=1.0.4.post1
  - sphinx-book-theme=1.2.0
  - pydata-sphinx-theme=0.16.1
  - myst-nb=1.4.0
  - jupytext=1.19.1
  - papermill=2.7.0
  - ipykernel
  - matplotlib-base
  - seaborn-base
  # The tests
  - hypothesis
  - mypy
  - psutil
  - pytest
  - pytest-xdist
  - ruff
  - pip
  - pip:  # adds what conda-forge lacks: sphinx-mathjax-offline and imagecorruptions
      - --editable .[book]
