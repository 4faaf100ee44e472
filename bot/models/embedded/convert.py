"""Llama-style safetensors to a quantised GGUF file, one tensor at a time and without PyTorch."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  teaches NumPy bfloat16
import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import track
from safetensors import SafetensorError, safe_open

from bot.domain.problem import Problem
from bot.i18n.texts import ENGLISH

FOUR_BITS_FROM = 10**9  # parameters; smaller models lose too much at four bits, and are quick at eight
ROWS_AT_ONCE = 1024

Json = dict[str, Any]


def convert(folder: Path, target: Path, name: str) -> None:
    writer = gguf.GGUFWriter(target, "llama")
    try:
        config = _json(folder / "config.json")
        _describe(writer, config)
        _add_tokenizer(writer, folder, config)
        _write_tensors(writer, folder, config, name)
    except (LookupError, TypeError, ValueError, FileNotFoundError, SafetensorError) as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise Problem("models.unusable", model=name, detail=detail[:200]) from None
    finally:
        writer.close()


def _describe(writer: Any, config: Json) -> None:
    if config["model_type"] != "llama":
        raise ValueError(f"its architecture is {config['model_type']}")
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    if rope.get("rope_type", rope.get("type", "default")) != "default":
        raise ValueError("it scales its positions")
    heads = config["num_attention_heads"]
    head_size = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads") or heads)
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(rope.get("rope_theta") or config.get("rope_theta", 10000))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(writer: Any, folder: Path, config: Json) -> None:
    tokenizer, settings = _json(folder / "tokenizer.json"), _json(folder / "tokenizer_config.json")
    splitting = json.dumps(tokenizer["pre_tokenizer"])
    if "ByteLevel" not in splitting:
        raise ValueError("its tokenizer is not byte-level BPE")
    known = {number: (text, gguf.TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        known[added["id"]] = (added["content"], kind)
    tokens = [known.get(number, (f"[PAD{number}]", gguf.TokenType.UNUSED)) for number in range(config["vocab_size"])]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm" if "Digits" in splitting else "llama-bpe" if "Split" in splitting else "gpt-2")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([int(kind) for _, kind in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    end = config["eos_token_id"]
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(end[-1] if isinstance(end, list) else end)
    template = folder / "chat_template.jinja"
    writer.add_chat_template(template.read_text("utf-8") if template.exists() else settings["chat_template"])


def _write_tensors(writer: Any, folder: Path, config: Json, model: str) -> None:
    tensors = list(_listing(folder))
    if not tensors:
        raise ValueError("it has no safetensors file")
    large = sum(math.prod(shape) for _, _, shape in tensors) >= FOUR_BITS_FROM
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for _, name, shape in tensors:
        if not (known := names.get_name(name, try_suffixes=(".weight", ".bias"))):
            raise ValueError(f"it has an unknown tensor, {name}")
        kind = _quantisation(name, shape, large)
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        writer.add_tensor_info(known, shape, np.dtype(np.float32), math.prod(shape) // block * block_bytes, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    label = escape(ENGLISH.plain("models.converting", model=model))
    for file, name, shape in track(tensors, label, console=Console(stderr=True)):
        with safe_open(file, "np") as opened:
            tensor = _interleaved(name, opened.get_tensor(name), config)
        kind = _quantisation(name, shape, large)
        rows = (tensor[start : start + ROWS_AT_ONCE].astype(np.float32) for start in range(0, shape[0], ROWS_AT_ONCE))
        writer.write_tensor_data(np.concatenate([gguf.quantize(part, kind) for part in rows]))


def _listing(folder: Path) -> Iterator[tuple[Path, str, list[int]]]:
    for file in sorted(folder.glob("model*.safetensors")):
        with safe_open(file, "np") as opened:
            names = [name for name in opened.keys() if not name.endswith("inv_freq")]  # noqa: SIM118
            yield from ((file, name, opened.get_slice(name).get_shape()) for name in names)


def _quantisation(name: str, shape: list[int], large: bool) -> Any:
    kinds = gguf.GGMLQuantizationType
    if len(shape) == 1 or shape[-1] % 32:
        return kinds.F32
    return kinds.Q4_0 if large and ".layers." in name else kinds.Q8_0


def _interleaved(name: str, tensor: Any, config: Json) -> Any:
    """Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours."""
    if ".q_proj." not in name and ".k_proj." not in name:
        return tensor
    heads = (".k_proj." in name and config.get("num_key_value_heads")) or config["num_attention_heads"]
    return tensor.reshape(heads, 2, -1, *tensor.shape[1:]).swapaxes(1, 2).reshape(tensor.shape)


def _json(file: Path) -> Json:
    return dict(json.loads(file.read_bytes()))
