"""A BERT, RoBERTa or MiniLM checkpoint, from a folder or the Hugging Face hub, under our weights' names."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  It lets NumPy, and so safetensors, read bfloat16.
import numpy as np
import safetensors.numpy
import tokenizers

from hsa_jax import buckets
from hsa_jax.data import demo
from hsa_jax.errors import HsaError
from hsa_jax.files import read_text
from hsa_jax.text.pretrained import Architecture, PretrainedVocabulary, Weights

DEMO = f"{demo.PREFIX}encoder"
_KINDS = ("bert", "roberta", "xlm-roberta")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_DENSE = {"mix": "attention.output.dense", "expand": "intermediate.dense", "contract": "output.dense"}
_DENSE |= {name: f"attention.self.{name}" for name in ("query", "key", "value")}
_NORMS = {"attention_norm": "attention.output.LayerNorm", "output_norm": "output.LayerNorm"}


def read_encoder(name: str) -> PretrainedVocabulary:
    """Only JSON and safetensors are read, so nothing in a checkpoint is run."""
    if name == DEMO:
        return _demo_encoder()
    try:
        settings = json.loads(read_text(_file(name, "config.json")))
        _check(name, settings)  # before the large download
        tokenizer = tokenizers.Tokenizer.from_file(str(_file(name, "tokenizer.json")))
        tokenizer.no_padding()
        weights = _renamed(safetensors.numpy.load_file(_file(name, "model.safetensors")), settings)
        (tokens, width), inner = weights["words.table"].shape, len(weights["blocks.0.expand.bias"])
        if tokenizer.get_vocab_size() > tokens or len(tokenizer.encode("").ids) != 2:
            raise ValueError("its tokenizer does not fit its weights")
        architecture = Architecture(
            tokens,
            len(weights["positions.table"]),
            width,
            inner,
            settings["num_hidden_layers"],
            settings["num_attention_heads"],
            settings.get("layer_norm_eps", 1e-12),
            separator=tokenizer.encode("").ids[-1],
        )
    except HsaError:
        raise
    except Exception as error:  # tokenizers and safetensors raise bare ones
        raise HsaError(f"the encoder {name} is damaged: {type(error).__name__}: {error}") from error
    return PretrainedVocabulary.pack(tokenizer.to_str(), architecture, weights)


def _file(name: str, filename: str) -> Path:
    folder = buckets.local(name)
    if folder.is_dir():
        if not (folder / filename).is_file():
            raise HsaError(
                f"the encoder {name} has no {filename}; write it with transformers' save_pretrained"
            )
        return folder / filename
    # A mistyped path is not sent to the hub.
    if not _HUB_NAME.fullmatch(name) or Path(name.split("/")[0]).exists():
        raise HsaError(f"no such folder: {name}; an encoder is a folder, or a hub name such as OWNER/NAME")

    from huggingface_hub import (
        errors,
        get_hf_file_metadata,
        hf_hub_download,
        hf_hub_url,
        try_to_load_from_cache,
    )

    # A cached file needs no network, and cannot change under a run.
    if isinstance(cached := try_to_load_from_cache(name, filename), str):
        return Path(cached)
    try:
        get_hf_file_metadata(hf_hub_url(name, filename))  # offline, the download would retry aloud for long
        return Path(hf_hub_download(name, filename))
    except errors.RemoteEntryNotFoundError:
        raise HsaError(f"the encoder {name} has no {filename} on the Hugging Face hub") from None
    except Exception as error:  # the library has changed its HTTP client, and with it these classes
        raise HsaError(
            f"cannot get the encoder {name}: it is not a folder, it is not cached, and the Hugging Face hub "
            f"did not give it ({type(error).__name__}). Check the name and the connection, or give a folder"
        ) from None


def _check(name: str, settings: Mapping[str, Any]) -> None:
    """Another variant's weights could load, and give wrong vectors."""
    wanted = {
        "model_type": _KINDS,
        "hidden_act": ("gelu", None),
        "position_embedding_type": ("absolute", None),
        "is_decoder": (False, None),
    }
    for field, allowed in wanted.items():
        if settings.get(field) not in allowed:
            raise HsaError(
                f"the encoder {name} has {field} {settings.get(field)!r}; only BERT, RoBERTa and MiniLM "
                "encoders are supported"
            )


def _renamed(stored: Weights, settings: Mapping[str, Any]) -> Weights:
    """Matrices are transposed to [inputs, outputs]. Any head is left out."""
    theirs = {}
    for name, array in stored.items():
        name = re.sub(r"^(bert|roberta)\.", "", name).replace(".gamma", ".weight").replace(".beta", ".bias")
        theirs[name] = array.astype(np.float32, copy=False)
    first = 0 if settings["model_type"] == "bert" else settings["pad_token_id"] + 1
    ours = {
        "words.table": theirs["embeddings.word_embeddings.weight"],
        # Every text is of the first type, so that type's vector belongs to each position.
        "positions.table": theirs["embeddings.position_embeddings.weight"][first:]
        + theirs["embeddings.token_type_embeddings.weight"][0],
        "norm.scale": theirs["embeddings.LayerNorm.weight"],
        "norm.bias": theirs["embeddings.LayerNorm.bias"],
    }
    for index in range(settings["num_hidden_layers"]):
        block, layer = f"blocks.{index}", f"encoder.layer.{index}"
        for name, source in (_DENSE | _NORMS).items():
            weight, bias = theirs[f"{layer}.{source}.weight"], theirs[f"{layer}.{source}.bias"]
            ours[f"{block}.{name}.{'scale' if name in _NORMS else 'kernel'}"] = weight.T
            ours[f"{block}.{name}.bias"] = bias
    return ours


def _demo_encoder() -> PretrainedVocabulary:
    """One small layer of random weights, over the words of the demo corpus. It needs no download."""
    letters = [chr(code) for code in range(33, 127)]
    pieces = ["[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{letter}" for letter in letters), *demo.words()]
    ids = {piece: index for index, piece in enumerate(dict.fromkeys(pieces))}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordPiece(ids, unk_token="[UNK]"))
    tokenizer.add_special_tokens(pieces[:3])
    tokenizer.decoder = tokenizers.decoders.WordPiece()
    tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = tokenizers.processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))

    rng, width = np.random.default_rng(0), 32
    weights = {"words.table": rng.normal(size=(len(ids), width))}
    weights["positions.table"] = 0.1 * rng.normal(size=(128, width))
    for name in _DENSE:
        weights[f"blocks.0.{name}.kernel"] = 0.1 * rng.normal(size=(width, width))
        weights[f"blocks.0.{name}.bias"] = np.zeros(width)
    for name in ("norm", *(f"blocks.0.{name}" for name in _NORMS)):
        weights |= {f"{name}.scale": np.ones(width), f"{name}.bias": np.zeros(width)}
    architecture = Architecture(len(ids), 128, width, width, layers=1, heads=2, epsilon=1e-12, separator=2)
    return PretrainedVocabulary.pack(
        tokenizer.to_str(), architecture, {name: array.astype(np.float32) for name, array in weights.items()}
    )
