"""Write `tutorial.ipynb` from `tutorial.md`, so that the two never differ."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
_FIRST_LINES = {"sh": "%%bash\n", "yaml": "%%writefile churn.yaml\n", "python": ""}


def cells(page: str) -> Iterator[dict[str, Any]]:
    """Cut the page at its code. The outputs that it quotes are left out, since cells print them."""
    page = re.sub(r"```text\n.*?```", "", page, flags=re.DOTALL)
    pieces = [*re.split(r"```(\w+)\n(.*?)```", page, flags=re.DOTALL), "", ""]
    for text, language, code in zip(*(pieces[start::3] for start in range(3)), strict=True):
        if text.strip():
            yield {"cell_type": "markdown", "metadata": {}, "source": text.strip()}
        if language:
            source = _FIRST_LINES[language] + code.rstrip()
            empty = {"metadata": {}, "execution_count": None, "outputs": []}
            yield {"cell_type": "code", **empty, "source": source}


def notebook() -> str:
    """The notebook's text."""
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    found = list(cells((HERE / "tutorial.md").read_text()))
    whole = {"nbformat": 4, "nbformat_minor": 4, "metadata": {"kernelspec": kernel}, "cells": found}
    return json.dumps(whole, indent=1) + "\n"


if __name__ == "__main__":
    (HERE / "tutorial.ipynb").write_text(notebook())
