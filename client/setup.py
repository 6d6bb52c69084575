"""Installs `feedline/` under another name; alone/feedline.py says why. The rest is in pyproject.toml."""

from setuptools import find_packages, setup

setup(packages=["_feedline_client", *(f"_feedline_client.{name}" for name in find_packages("feedline"))])
