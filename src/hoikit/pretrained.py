"""Where pretrained weights come from: the model hub, or a folder of the user's."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from hoikit import tables
from hoikit.errors import HoikitError, first_line
from hoikit.files import digest, file_digest

T = TypeVar("T")

# A head is only right with the exact frozen weights that it was trained on.
DETR = "facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
SIGLIP = "google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
SIGLIP_LARGE = "google/siglip2-large-patch16-256@787800c8990e6f058423089178e718139608408c"
MINILM = "sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
GPT = "openai-community/openai-gpt@1e0d4f3028acbffb47fe933cea64619c5ec1a002"
FASTER_RCNN = "torchvision/fasterrcnn_resnet50_fpn"  # from torchvision's server, not the hub

WEIGHTS = ("config.json", "model.safetensors")
_DISK_ERRORS = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.ENOTDIR

_lookups: ContextVar[dict[str, dict[str, Any]] | None] = ContextVar("lookups", default=None)


@contextmanager
def remembering(lookups: dict[str, dict[str, Any]]) -> Iterator[None]:
    """Answer `identity` and `read_config` from `lookups`, and add to them what had to be looked up.

    An export keeps them, so that it opens without the parts that it was made from.
    """
    token = _lookups.set(lookups)
    try:
        yield
    finally:
        _lookups.reset(token)


def _remembered(look_up: Callable[[str], T]) -> Callable[[str], T]:
    @wraps(look_up)
    def remembered(source: str) -> T:
        lookups = _lookups.get()
        known = {} if lookups is None else lookups.setdefault(source, {})
        if look_up.__name__ not in known:
            known[look_up.__name__] = look_up(source)
        return known[look_up.__name__]

    return remembered


def fetch(source: str, *names: str) -> Path:
    """The folder that holds these files of `source`, a folder or a hub `owner/name[@revision]`.

    The hub is asked only for files that are not in its cache.
    """
    if Path(source).is_dir():
        for name in names:
            if not (Path(source) / name).is_file():
                raise HoikitError(f"{source}: has no {name}")
        return Path(source)

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    repository, _, revision = source.partition("@")
    for name in names:
        try:
            path = try_to_load_from_cache(repository, name, revision=revision or None)
            if not isinstance(path, str):
                path = hf_hub_download(repository, name, revision=revision or None)
        except Exception as error:  # the hub client raises its HTTP library's errors too
            raise download_error(repository, name, error) from error
        folder = Path(str(path)).parent
        revision = folder.name  # the commit, so that all the files belong together
    return folder


def download_error(repository: str, name: str, error: BaseException) -> HoikitError:
    """The hub client wraps most causes in one message about the connection, so look inside."""
    from huggingface_hub import errors

    chain: list[BaseException] = [error]
    while (inner := chain[-1].__cause__ or chain[-1].__context__) and inner not in chain:
        chain.append(inner)

    def among(*types: type[BaseException]) -> bool:
        return any(isinstance(each, types) for each in chain)

    statuses = [getattr(getattr(each, "response", None), "status_code", None) for each in chain]
    status = next(filter(None, statuses), None)
    local = next((e for e in chain if isinstance(e, OSError) and e.errno in _DISK_ERRORS), None)
    if local:
        cause = f"{local.strerror}: {local.filename or 'the hub cache'}; HF_HOME moves that cache"
    elif among(errors.HFValidationError):
        cause = "that is no model's name, which looks like owner/name"
    elif among(errors.GatedRepoError) or status == 403:
        cause = "no permission; a gated or private model needs `hf auth login`"
    elif among(errors.RevisionNotFoundError):
        cause = "the model has no such revision"
    elif among(errors.RemoteEntryNotFoundError):
        cause = "the model has no such file"
    elif status in (401, 404):  # the hub answers the same for a private one
        cause = "no such model, or no permission to see it"
    elif status:
        cause = f"the hub answered with HTTP status {status}"
    elif among(errors.OfflineModeIsEnabled):
        cause = "no network, since HF_HUB_OFFLINE is set"
    elif any(re.search("Connect|Timeout|Proxy", type(each).__name__) for each in chain):
        cause = f"no network connection to the hub: {first_line(chain[-1])}"
    else:
        cause = first_line(chain[-1])
    return HoikitError(
        f"{repository}: is not a folder, and its {name} could not be downloaded: {cause}"
    )


def pin(source: str) -> str:
    """`source` as a model folder should record it: an absolute path, or a hub name and commit."""
    if source == FASTER_RCNN:
        return source
    if Path(source).is_dir():
        return str(Path(source).resolve())
    return f"{source.partition('@')[0]}@{fetch(source, 'config.json').name}"


@_remembered
def identity(source: str) -> str:
    """A cache key that changes whenever the weights do."""
    if Path(source).is_dir():
        return digest([file_digest(fetch(source, name) / name) for name in WEIGHTS])
    return pin(source)


@_remembered
def read_config(source: str) -> dict[str, Any]:
    if source == FASTER_RCNN:
        return {"model_type": "faster-rcnn", "id2label": tables.coco_objects()}
    return _read_json(source, "config.json")


@_remembered
def read_processor(source: str) -> dict[str, Any]:
    """How its images are prepared."""
    return _read_json(source, "preprocessor_config.json")


def _read_json(source: str, name: str) -> dict[str, Any]:
    path = fetch(source, name) / name
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict)
    except msgspec.DecodeError as error:
        raise HoikitError(f"{path}: is not a model configuration: {error}") from error


@contextmanager
def quiet() -> Iterator[None]:
    """Hide what transformers says about its internals, such as the tower that we do not load."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(
        lambda bar, args, options: bar(*args, **options | {"disable": True})
    )
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        logging.set_tqdm_hook(hook)


def load_pretrained(architecture: Any, source: str, **options: Any) -> Any:
    """A float32 transformers model in evaluation mode, with every weight from `source`."""
    from safetensors import SafetensorError

    folder = fetch(source, *WEIGHTS)
    try:
        with quiet():
            model, report = architecture.from_pretrained(
                folder, dtype="float32", use_safetensors=True, output_loading_info=True, **options
            )
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise HoikitError(
            f"{folder}: cannot be loaded (delete it if a download was damaged): {first_line(error)}"
        ) from error
    if missing := sorted(name for name in report["missing_keys"] if "pooler." not in name):
        raise HoikitError(f"{source}: is no {architecture.__name__}: it lacks {missing[0]}")
    return model.eval()
