"""A comparison as Markdown."""

from benchmarks.compare.figures import COSTS, FLOOR, OURS, Figure, Results
from benchmarks.report import described, markdown, number

_MISSING = "not measured"


def render(results: Results) -> str:
    servers = list(results.rounds)
    others = [server for server in servers if server != FLOOR]
    figures = results.measured()
    rounds = ", ".join(f"{server} {len(taken)}" for server, taken in results.rounds.items())
    medians = [[one.label, *(_spread(results, server, one.key) for server in servers)] for one in figures]
    ratios = [
        [one.label, *(_ratio(results, server, one) for server in others), *_marks(results, one)]
        for one in figures
    ]
    parts = [
        f"Measured with: {described(results.conditions)}. Rounds: {rounds}.",
        markdown(["median (range)", *servers], medians),
        markdown(["÷ floor", *others, "must reach", "aim", "result"], ratios),
    ]
    costs = [
        [label, *(_spread(results, server, key) for server in servers)]
        for key, label in COSTS.items()
        if results.samples(FLOOR, key)
    ]
    if costs:
        parts.append(markdown(["per tool turn, on a new thread", *servers], costs))
    return "\n\n".join([*parts, *results.failures])


def _spread(results: Results, server: str, key: str) -> str:
    samples, median = results.samples(server, key), results.median(server, key)
    if median is None:
        return _MISSING
    if len(samples) == 1:
        return number(median)
    return f"{number(median)} ({number(min(samples))} to {number(max(samples))})"


def _ratio(results: Results, server: str, figure: Figure) -> str:
    ratio = results.ratio(server, figure.key)
    return _MISSING if ratio is None else number(ratio)


def _marks(results: Results, figure: Figure) -> list[str]:
    ratio = results.ratio(OURS, figure.key)
    if ratio is None:
        verdict = _MISSING
    elif figure.reaches(ratio, figure.aim):
        verdict = "aim reached"
    else:
        verdict = "reached" if figure.reaches(ratio, figure.must) else "**missed**"
    return [f"{'≥' if figure.higher_is_better else '≤'} {figure.must}", str(figure.aim), verdict]
