"""Results as Markdown, which reads well in a terminal and goes into docs/performance.md as it is."""

from ops.bench.figures import Figure, Part, Result

HEADINGS = "figure", "result", "target", "verdict", "details"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def table(name: str, part: Part) -> str:
    rows = [HEADINGS, *map(_cells, part.figures)]
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    lines = [list(map(str.ljust, row, widths)) for row in zip(*columns, strict=True)]
    lines[1:1] = [["-" * width for width in widths]] if lines else []
    text = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return (
        "\n\n".join(filter(None, [f"### `{name}`: {part.title}", text, part.error and f"Failed: {part.error}"])) + "\n"
    )


def summary(result: Result) -> str:
    verdicts = [figure.verdict for part in result.parts.values() for figure in part.figures if figure.target]
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in ("met", "missed", "not measured"))
    seconds = sum(part.seconds for part in result.parts.values())
    lines = [f"Targets: {counts}. The run took {number(seconds / 60)} minutes."]
    if result.scale != 1:
        lines.append(f"Sizes were scaled by {result.scale:g}, and the targets are for scale 1.")
    if failed := [name for name, part in result.parts.items() if part.error]:
        lines.append(f"Failed: {', '.join(failed)}.")
    return "\n".join([*lines, "; ".join(f"{key}: {value}" for key, value in result.machine.items())])


def _cells(figure: Figure) -> tuple[str, ...]:
    return (
        figure.name,
        "" if figure.value is None else f"{number(figure.value)} {figure.unit}",
        f"{figure.target.side} {number(figure.target.bound)}" if figure.target else "",
        figure.verdict,
        "; ".join(f"{number(value)} {unit}" for unit, value in figure.details.items()),
    )
