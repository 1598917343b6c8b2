"""Word embeddings behind one interface: vector files, ELMo, and language models from the hub."""

import gzip
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from hoikit import pretrained
from hoikit.cache import cache_path
from hoikit.errors import HoikitError, first_line, require
from hoikit.files import atomic, digest
from hoikit.language.elmo import Elmo, find_weights, is_elmo
from hoikit.progress import track
from hoikit.settings import Count, Settings

FILE_SUFFIXES = (".bin", ".txt", ".vec", ".gz", ".npz")
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


class WordSettings(Settings, frozen=True):
    source: str = pretrained.MINILM  # a file of vectors, ELMo's folder, or a language model
    contextual: bool = True  # a language model reads each phrase whole, not word by word
    limit: Count | None = None  # read only this many of a file's most frequent words

    @property
    def is_file(self) -> bool:
        return Path(self.source).is_file() or self.source.lower().endswith(FILE_SUFFIXES)

    def pinned(self) -> "WordSettings":
        if is_elmo(self.source):
            return replace(self, source=str(find_weights(self.source).resolve()))
        source = str(Path(self.source).resolve()) if self.is_file else pretrained.pin(self.source)
        return replace(self, source=source)


class Words(ABC):
    @abstractmethod
    def embed(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each sentence, a vector for each of its words: (words, E)."""

    def entry(self, name: str) -> np.ndarray | None:
        """The vector that the source has for a whole name of several words, if it has one."""
        return None

    @abstractmethod
    def lexicon(self) -> tuple[Sequence[str], np.ndarray]:
        """The whole word space: its words, and their vectors (W, E)."""


def open_words(settings: WordSettings) -> Words:
    if is_elmo(settings.source):
        return ElmoWords(settings.source, settings.contextual)
    if not settings.is_file:
        return LanguageModel(settings.source, settings.contextual)
    path = Path(settings.source)
    if not path.is_file():
        raise HoikitError(f"{path}: no such file of word vectors")
    try:
        named = path.suffix.lower() == ".npz"
        return NamedVectors(path) if named else VectorFile(path, settings.limit)
    except (ValueError, EOFError, IndexError, NotImplementedError, zipfile.BadZipFile) as error:
        raise HoikitError(f"{path}: is not a file of word vectors: {first_line(error)}") from error


class _Table(Words):
    path: Path
    table: Any  # supports `in` and indexing by word

    def entry(self, name: str) -> np.ndarray | None:
        joined = name.replace(" ", "_")
        # Google's vectors keep letter case, and have "Frisbee" and "TV" where we have lower case.
        # "Sit_At" would be a title's, though.
        spellings = (name, joined) if "_" in joined else (name, name.title(), name.upper())
        return next((self.table[key] for key in spellings if key in self.table), None)

    def embed(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        def vector(word: str) -> np.ndarray:
            if (found := self.entry(word)) is None or not found.any():
                raise HoikitError(f"{self.path}: has no vector for the word {word!r}")
            return found

        return [np.array([vector(word) for word in words], np.float32) for words in sentences]


class VectorFile(_Table):
    """word2vec (text or binary), GloVe, and fastText (`.vec`, or `.bin` with its subwords)."""

    def __init__(self, path: Path, limit: int | None) -> None:
        require("train", "gensim")
        from gensim.models import KeyedVectors, fasttext

        self.path, name = path, path.name.lower()
        with gzip.open(path) if name.endswith(".gz") else path.open("rb") as file:
            first = file.readline(1000)
        if first.startswith(_FASTTEXT_MAGIC):
            self.table = fasttext.load_facebook_vectors(str(path.resolve()))
        else:
            self.table = KeyedVectors.load_word2vec_format(
                str(path.resolve()),
                binary=name.removesuffix(".gz").endswith(".bin"),
                no_header=not re.fullmatch(rb"\d+ \d+\s*", first),  # GloVe's lacks the counts
                limit=limit,
                unicode_errors="replace",
            )

    def entry(self, name: str) -> np.ndarray | None:
        listed = self.table.key_to_index  # fastText would make up a vector for any text
        if " " in name and hasattr(self.table, "bucket") and name.replace(" ", "_") not in listed:
            return None
        return super().entry(name.replace(" ", "_"))

    def lexicon(self) -> tuple[Sequence[str], np.ndarray]:
        return self.table.index_to_key, self.table.vectors


class NamedVectors(_Table):
    """Vectors computed elsewhere: an `.npz` with one array a word or a phrase."""

    def __init__(self, path: Path) -> None:
        with np.load(path, allow_pickle=False) as file:
            self.path, self.table = path, {key: file[key].astype(np.float32) for key in file}
        if len({v.shape for v in self.table.values()}) != 1 or self.lexicon()[1].ndim != 2:
            raise ValueError("its arrays are not all vectors of one length")

    def lexicon(self) -> tuple[Sequence[str], np.ndarray]:
        return list(self.table), np.array(list(self.table.values()))


class _Contextual(Words):
    def __init__(self, source: str, contextual: bool) -> None:
        self.source, self.contextual = source, contextual

    def embed(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        if self.contextual:
            return self._read(sentences)
        alone = sorted({word for words in sentences for word in words})
        vectors = dict(zip(alone, self._read([[word] for word in alone]), strict=True))
        return [np.concatenate([vectors[word] for word in words]) for words in sentences]

    @abstractmethod
    def _read(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]: ...


def _batches(lengths: Sequence[int]) -> list[np.ndarray]:
    """Rows of equal length need no padding, which not every model has."""
    groups = [np.flatnonzero(np.equal(lengths, length)) for length in np.unique(lengths)]
    return [rows[start : start + 256] for rows in groups for start in range(0, len(rows), 256)]


class ElmoWords(_Contextual):
    """Its top layer. Each sentence starts from a blank state, so that none depends on another."""

    def __init__(self, source: str, contextual: bool) -> None:
        super().__init__(source, contextual)
        self._elmo = Elmo(source)

    def _read(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        vectors: dict[int, np.ndarray] = {}
        for rows in track(_batches(list(map(len, sentences))), "Embedding words"):
            vectors |= zip(rows, self._elmo([sentences[row] for row in rows]), strict=True)
        return [vectors[row] for row in range(len(sentences))]

    def lexicon(self) -> tuple[Sequence[str], np.ndarray]:
        raise HoikitError(f"{self.source}: ELMo lists no words, so it has no neighbours to offer")


class LanguageModel(_Contextual):
    """The top layer of a transformer. A word of several tokens is their mean."""

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        path = pretrained.fetch(self.source, "tokenizer.json") / "tokenizer.json"
        tokenizer = Tokenizer.from_file(str(path))
        tokenizer.no_padding()
        tokenizer.enable_truncation(128)
        return tokenizer

    @cached_property
    def _model(self) -> Any:
        from transformers import AutoModel

        return pretrained.load_pretrained(AutoModel, self.source)

    def _read(self, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        import torch

        texts = self._tokenizer.encode_batch([" ".join(words) for words in sentences])
        unknown = getattr(self._tokenizer.model, "unk_token", None)
        vectors = {}
        for rows in track(_batches([len(text.ids) for text in texts]), "Embedding words"):
            with torch.inference_mode():
                tokens = torch.tensor([texts[row].ids for row in rows])
                states = self._model(input_ids=tokens).last_hidden_state.numpy()
            for row, state in zip(rows, states, strict=True):
                text, start, means = texts[row], 0, []
                for word in sentences[row]:
                    spans = enumerate(text.offsets)  # special tokens span nothing
                    own = [n for n, (_, end) in spans if start < end <= start + len(word)]
                    if not own or any(text.tokens[n] == unknown for n in own):
                        raise HoikitError(f"{self.source}: has no vector for the word {word!r}")
                    means.append(state[own].mean(0))
                    start += len(word) + 1
                vectors[row] = np.array(means)
        return [vectors[row] for row in range(len(sentences))]

    def lexicon(self) -> tuple[Sequence[str], np.ndarray]:
        """Every plain word that is one token, each read alone. It is computed once and cached."""
        tokenizer = self._tokenizer
        texts = {
            tokenizer.id_to_token(n).removesuffix("</w>") for n in range(tokenizer.get_vocab_size())
        }
        words = sorted(text for text in texts if re.fullmatch(r"[a-z]{2,}", text))
        path = cache_path("words", f"{digest(pretrained.identity(self.source), words)}.npy")
        if not path.exists():
            with atomic(path) as scratch:
                np.save(scratch, np.concatenate(self._read([[word] for word in words])))
        return words, np.load(path)
