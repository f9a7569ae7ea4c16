"""Write parameters.md from the declarations: `python docs/write_parameters.py`."""

from itertools import groupby
from pathlib import Path

from quickset.training.parameters import PARAMETERS

INTRODUCTION = """# Parameters

The estimators, `quickset.train` and `quickset.grid` take these by name.
On the command line each is a flag, with dashes for underscores. An unknown name is an error that
suggests ours, and so is a setting that could have no effect. [Defaults](defaults.md) says what
each `'auto'` becomes.
"""


def page() -> str:
    lines = [INTRODUCTION]
    for group, parameters in groupby(PARAMETERS.values(), lambda parameter: parameter.group):
        lines += [f"## {group}\n", "| Name | Default | Values | Meaning |", "|---|---|---|---|"]
        for parameter in parameters:
            only = f" For {parameter.task} only." if parameter.task else ""
            cells = f"`{parameter.name}`", f"`{parameter.default!r}`", parameter.allowed
            lines.append(f"| {' | '.join(cells)} | {parameter.help}{only} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("parameters.md").write_text(page(), encoding="utf-8")
