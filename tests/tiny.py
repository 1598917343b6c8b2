"""Miniature, randomly initialised copies of the pretrained parts, and photos to go with them."""

import json

import numpy as np
from PIL import Image

from hoikit import Instance, Interaction, Scene, write_scenes

LABELS = ["person", "horse", "cup"]
WORDS = "a an photo of person human with something riding holding feeding horse cup . nothing"
WORDS += " ride rides hold holds feed stand pony mug"


# What the miniature DETR learns to find in any photo: a label, and a box's centre and size.
PLANTED = [
    (0, 0.48, 0.45, 0.5, 0.53), (1, 0.54, 0.56, 0.5, 0.5), (2, 0.48, 0.5, 0.5, 0.56),
    (0, 0.12, 0.5, 0.2, 0.8), (1, 0.85, 0.2, 0.2, 0.3), (2, 0.85, 0.85, 0.2, 0.2),
]  # fmt: skip


def detr(folder):
    """Trained for a moment, since what a random one finds changes with the processor's rounding."""
    import torch
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    torch.manual_seed(0)
    backbone = ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1, 1, 1, 1], layer_type="basic",
        out_indices=[1, 2, 3, 4],
    )  # fmt: skip
    config = DetrConfig(
        backbone_config=backbone, d_model=32, encoder_layers=1, decoder_layers=2, num_queries=12,
        encoder_attention_heads=2, decoder_attention_heads=2, encoder_ffn_dim=32,
        decoder_ffn_dim=32, id2label=dict(enumerate(LABELS)), init_std=0.1,
    )  # fmt: skip
    model = DetrForObjectDetection(config).eval()
    model.requires_grad_(True).model.query_position_embeddings.weight.data.normal_(0, 3)
    planted, optimiser = torch.tensor(PLANTED), torch.optim.Adam(model.parameters(), 6e-3)
    classes = torch.cat([planted[:, 0].long(), torch.full((6,), len(LABELS))]).repeat(4)
    for step in range(120):
        optimiser.param_groups[0]["lr"] = 6e-3 * min(1, (120 - step) / 40)
        size = [(96, 64), (64, 96), (96, 64), (64, 64), (64, 160)][step % 5]
        pixels = np.array([photo(1000 + 4 * step + n, size) for n in range(4)]) / 58 - 2
        found = model(torch.tensor(pixels).float().permute(0, 3, 1, 2))
        loss = torch.nn.functional.cross_entropy(found.logits.flatten(0, 1), classes)
        optimiser.zero_grad()
        (loss + 10 * (found.pred_boxes[:, :6] - planted[:, 1:]).abs().mean()).backward()
        optimiser.step()
    model.save_pretrained(folder)
    return folder


def faster_rcnn(folder):
    import torch
    from safetensors.torch import save_file

    from hoikit.models.detectors.faster_rcnn import build

    torch.manual_seed(0)
    weights = build(1 + len(LABELS)).state_dict()
    for name, value in weights.items():
        value *= 0.1 if name.endswith("bn3.weight") else 1  # or random features overflow
    save_file(weights, folder / "model.safetensors")
    config = {"model_type": "faster-rcnn", "id2label": dict(enumerate(LABELS, 1))}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def yolos(folder):
    import torch
    from transformers import YolosConfig, YolosForObjectDetection, YolosImageProcessor

    torch.manual_seed(0)
    config = YolosConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16,
        image_size=[64, 96], num_detection_tokens=30, id2label=dict(enumerate(LABELS)),
        initializer_range=0.3,
    )  # fmt: skip
    model = YolosForObjectDetection(config)
    model.vit.embeddings.detection_tokens.data.normal_(0, 9)
    model.bbox_predictor.layers[-1].weight.data *= 0.2
    with torch.no_grad():  # as for DETR
        head = model.class_labels_classifier.layers[-1]
        head.weight *= 9
        head.bias -= model.eval()(torch.randn(4, 3, 64, 96)).logits.mean((0, 1))
    model.save_pretrained(folder)
    YolosImageProcessor(size={"shortest_edge": 64, "longest_edge": 96}).save_pretrained(folder)
    return folder


def realtime(folder, family):
    """RT-DETR, its second version, D-FINE or RF-DETR, each with its own processor."""
    import torch
    import transformers as library

    torch.manual_seed(0)
    shared = {"id2label": dict(enumerate(LABELS)), "d_model": 32, "num_queries": 12}
    shared |= {"decoder_layers": 2, "decoder_ffn_dim": 32}
    size = {"size": {"height": 96, "width": 128}}
    if family == "rf_detr":
        backbone = library.RfDetrDinov2Config(
            hidden_size=16, num_hidden_layers=2, num_attention_heads=2, patch_size=8, image_size=64,
            num_windows=2, out_indices=[1, 2],
        )  # fmt: skip
        config = library.RfDetrConfig(backbone_config=backbone, group_detr=1, **shared)
        processor = library.RfDetrImageProcessor(**size)
    else:
        backbone = library.RTDetrResNetConfig(
            embedding_size=8, hidden_sizes=[8, 8, 16, 16], depths=[1, 1, 1, 1], layer_type="basic",
            out_indices=[2, 3, 4],
        )  # fmt: skip
        config = library.AutoConfig.for_model(
            family, backbone_config=backbone, encoder_in_channels=[8, 16, 16],
            encoder_hidden_dim=32, encoder_ffn_dim=32, decoder_in_channels=[32] * 3, **shared,
        )  # fmt: skip
        processor = library.RTDetrImageProcessor(**size)
    model = library.AutoModelForObjectDetection.from_config(config).eval()
    for name, weight in model.named_parameters():  # so that boxes and scores depend on the photo
        if weight.dim() > 1:
            weight.data.normal_(0, weight[0].numel() ** -0.5)
        elif name.endswith(("weight", "bias")):
            weight.data.fill_(name.endswith("weight"))
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def owl(folder):
    import torch
    import transformers as library

    torch.manual_seed(0)
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    words = {word: n for n, word in enumerate(["!", *letters, "<|startoftext|>", "<|endoftext|>"])}
    sizes = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    text = sizes | {"vocab_size": len(words), "bos_token_id": 53, "eos_token_id": 54}
    vision = sizes | {"image_size": 64, "patch_size": 8}
    config = library.OwlViTConfig(text_config=text, vision_config=vision, projection_dim=16)
    model = library.OwlViTForObjectDetection(config)
    for weight in [*model.box_head.parameters(), *model.class_head.parameters()]:
        weight.data.normal_(0, 0.1)
    model.save_pretrained(folder)
    tokenizer = library.CLIPTokenizer(words, [], pad_token="!", model_max_length=16)
    pixels = library.OwlViTImageProcessor(size={"height": 64, "width": 64})
    library.OwlViTProcessor(pixels, tokenizer).save_pretrained(folder)
    return folder


def siglip(folder):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import SiglipConfig, SiglipModel

    torch.manual_seed(0)
    words = {word: index for index, word in enumerate(["<pad>", "<unk>", *WORDS.split()])}
    sizes = {
        "hidden_size": 24, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2
    }  # fmt: skip
    text = sizes | {"vocab_size": len(words), "max_position_embeddings": 12}
    text |= {"bos_token_id": None, "eos_token_id": None, "pad_token_id": 0}
    vision = sizes | {"image_size": 32, "patch_size": 8}
    SiglipModel(SiglipConfig(text_config=text, vision_config=vision)).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordLevel(words, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def language_model(folder):
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, processors
    from transformers import BertConfig, BertModel

    torch.manual_seed(0)
    words = {word: n for n, word in enumerate(["[UNK]", "[CLS]", "##back", *WORDS.split()])}
    config = BertConfig(
        vocab_size=len(words), hidden_size=12, num_hidden_layers=1, num_attention_heads=2,
        intermediate_size=16, initializer_range=0.5, pad_token_id=None,
    )  # fmt: skip
    BertModel(config).save_pretrained(folder)
    tokenizer = Tokenizer(models.WordPiece(words, unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A", None, [("[CLS]", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def word_vectors(path, binary=False, header=True):
    """Eight numbers a word, in word2vec's layout. Inflections and synonyms lie close together."""
    random = np.random.default_rng(0)
    vectors = {word: random.normal(size=8).astype(np.float32) for word in WORDS.split()}
    for word, near in {"rides": "ride", "riding": "ride", "pony": "horse", "mug": "cup"}.items():
        vectors[word] = vectors[near] + np.float32(0.2) * vectors[word]
    with path.open("wb") as file:
        file.write(b"%d 8\n" % len(vectors) if header else b"")
        for word, vector in vectors.items():
            numbers = vector.tobytes() if binary else " ".join(map(str, vector)).encode()
            file.write(word.encode() + b" " + numbers + b"\n")
    return vectors


def photo(seed, size=(96, 64)):
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.NEAREST)


def video(path, codec="libx264"):
    """Three seconds at four frames a second, with another photo each second."""
    import av

    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, 4, width=96, height=64, pix_fmt="yuv420p")
        for number in range(12):
            file.mux(stream.encode(av.VideoFrame.from_image(photo(70 + number // 4))))
        file.mux(stream.encode())


def lit(number):
    """Odd numbers give light photos, and even numbers dark ones."""
    return Image.fromarray(np.asarray(photo(number)) // 4 + 190 * (number % 2))


def dataset(folder, count=8, first=0):
    """Photos of people who ride horses and hold cups. The last one is empty."""
    (folder / "images").mkdir(parents=True)
    scenes = []
    for seed in range(first, first + count):
        path = folder / "images" / f"{seed}.png"
        photo(seed).save(path)
        shift = seed % 5
        instances = [
            Instance((20 + shift, 12, 68 + shift, 46), "person"),
            Instance((26, 18 + shift, 74, 50 + shift), "horse"),
            Instance((22, 14, 70, 48 + shift), "cup"),
        ]
        links = [Interaction(0, "ride", 1), Interaction(0, "hold", 1 + seed % 2)]
        scenes.append(Scene(str(path), 96, 64, instances, links))
    scenes[-1].instances, scenes[-1].interactions = [], []
    write_scenes(scenes, folder / "labels.jsonl")
    return folder / "labels.jsonl"
