"""Getting a Whisper model in CTranslate2's format. Its own converter needs PyTorch, so ours reads the safetensors."""

import json
import re
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec  # type: ignore[import-untyped]
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from bot.domain.problem import Problem

SHARED = ("tokenizer.json", "preprocessor_config.json")
FILES = [*SHARED, "config.json", "generation_config.json", "model.safetensors", "model.bin", "vocabulary.*"]


def prepared(name: str, cache: Path) -> Path:
    """`name` is a hub repository or a folder, holding either format."""
    source, target = Path(name).expanduser(), cache / re.sub(r"[^\w.-]", "--", name)
    local = source.is_absolute() and source.is_dir()
    if local and (source / "model.bin").is_file():
        return source
    if target.is_dir():
        return target
    downloads, partial = (target.with_name(f"{target.name}.{stage}") for stage in ("download", "partial"))
    if not local:
        try:
            source = Path(snapshot_download(name, allow_patterns=FILES, local_dir=downloads))
        except Exception as error:  # the hub's client raises its HTTP library's errors as well as its own
            raise Problem(
                "models.speech_failed", detail=f"{name}: {str(error).strip().splitlines()[0]}"[:200]
            ) from None
        if (source / "model.bin").is_file():
            return source.rename(target)
    partial.mkdir(exist_ok=True)
    _convert(source, partial)
    shutil.rmtree(downloads, ignore_errors=True)
    return partial.rename(target)


def _convert(source: Path, target: Path) -> None:
    config, generation = (json.loads((source / f"{kind}config.json").read_bytes()) for kind in ("", "generation_"))
    tensors = _Tensors(load_file(source / "model.safetensors"))
    spec = WhisperSpec(
        *(config[f"{side}_{n}"] for side in ("encoder", "decoder") for n in ("layers", "attention_heads"))
    )
    tensors.fill_encoder(spec.encoder)
    tensors.fill_decoder(spec.decoder)
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    tokens = [tokenizer.id_to_token(number) for number in range(tokenizer.get_vocab_size())]
    timestamps = [f"<|{step / 50:.2f}|>" for step in range(config["vocab_size"] - len(tokens))]
    spec.register_vocabulary(tokens + timestamps)
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())
    spec.config.alignment_heads = generation.get("alignment_heads", [])
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    for name in SHARED:
        shutil.copyfile(source / name, target / name)


class _Tensors:
    def __init__(self, tensors: dict[str, Any]) -> None:
        self._tensors = {name.removeprefix("model."): tensor.astype(np.float32) for name, tensor in tensors.items()}

    def fill_encoder(self, encoder: Any) -> None:
        self._linear(encoder.conv1, "encoder.conv1")
        self._linear(encoder.conv2, "encoder.conv2")
        self._stack(encoder, "encoder")

    def fill_decoder(self, decoder: Any) -> None:
        decoder.embeddings.weight = decoder.projection.weight = self._tensors["decoder.embed_tokens.weight"]
        self._stack(decoder, "decoder")
        for number, layer in enumerate(decoder.layer):
            name = f"decoder.layers.{number}.encoder_attn"
            self._attention(layer.attention, name, ("q",), ("k", "v"), ("out",))

    def _stack(self, stack: Any, side: str) -> None:
        stack.position_encodings.encodings = self._tensors[f"{side}.embed_positions.weight"]
        self._norm(stack.layer_norm, f"{side}.layer_norm")
        for number, layer in enumerate(stack.layer):
            name = f"{side}.layers.{number}"
            self._attention(layer.self_attention, f"{name}.self_attn", ("q", "k", "v"), ("out",))
            self._norm(layer.ffn.layer_norm, f"{name}.final_layer_norm")
            self._linear(layer.ffn.linear_0, f"{name}.fc1")
            self._linear(layer.ffn.linear_1, f"{name}.fc2")

    def _attention(self, attention: Any, name: str, *groups: tuple[str, ...]) -> None:
        self._norm(attention.layer_norm, f"{name}_layer_norm")
        for linear, group in zip(attention.linear, groups, strict=True):
            self._linear(linear, *(f"{name}.{part}_proj" for part in group))

    def _linear(self, linear: Any, *names: str) -> None:
        """Several projections run as one. Whisper's keys have no bias."""
        weights = {name: self._tensors[f"{name}.weight"] for name in names}
        biases = [self._tensors.get(f"{name}.bias", np.zeros(len(w), np.float32)) for name, w in weights.items()]
        linear.weight, linear.bias = np.concatenate(list(weights.values())), np.concatenate(biases)

    def _norm(self, norm: Any, name: str) -> None:
        norm.gamma, norm.beta = self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]
