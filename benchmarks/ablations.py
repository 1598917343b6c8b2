"""Make one of the docs' ablation tables: train each row with several seeds, and score it.

    python benchmarks/ablations.py TABLE --data train.jsonl --val val.jsonl --vectors WORDS.bin

Every run is scored after its last epoch, so the validation labels choose nothing. Results are kept
in --work, and a table that was interrupted goes on from there.
"""

import argparse
import json
import multiprocessing
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from hoikit import evaluate
from hoikit.files import atomic, digest
from hoikit.inference.backends import resolve_device
from hoikit.training.recipe import read_changes, resolve
from hoikit.training.sources import read_sources

Rows = dict[str, dict[str, Any]]
BASE: Rows = {
    "consnet": {"schedule.epochs": 14, "schedule.precision": "32-true"},
    # The whole decoder and every head train, so that the phrase branch has something to shape.
    "phrasehoi": {
        "schedule.epochs": 30, "schedule.rate": 6e-4, "schedule.precision": "32-true",
        "head_rate": 5, "heads": "detr", "frozen": [],
    },
}  # fmt: skip
HELD_OUT = {
    # Each verb and each object here is still seen, in another class.
    "combinations": {
        "classes": [
            "hold tennis racket", "hold cell phone", "look at sports ball", "look at laptop",
            "jump snowboard", "sit on couch", "ride motorcycle", "eat pizza", "carry handbag",
        ]
    },
    "objects": {"objects": ["snowboard", "couch", "pizza", "baseball bat", "motorcycle", "cup"]},
    "actions": {"verbs": ["ride", "sit on", "eat", "cut", "kick", "read"]},
}  # fmt: skip


def rows_of(table: str, vectors: str) -> Rows:
    if table == "consnet-3":
        return {kind: {"unseen": unseen} for kind, unseen in HELD_OUT.items()}
    if table == "consnet-4":
        rows: Rows = {
            kind: {"semantic.kind": kind} for kind in ("none", "mlp", "sgc", "gcn", "sage")
        }
        rows |= {f"gat, depth {depth}": {"semantic.depth": depth} for depth in (2, 3, 4)}
        rows["gat, each word alone"] = {"words.contextual": False}
        return rows | {"gat, static vectors": {"words.source": vectors}}
    plain = {"composition.similarity": 1.0}
    rows = {
        "HOI branch only": {"branches": "hoi"},
        "phrase branch only": {"branches": "phrase"},
        "both": {},
        "both, no composition": plain,
        "both, no triplet loss": {"loss.beta": 0},
        "both, random words, no composition": plain | {"phrases.method": "random"},
    }
    return {name: row | {"words.source": vectors} for name, row in rows.items()}


def run(arguments: argparse.Namespace, changes: dict[str, Any]) -> dict[str, float]:
    from hoikit.training.trainer import fit

    model, device = arguments.table.partition("-")[0], resolve_device(arguments.device)
    changes = (
        BASE[model] | changes | {"schedule.checkpoint_every": 10**6} | read_changes(arguments.set)
    )
    sources = read_sources([arguments.data], [], arguments.val)
    job_class, recipe = resolve(model, changes, "cpu", sources.photo_count)  # alike on any device
    kept = Path(arguments.work, f"{digest(recipe, sources.fingerprint())}.json")
    if kept.exists():
        return json.loads(kept.read_text())
    job = job_class.create(recipe, sources, device)
    with tempfile.TemporaryDirectory() as folder:
        fit(job, Path(folder), None, device)
    if model == "phrasehoi":
        branches = ("hoi", "phrase") if recipe.branches == "both" else (recipe.branches,)
        result = {
            f"{b} branch": evaluate(arguments.val, job.predict_val(b))["mean"] for b in branches
        }
    elif arguments.table == "consnet-4":
        result = {"pair mAP": evaluate(arguments.val, job.predict_val())["mean"]}
    else:
        aps = evaluate(arguments.val, job.predict_val(), by="class")["per_class"]
        unseen = {f"{verb} {thing}" for verb, thing in recipe.unseen.among(sources.vocabulary)}
        parts = {"full": {*aps}, "seen": {*aps} - unseen, "unseen": {*aps} & unseen}
        result = {part: statistics.mean(aps[n] for n in names) for part, names in parts.items()}
    with atomic(kept) as scratch:
        scratch.write_text(json.dumps(result))
    return result


def cell(values: list[float]) -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}" if values else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("table", choices=["consnet-3", "consnet-4", "phrasehoi-2"])
    parser.add_argument("--data", required=True)
    parser.add_argument("--val", required=True)
    parser.add_argument("--vectors", required=True, help="a file of static word vectors")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], help="key=value, for every row")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--work", default="runs/ablations")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(arguments.jobs, multiprocessing.get_context("spawn")) as pool:
        runs = {
            name: [pool.submit(run, arguments, row | {"seed": n}) for n in range(arguments.seeds)]
            for name, row in rows_of(arguments.table, arguments.vectors).items()
        }
        results = {name: [future.result() for future in futures] for name, futures in runs.items()}
    columns = list(dict.fromkeys(column for seeds in results.values() for column in seeds[0]))
    print("| | " + " | ".join(columns) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for name, seeds in results.items():
        cells = (cell([seed[column] for seed in seeds if column in seed]) for column in columns)
        print(f"| {name} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
