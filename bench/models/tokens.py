"""From texts to padded tensors."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers
import torch
from torch import Tensor

from ..errors import BenchError
from ..example import Fields
from .transfer import to_device

CACHED_CHUNKS = 500_000
NO_TOKENIZER = "save the tokenizer beside the model, with tokenizer.save_pretrained"


class Encoded(NamedTuple):
    ids: tuple[int, ...]
    segments: tuple[int, ...]  # empty when all are 0


@dataclass
class Batch:
    """Token ids padded on the right, as [examples, tokens]."""

    ids: Tensor
    segments: Tensor
    lengths: np.ndarray
    texts: Sequence[Fields] = ()
    labels: Tensor = field(default_factory=lambda: torch.empty(0))
    # In training, the share of this stage's steps that are done. A tensor if the batch is static.
    progress: float | Tensor = 0.0
    is_static: bool = False  # a CUDA graph replays it with other ids, segments, labels, mask and progress

    @cached_property
    def filled(self) -> np.ndarray:
        return np.arange(self.ids.shape[1]) < self.lengths[:, None]

    @cached_property
    def mask(self) -> Tensor:
        """True at tokens and false at padding."""
        return to_device(self.filled, self.ids.device)


class Tokenizer:
    """A Hugging Face tokenizer with a fixed length limit.

    An attack's texts differ by a word or two. Where tokens never cross a space, as with BERT's, each
    run between spaces is therefore tokenised once and remembered.
    """

    def __init__(self, folder: Path, max_length: int, counts_ends: bool = False) -> None:
        """`counts_ends` is for models such as BART, which fail on a text that holds their end token."""
        from transformers import AutoTokenizer

        try:
            self.hf = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except Exception as error:  # each kind of tokenizer fails in its own way
            raise BenchError(
                f"cannot load the tokenizer of {folder.name} ({error}): {NO_TOKENIZER}"
            ) from error
        if len(self.hf) <= len(self.hf.all_special_ids) + 1:
            raise BenchError(f"{folder.name} has no tokenizer files: {NO_TOKENIZER}")
        if self.hf.pad_token is None:
            self.hf.pad_token = self.hf.eos_token
        self.pad_id: int = self.hf.pad_token_id or 0
        self.max_length = min(max_length, self.hf.model_max_length)
        self._end_mark = self.hf.eos_token if counts_ends else None
        # The library writes BERTweet's merges in a form that it then misreads, so such files are copied.
        names = [] if self.hf.is_fast else self.hf.vocab_files_names.values()
        self._originals = {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
        self.refresh()

    def save(self, folder: Path) -> None:
        try:
            self.hf.save_pretrained(folder)
        except Exception as error:  # a failed write comes from Rust as a bare Exception
            raise OSError(*error.args) from error
        for name, content in self._originals.items():
            (folder / name).write_bytes(content)

    def refresh(self) -> None:
        """Forgets what it has remembered, since `hf` may have been given new tokens."""
        for name in ("vocabulary", "_chunks"):
            vars(self).pop(name, None)
        self._has_segments = "token_type_ids" in self.hf.model_input_names
        self._first, self._separator = self.hf.cls_token_id, self.hf.sep_token_id

    @cached_property
    def _chunks(self) -> _Chunks | None:
        if not self.hf.is_fast:
            return None
        scheme = self.hf.backend_tokenizer.to_str()
        return _Chunks(scheme) if _splits_at_spaces(self.hf, json.loads(scheme)) else None

    @cached_property
    def vocabulary(self) -> dict[str, int]:
        return self.hf.get_vocab()

    def encode(self, texts: Sequence[Fields]) -> list[Encoded]:
        if self._chunks is None:
            return self.encode_whole(texts)
        if len(self._chunks) > CACHED_CHUNKS:
            self._chunks.clear()
        return [self._encode_chunks(text, self._chunks) or self.encode_whole([text])[0] for text in texts]

    def with_offsets(self, text: Fields) -> tuple[Encoded, list[tuple[int, int, int] | None]]:
        """The tokens of a text, and for each its (field, start, end), or None for a special token."""
        result = self.hf(*text, truncation=True, max_length=self.max_length, return_offsets_mapping=True)
        places = zip(result.sequence_ids(), result["offset_mapping"], strict=True)
        encoded = Encoded(tuple(result["input_ids"]), tuple(result.get("token_type_ids", ())))
        return encoded, [None if index is None else (index, *span) for index, span in places]

    def collate(self, rows: Sequence[Encoded], device: torch.device) -> Batch:
        lengths = np.fromiter((len(row.ids) for row in rows), np.int64, len(rows))
        ids = np.full((len(rows), lengths.max()), self.pad_id)
        tokens = np.fromiter(chain.from_iterable(row.ids for row in rows), np.int64, lengths.sum())
        ids[np.arange(ids.shape[1]) < lengths[:, None]] = tokens
        segments = np.zeros_like(ids)
        for index, row in enumerate(rows):
            if row.segments:
                segments[index, : len(row.segments)] = row.segments
        return Batch(to_device(ids, device), to_device(segments, device), lengths)

    def encode_whole(self, texts: Sequence[Fields]) -> list[Encoded]:
        """By the library alone."""
        if not texts:
            return []
        columns = [list(column) for column in zip(*texts, strict=True)]
        if self._end_mark:
            columns = [[text.replace(self._end_mark, " ") for text in column] for column in columns]
        result = self.hf(*columns, truncation=True, max_length=self.max_length, return_attention_mask=False)
        segments = result.get("token_type_ids", [()] * len(texts))
        # GPT-2 adds no special tokens, and no model can read an empty sequence.
        return [
            Encoded(tuple(ids) or (self.pad_id,), tuple(kinds) if any(kinds) else ())
            for ids, kinds in zip(result["input_ids"], segments, strict=True)
        ]

    def _encode_chunks(self, text: Fields, chunks: _Chunks) -> Encoded | None:
        """None for a pair that needs truncating, which is left to the library's rule."""
        first = (self._first, *chunks.ids(text[0], self.max_length - 2), self._separator)
        if len(text) == 1:
            return Encoded(first, ())
        second = (*chunks.ids(text[1], self.max_length), self._separator)
        if len(first) + len(second) > self.max_length:
            return None
        return Encoded(first + second, (0,) * len(first) + (1,) * len(second) if self._has_segments else ())


class _Chunks(dict[str, tuple[int, ...]]):
    def __init__(self, scheme: str) -> None:
        self._backend = tokenizers.Tokenizer.from_str(scheme)
        self._backend.no_padding()
        self._backend.no_truncation()

    def __missing__(self, chunk: str) -> tuple[int, ...]:
        self[chunk] = ids = tuple(self._backend.encode(chunk, add_special_tokens=False).ids)
        return ids

    def ids(self, text: str, limit: int) -> list[int]:
        ids: list[int] = []
        if len(text) < 4 * limit:  # short enough to tokenise whole
            for chunk in text.split(" "):
                ids += self[chunk]
            return ids[:limit]
        while text and len(ids) < limit:
            chunks = text.split(" ", limit)
            text = chunks.pop() if len(chunks) > limit else ""
            ids.extend(chain.from_iterable(map(self.__getitem__, chunks)))
        return ids[:limit]


def _splits_at_spaces(tokenizer: Any, scheme: dict[str, Any]) -> bool:
    """Whether this is BERT's scheme: [CLS] text [SEP] text [SEP], with no token across a space."""
    stages = [(scheme[stage] or {}).get("type") for stage in ("normalizer", "pre_tokenizer")]
    word = tokenizer("a", add_special_tokens=False)["input_ids"]
    framed = [tokenizer.cls_token_id, *word, tokenizer.sep_token_id, *word, tokenizer.sep_token_id]
    return (
        tokenizer.truncation_side == "right"
        and stages == ["BertNormalizer", "BertPreTokenizer"]
        and tokenizer("a", "a")["input_ids"] == framed
        and not any(" " in token["content"] for token in scheme["added_tokens"])
    )
