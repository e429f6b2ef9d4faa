"""Asks one engine about every plan, and writes its table: record.py ENGINE ANSWERS

ANSWERS is a file of the answers so far, so that only new plans are asked.
"""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from models import MODELS
from plans import CARDS, plans

HERE = Path(__file__).parent


def answers_in(file: Path) -> dict[str, dict[str, Any]]:
    rows = map(json.loads, file.read_text().splitlines())
    return {json.dumps(row["plan"]): row["answer"] for row in rows}


def pairs(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items() if value is not None and name != "notes")


def main(engine: str, answers: Path) -> None:
    answers.touch()
    asked = [
        {"model": model, "config": MODELS[model], "card": card, "settings": settings}
        for model, card, settings in plans(engine)
    ]
    for card in CARDS:
        known = answers_in(answers)
        new = [json.dumps(plan) for plan in asked if plan["card"] == card and json.dumps(plan) not in known]
        if new:
            judge = [sys.executable, str(HERE / f"ask_{engine}.py"), card, str(answers)]
            subprocess.run(judge, input="\n".join(new), text=True, check=True)

    known, rows = answers_in(answers), []
    for model, card, settings in plans(engine):
        answer = known[json.dumps({"model": model, "config": MODELS[model], "card": card, "settings": settings})]
        said = f"refused: {answer['refusal'][:90]}" if "refusal" in answer else pairs(answer)
        rows.append(f"{model}\t{card}\t{pairs({'total_mib': CARDS[card].total_mib} | settings)}\t{said}\n")
    (HERE / f"{engine}.tsv").write_text("".join(rows))
    configs = (f"{name}\t{json.dumps(config, separators=(',', ':'))}\n" for name, config in MODELS.items())
    (HERE / "models.tsv").write_text("".join(configs))


main(sys.argv[1], Path(sys.argv[2]))
