"""Runs a command of Threadkeep's as a fork of a process that has done the imports."""

from functools import partial

from threadkeep.testing import forking

Forked = partial(forking.Forked, "threadkeep.cli.entry:main")
"""Takes the arguments, the folder, the environment and the log's path."""
