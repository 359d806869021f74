"""Packaging. Dataflow and Vertex AI build their copy of the package from this file."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
PACKAGES = ("churncast", "churncore", "preprocessor", "serving", "trainer")
SERVING = re.findall(r"^\w.*", (HERE / "serving/requirements.txt").read_text(), re.MULTILINE)

EXTRAS = {
    "gcp": [
        "apache-beam[gcp]>=2.79",
        "cloudml-hypertune",
        "google-cloud-aiplatform>=2.13",
        "google-cloud-bigquery>=3.47",
        "google-cloud-bigquery-storage>=2.44",
        "google-cloud-storage>=3.18",
    ],
    "sql": ["adbc-driver-postgresql>=1.13", "adbc-driver-sqlite>=1.13"],
    "mlflow": ["mlflow>=3.19"],
    "bayes": ["numpyro>=0.19"],
}

setup(
    name="churncast",
    version=re.findall(r'__version__ = "(.+)"', (HERE / "churncast/__init__.py").read_text())[0],
    description="When each customer is likely to leave",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.14,<3.15",  # TensorFlow, Beam and ONNX Runtime have no later build
    packages=find_packages(include=[*PACKAGES, *(f"{package}.*" for package in PACKAGES)]),
    package_data={"churncast.report": ["templates/*.html"]}
    | {package: ["py.typed", "requirements.txt"] for package in PACKAGES},
    install_requires=[
        *SERVING,
        "apache-beam>=2.79",
        "Jinja2>=3.1",
        "keras>=3.16",
        "matplotlib>=3.9",
        "optuna>=4",
        "scikit-learn>=1.7",
        "scipy>=1.14",
        "tabulate>=0.10",
        "tensorboard>=2.22",
        "tensorflow>=2.22",
        "tf2onnx>=1.17",
    ],
    extras_require={
        **EXTRAS,
        "all": sorted({requirement for extra in EXTRAS.values() for requirement in extra}),
    },
    entry_points={"console_scripts": ["churncast = churncast.cli.app:main"]},
)
