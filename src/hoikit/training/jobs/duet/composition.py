"""Option `composition`: PhraseHOI's label composition, on the verbs of a batch's classes."""

import numpy as np

from hoikit.language.composition import Composer
from hoikit.language.phrases import caption
from hoikit.language.words import open_words
from hoikit.models.duet.inputs import Inputs
from hoikit.models.encoders import Encoder
from hoikit.models.encoders.text_cache import embed_texts
from hoikit.training.jobs.duet.recipe import DuetRecipe
from hoikit.vocabulary import Vocabulary


class Composition:
    def __init__(self, recipe: DuetRecipe, vocabulary: Vocabulary, encoder: Encoder) -> None:
        self.classes = vocabulary.classes
        self.composer = Composer(vocabulary, open_words(recipe.words), recipe.composition)
        verbs = {verb for name in vocabulary for verb, _ in self.composer.variants(name)}
        self.texts = embed_texts(encoder, [caption(verb, None) for verb in sorted(verbs)], {})

    def apply(self, inputs: Inputs, class_ids: np.ndarray, random: np.random.Generator) -> None:
        for row, index in enumerate(np.unique(class_ids)):
            verb, _ = self.composer.compose(self.classes[index], random)
            inputs.class_embeddings[row, 1] = self.texts[caption(verb, None)]
