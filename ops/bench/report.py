"""Turns a run's saved figures into the tables of docs/performance.md, and its plot."""

import argparse
import re
from pathlib import Path

from ops.bench import ROOT, results, tables
from ops.bench.figures import Result
from ops.bench.parts import PARTS
from ops.bench.plot import draw

DOCS = ROOT / "docs"
PAGE, PLOT = "performance.md", "performance.svg"
BLOCK = re.compile(r"<!-- (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def filled(page: str, result: Result) -> str:
    """No timing of an earlier run is left beside this one's. Packing stays, since the machine has no part in it."""
    blocks = {name: "Not measured." for name in PARTS if name != "packing"}
    blocks |= {name: tables.table(part) for name, part in result.items()}
    blocks["summary"] = f"![Berth's speed beside its peers' and its targets]({PLOT})\n\n{tables.summary(result)}"

    def rewritten(block: re.Match[str]) -> str:
        return f"<!-- {block[1]} -->\n\n{blocks[block[1]]}\n\n<!-- end -->" if block[1] in blocks else block[0]

    return BLOCK.sub(rewritten, page)


def main() -> None:
    parser = argparse.ArgumentParser("python -m ops.bench.report", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=results.usual_folder(1), help="the run's figures")
    parser.add_argument("--preview", action="store_true", help="write both into that folder, and leave docs/ alone")
    options = parser.parse_args()
    saved = results.load(options.folder)
    result = {name: saved[name] for name in PARTS if name in saved}
    if not result:
        parser.error(f"{options.folder} has no figures: run python -m ops.bench first")
    if not options.preview and any(part.setting.scale != 1 for part in result.values()):
        parser.error("only figures at scale 1 go into docs/: give --preview")
    into = options.folder if options.preview else DOCS
    (into / PAGE).write_text(filled((DOCS / PAGE).read_text(), result))
    (into / PLOT).write_text(draw(result))
    print(f"Wrote {into / PAGE} and {into / PLOT}")


if __name__ == "__main__":
    main()
