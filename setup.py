"""Maps the top-level kernels/ folder into the package; the rest is in pyproject.toml."""

from setuptools import find_packages, setup

KERNELS = ["kelparray.kernels", "kelparray.kernels.cpu", "kelparray.kernels.gpu"]

setup(
    packages=find_packages(include=["kelparray", "kelparray.*"]) + KERNELS,
    package_dir={"kelparray": "kelparray", "kelparray.kernels": "kernels"},
    package_data={"kelparray": ["py.typed"], **{name: ["*.cl"] for name in KERNELS}},
)
