"""Can Skyloupe find a thing that it knows only from examples filed under a made-up name?"""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from evals.datasets import read_cases
from evals.make_questions import NAMES
from evals.run import print_figures, run
from skyloupe import Agent

# A needle's class: the UC Merced folder that shows the same thing, and its made-up name.
RENAMED = {
    "airplane": ("airplane", "florp"),
    "storage tank": ("storagetanks", "quenzal"),
    "baseball diamond": ("baseballdiamond", "dravik"),
    "tennis court": ("tenniscourt", "mibbet"),
    "harbor": ("harbor", "zontar"),
}


def main(needles: Path, ucmerced: Path, method: str = "skyloupe") -> None:
    """Ask the locate and absent questions of NEEDLES again, by made-up names."""
    cases = [
        case.model_copy(update={"question": renamed})
        for case in read_cases(needles)
        for label, (_, name) in RENAMED.items()
        if case.kind in ("locate", "absent")
        and (renamed := re.sub("|".join([*NAMES[label], label]), name, case.question))
        != case.question
    ]
    with TemporaryDirectory() as library, Agent(library=library, method=method) as agent:
        for folder, name in RENAMED.values():
            agent.add_examples(ucmerced / folder, label=name)
        print_figures({method: list(run(agent, cases))})


if __name__ == "__main__":
    typer.run(main)
