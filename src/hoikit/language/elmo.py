"""ELMo's bidirectional language model (Peters et al., 2018), from its published files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from hoikit.errors import HoikitError, first_line, require

MODEL = "2x4096_512_2048cnn_2xhighway_5.5B"  # ConsNet's
HOME = f"https://allennlp.s3.amazonaws.com/models/elmo/{MODEL}"
# The characters are a word's UTF-8 bytes, and these five.
BEGIN_SENTENCE, END_SENTENCE, BEGIN_WORD, END_WORD, PADDING = range(256, 261)

State = dict[tuple[int, int], tuple[np.ndarray, np.ndarray]]
"""By direction and layer, an LSTM's output and its cell."""


def is_elmo(source: str) -> bool:
    """The word "elmo", a file of weights, or a folder with one."""
    path = Path(source)
    return source == "elmo" or path.suffix == ".hdf5" or any(path.glob("*weights.hdf5"))


def find_weights(source: str) -> Path:
    found = sorted(Path(source).glob("*weights.hdf5")) if Path(source).is_dir() else [Path(source)]
    if len(found) > 1:
        raise HoikitError(f"{source}: has several ELMo models; name one's .hdf5 as words.source")
    if not found or not found[0].is_file():
        raise HoikitError(
            f"{source}: ELMo's weights are not there. Download elmo_{MODEL}_weights.hdf5 and "
            f"elmo_{MODEL}_options.json from {HOME}/ into the folder ./elmo, or name their folder "
            "with --set words.source=FOLDER"
        )
    return found[0]


def _sigmoid(values: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(values / 2)) / 2


class Elmo:
    def __init__(self, source: str) -> None:
        path = find_weights(source)
        require("train", "h5py")
        import h5py

        twin = path.with_name(path.name.replace("weights.hdf5", "options.json"))
        options = twin if twin != path and twin.exists() else path.with_name("options.json")
        try:
            settings = msgspec.json.decode(options.read_text(encoding="utf-8-sig"))
            self.cnn, self.lstm = settings["char_cnn"], settings["lstm"]
        except (OSError, ValueError, KeyError, TypeError, msgspec.DecodeError) as error:
            raise HoikitError(f"{options}: is not ELMo's options: {first_line(error)}") from None
        try:
            with h5py.File(path) as file:
                file.visit((names := list[str]()).append)
                arrays = (name for name in names if isinstance(file[name], h5py.Dataset))
                self.weights: dict[str, Any] = {name: file[name][...] for name in arrays}
            self([["human"]])
        except (OSError, ValueError, KeyError) as error:
            raise HoikitError(
                f"{path}: is damaged, or does not fit {options.name}: {first_line(error)}"
            ) from None

    def __call__(
        self, sentences: Sequence[Sequence[str]], state: State | None = None
    ) -> np.ndarray:
        """The top layer, forward and then backward: (B, T, 2 x P) for sentences of T words each.

        The LSTMs start from zeros, or else from `state`, which they then update.
        """
        marked = [
            [[BEGIN_SENTENCE], *map(str.encode, words), [END_SENTENCE]] for words in sentences
        ]
        tokens = np.stack(list(map(self._tokens, marked)))
        state, halves = {} if state is None else state, []
        for direction, order in enumerate((1, -1)):
            states = tokens[:, ::order]
            for layer in range(self.lstm["n_layers"]):
                outputs = self._lstm(states, (direction, layer), state)
                states = (
                    outputs + states if layer and self.lstm["use_skip_connections"] else outputs
                )
            halves.append(states[:, ::order])
        return np.concatenate(halves, axis=2)[:, 1:-1]

    def _tokens(self, words: Sequence[Sequence[int]]) -> np.ndarray:
        """Each word by itself (T, P): character convolutions, highway layers, and a projection."""
        weights, length = self.weights, self.cnn["max_characters_per_token"]
        characters = np.full((len(words), length), PADDING)
        for row, word in zip(characters, words, strict=True):
            row[: min(len(word) + 2, length)] = [BEGIN_WORD, *word[: length - 2], END_WORD]
        embedded, pooled = weights["char_embed"][characters], []
        for n, (width, count) in enumerate(self.cnn["filters"]):
            windows = np.lib.stride_tricks.sliding_window_view(embedded, width, axis=1)
            kernel = weights[f"CNN/W_cnn_{n}"].reshape(-1, count)
            maps = windows.mT.reshape(-1, len(kernel)) @ kernel
            pooled.append(maps.reshape(len(words), -1, count).max(1) + weights[f"CNN/b_cnn_{n}"])
        tokens = np.concatenate(pooled, axis=1)
        tokens = np.tanh(tokens) if self.cnn["activation"] == "tanh" else tokens.clip(min=0)
        for n in range(self.cnn["n_highway"]):
            gate, transformed = (
                tokens @ weights[f"CNN_high_{n}/W_{name}"] + weights[f"CNN_high_{n}/b_{name}"]
                for name in ("carry", "transform")  # the file's "carry" gates the transform
            )
            tokens = tokens + _sigmoid(gate) * (transformed.clip(min=0) - tokens)
        return tokens @ weights["CNN_proj/W_proj"] + weights["CNN_proj/b_proj"]

    def _lstm(self, inputs: np.ndarray, key: tuple[int, int], state: State) -> np.ndarray:
        """(B, T, P) -> (B, T, P), with a projection and clipping (Sak et al., 2014)."""
        name = "RNN_{}/RNN/MultiRNNCell/Cell{}/LSTMCell".format(*key)
        kernel, bias, projection = (self.weights[f"{name}/{n}"] for n in ("W_0", "B", "W_P_0"))
        output, cell = state.get(key, (np.zeros_like(inputs[:, 0]), np.zeros(1, np.float32)))
        outputs, cell_clip, output_clip = [], self.lstm["cell_clip"], self.lstm["proj_clip"]
        for step in inputs.swapaxes(0, 1):
            enter, new, forget, leave = np.hsplit(np.hstack([step, output]) @ kernel + bias, 4)
            # TensorFlow adds 1 to the forget gate, and does not store it.
            cell = _sigmoid(forget + 1) * cell + _sigmoid(enter) * np.tanh(new)
            cell = cell.clip(-cell_clip, cell_clip)
            output = ((_sigmoid(leave) * np.tanh(cell)) @ projection).clip(
                -output_clip, output_clip
            )
            outputs.append(output)
        state[key] = output, cell
        return np.stack(outputs, axis=1)
