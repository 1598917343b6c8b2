"""Make one of the docs' ablation tables: train each row with several seeds, and score it.

    python benchmarks/ablations.py TABLE --data train.jsonl --val val.jsonl --vectors WORDS.bin
    python benchmarks/ablations.py duet --data A.jsonl B.jsonl --boxes-only C.jsonl

Every run is scored after its last epoch, so the validation labels choose nothing. duet is scored on
its training photos, each by the member that left it out. Results are kept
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

import numpy as np

from hoikit import evaluate
from hoikit.files import atomic, digest
from hoikit.runtime import resolve_device
from hoikit.training.recipe import read_changes, resolve
from hoikit.training.sources import Sources, read_sources

Rows = dict[str, dict[str, Any]]
BASE: Rows = {
    "duet": {
        "start": "scratch", "schedule.epochs": 6, "head.hidden_dim": 96,
        "features.detector.short_side": 480, "features.detector.long_side": 800,
    },
    "consnet": {"schedule.epochs": 14, "schedule.dtype": "32-true"},
    # The whole decoder and every head train, so that the phrase branch has something to shape.
    "phrasehoi": {
        "schedule.epochs": 30, "schedule.rate": 6e-4, "schedule.dtype": "32-true",
        "head_rate": 5, "heads": "detr", "frozen": [], "decode.snap": None,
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


def duet_rows(unseen: bool) -> Rows:
    branch = {"head.phrase_branch": True}
    rows: Rows = {
        "default": {},
        "without interactiveness": {"head.interactiveness": False},
        "with the consistency graph": {"head.graph": 0.5},
        "with label composition": {"composition.similarity": 0.6},
        "with distillation and the triplet loss": branch,
    }
    if unseen:
        hidden = {"unseen": HELD_OUT["actions"] | {"whole_pairs": False}}
        return {name: row | hidden for name, row in rows.items()}
    return rows | {
        "with phrase distillation": branch | {"loss.triplet": 0},
        "with multi-level scoring": {"head.levels": 16},
        "with HICO-DET's priors": {"head.priors": True},
        "without probes and verbs' learnt weights": {"verb_variance": 0},
        "without pair attention": {"head.attention_layers": 0},
    }


def cross_validated(job: Any, sources: Sources) -> dict[str, float]:
    """Each file's pair mAP over verbs with six pairs; or the first's, over the unseen verbs."""
    probes = job.fit_probes()
    for items, source in zip(job.dataset.photos, sources.photos, strict=True):  # unseen classes too
        class_mask = np.array([name in source.vocabulary for name in job.vocabulary])
        items[:] = [item._replace(class_mask=class_mask) for item in items]
    predictions = [
        [job.validation.predict(i, probes[i.fold]) for i in items] for items in job.dataset.photos
    ]
    results = {
        source.path.parent.name: evaluate(
            source.scenes, found, vocabulary=source.vocabulary, least=6
        )
        for source, found in zip(sources.photos, predictions, strict=True)
    }
    aps, unseen = next(iter(results.values()))["per_class"], job.recipe.unseen.verbs
    if unseen:
        return {"unseen verbs": statistics.mean(aps[verb] for verb in unseen)}
    return {name: result["mean"] for name, result in results.items()}


def rows_of(table: str, vectors: str) -> Rows:
    if table.startswith("duet"):
        return duet_rows(unseen=table == "duet-unseen")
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
    sources = read_sources(arguments.data, arguments.boxes_only, arguments.val)
    job_class, recipe = resolve(model, changes, sources.photo_count)
    kept = Path(arguments.work, f"{digest(recipe, sources.fingerprint())}.json")
    if kept.exists():
        return json.loads(kept.read_text())
    job = job_class.create(recipe, sources, device)
    with tempfile.TemporaryDirectory() as folder:
        fit(job, Path(folder), None, device)
    if model == "duet":
        result = cross_validated(job, sources)
    elif model == "phrasehoi":
        branches = ("hoi", "phrase") if recipe.branches == "both" else (recipe.branches,)
        result = {
            f"{b} branch": evaluate(arguments.val, job.predict_val(b))["mean"] for b in branches
        }
    elif arguments.table == "consnet-4":
        result = {"pair mAP": evaluate(arguments.val, job.predict_val())["mean"]}
    else:
        aps = evaluate(arguments.val, job.predict_val(), by="class")["per_class"]
        unseen = {f"{verb} {obj}" for verb, obj in recipe.unseen.among(sources.vocabulary)}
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
    parser.add_argument(
        "table", choices=["consnet-3", "consnet-4", "phrasehoi-2", "duet", "duet-unseen"]
    )
    parser.add_argument("--data", required=True, nargs="+")
    parser.add_argument("--boxes-only", nargs="+", default=[])
    parser.add_argument("--val")
    parser.add_argument("--vectors", help="a file of static word vectors")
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
