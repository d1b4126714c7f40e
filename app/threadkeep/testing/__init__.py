"""What tests that use the fixture `threadkeep` import. The names in `__all__` are public, and no others."""

from threadkeep.testing.completions import call
from threadkeep.testing.harness import Harness, ServerRefused

__all__ = ["Harness", "ServerRefused", "call"]
