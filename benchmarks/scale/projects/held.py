"""A graph whose model outlasts the benchmark, which keeps its runs and their streams open."""

from benchmarks.yardstick.graphs import ScriptedModel, react

graph = react(ScriptedModel(tokens=20, think_seconds=3000))
