"""Says why another Python is refused, which `requires-python` cannot. All settings are in pyproject.toml."""

import platform
import sys

from setuptools import setup

if sys.version_info[:2] != (3, 14):
    sys.exit(
        f"robust-text-bench needs Python 3.14, and this is {platform.python_version()}. It uses features of "
        "3.14, and Ray has no build for 3.15 yet. Run `make demo`, which finds or fetches 3.14 by itself."
    )

setup()
