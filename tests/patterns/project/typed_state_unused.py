"""Nothing imports this, and an imported thread must not be able to."""

from pathlib import Path

Path("sprung").touch()
