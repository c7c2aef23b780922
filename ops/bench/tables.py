"""Figures as Markdown, which reads well in a terminal and goes into docs/performance.md as it is."""

from ops.bench.figures import Figure, Part, Result
from ops.bench.results import yardstick

HEADINGS = "figure", "result", "target", "verdict", "details"
QUIET_CORES = 0.3


def number(value: float, unit: str = "") -> str:
    digits = f"{value:.2f}" if unit == "%" else f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"
    return f"{digits}{unit}" if unit in ("", "x") or unit.startswith("%") else f"{digits} {unit}"


def table(part: Part) -> str:
    rows = [HEADINGS, *map(_cells, part.figures)]
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [list(map(str.ljust, row, widths)) for row in zip(*columns, strict=True)]
    lines[1:1] = [["-" * width for width in widths]] if lines else []
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join(filter(None, [text, part.error and f"Failed: {part.error}"]))


def summary(result: Result) -> str:
    verdicts = [figure.verdict for part in result.values() for figure in part.figures if figure.target]
    counts = [f"{verdicts.count(each)} {each}" for each in ("met", "missed", "not measured") if each in verdicts]
    scale, hardware, software = next(iter(result.values())).setting
    commits = ", ".join(sorted({part.commit for part in result.values()}))
    k = yardstick(result)
    failed = [name for name, part in result.items() if part.error]
    crowded = [name for name, part in result.items() if part.busy_cores > QUIET_CORES and name != "packing"]
    lines = [
        counts and f"Targets: {', '.join(counts)}.",
        k and f"K is {number(k)} pods a second.",
        f"Machine: {hardware}.",
        f"Software: Berth {commits}, {software}.",
        scale != 1 and f"Sizes were scaled by {scale:g}, but names and targets are those of scale 1.",
        crowded and f"Other work was running at the start of: {', '.join(crowded)}.",
        failed and f"Failed: {', '.join(failed)}.",
    ]
    return "\n".join(f"- {line}" for line in lines if line)


def _cells(figure: Figure) -> tuple[str, ...]:
    return (
        figure.name,
        "" if figure.value is None else number(figure.value, figure.unit),
        f"{figure.target.side} {number(figure.target.bound, figure.unit)}" if figure.target else "",
        figure.verdict,
        "; ".join(number(value, unit) for unit, value in figure.details.items()),
    )
