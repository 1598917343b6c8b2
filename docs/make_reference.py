"""Write docs/reference.md from the code: python docs/make_reference.py"""

import ast
import inspect
import json
import re
import textwrap
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec

import hoikit
from hoikit.apps.video.events import Event
from hoikit.data import convert
from hoikit.training.recipe import TRAINABLE, Recipe, resolve

PAGE = Path(__file__).with_name("reference.md")
# The other members of these classes serve the commands.
MEMBERS = {"Detector": ("detect", "stream", "parse"), "Video": (), "HoikitError": ()}


def parsed(thing: Any) -> tuple[Any, list[str]]:
    source = textwrap.dedent(inspect.getsource(thing))
    return ast.parse(source).body[0], source.splitlines()


def own_bases(kind: type) -> list[type]:
    return [base for base in reversed(kind.__mro__) if base.__module__.startswith("hoikit")]


def fields(kind: type) -> dict[str, tuple[str, str]]:
    """Each field's annotation and comment, as they are written."""
    found = {}
    for base in own_bases(kind):
        tree, lines = parsed(base)
        for node in tree.body:
            if isinstance(node, ast.AnnAssign):
                before = reversed([line.strip() for line in lines[: node.lineno - 1]])
                above = [line[2:] for line in takewhile(lambda line: line[:1] == "#", before)]
                note = lines[node.end_lineno - 1].partition("  # ")[2] or " ".join(above[::-1])
                name = ast.unparse(node.target)
                found[name] = ast.unparse(node.annotation), note or found.get(name, ("", ""))[1]
    return found


def table(*rows: tuple[str, ...]) -> str:
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])


def function(name: str, node: ast.FunctionDef) -> Iterator[str]:
    decorators = {ast.unparse(each) for each in node.decorator_list}
    arguments = re.sub(r"^(self|cls)(, )?", "", ast.unparse(node.args))
    arguments = re.sub(r"(?<=\S)=(?=\S)", " = ", arguments)
    call = name if decorators & {"property", "cached_property"} else f"{name}({arguments})"
    returned = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    wrapped = textwrap.fill(call + returned.replace("'", ""), 96, subsequent_indent="    ")
    yield f"```py\n{wrapped}\n```"
    yield ast.get_docstring(node) or ""


def name_section(name: str, thing: Any) -> Iterator[str]:
    tree, _ = parsed(thing)
    yield f"### {name}"
    if not inspect.isclass(thing):
        yield from function(f"hoikit.{name}", tree)
        return
    yield ast.get_docstring(tree) or ""
    if name not in MEMBERS and fields(thing):
        rows = [(f"`{key}`", f"`{kind}`", note) for key, (kind, note) in fields(thing).items()]
        yield table(("Field", "Type", "Meaning"), *rows)
    for node in [node for base in own_bases(thing) for node in parsed(base)[0].body]:
        if isinstance(node, ast.FunctionDef):
            if node.name == "__init__" and name != "Detector":
                node.returns = None
                yield from function(name, node)
            elif node.name in MEMBERS.get(name, [node.name]) and not node.name.startswith("_"):
                yield from function(f"{name}.{node.name}", node)


def keys(settings: msgspec.Struct, prefix: str = "") -> Iterator[tuple[str, str, str]]:
    notes = fields(type(settings))
    for name in settings.__struct_fields__:
        value, (kind, note) = getattr(settings, name), notes[name]
        if isinstance(value, msgspec.Struct):
            yield from keys(value, f"{prefix}{name}.")
        else:
            choices = re.findall(r"'([^']+)'", kind) if "Literal" in kind else []
            shown = re.sub(r"@[0-9a-f]{40}", "", json.dumps(msgspec.to_builtins(value)))
            among = f"One of {', '.join(f'`{each}`' for each in choices)}" if choices else ""
            meaning = ". ".join(filter(None, [note[:1].upper() + note[1:].rstrip("."), among]))
            yield f"`{prefix}{name}`", f"`{shown}`" if len(shown) < 60 else "", meaning


def page() -> Iterator[str]:
    yield "# Reference"
    yield "`python docs/make_reference.py` writes this page from the code."
    yield "## Python"
    for name in sorted(hoikit.__all__, key=lambda name: (name[0].isupper(), name)):
        yield from name_section(name, getattr(hoikit, name))
    yield from name_section("data.convert", convert)
    yield from name_section("Event", Event)
    yield "## Recipe keys"
    yield (
        "Set one in a [recipe](training.md) or with `--set key=value`. These defaults are for "
        "1,000 photos; some follow the number of photos. A run's `recipe.yaml` has its own."
    )
    heading, shared = ("Key", "Default", "Meaning"), list(keys(Recipe()))
    yield "### Every model"
    yield table(heading, *shared)
    for model in TRAINABLE:
        yield f"### {model}"
        rows = keys(resolve(model, {}, 1000)[1])
        yield table(heading, *(row for row in rows if row not in shared))


def text() -> str:
    return "\n\n".join(filter(None, page())) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
