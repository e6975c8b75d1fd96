"""A causal or sequence-to-sequence language model that is asked to classify."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from ..assets import Asset
from ..errors import BenchError
from ..models.loading import load_trained
from ..models.tokens import Tokenizer
from .source import Answering, BlackBox

TOKENS_PER_BATCH = {"cpu": 1024, "cuda": 16_384}


@dataclass(eq=False)
class Prompted(BlackBox):
    """Its logits are the log-probabilities of answering with each label's word."""

    model: Asset
    prompt: str
    columns: tuple[str, ...]  # each stands in the prompt as {NAME}
    words: tuple[str, ...]

    def __post_init__(self) -> None:
        if len(self.columns) == 1 and "{text}" in self.prompt:
            self.columns = ("text",)
        if missing := [column for column in self.columns if f"{{{column}}}" not in self.prompt]:
            raise BenchError(f"the prompt must have {{{missing[0]}}} where that text goes")
        if len(set(self.words)) < 2 or any(word.isdigit() and word not in self.prompt for word in self.words):
            raise BenchError(
                "give the word that the model answers for each label, as in --label-map 0=No,1=Yes"
            )

    def identity(self) -> Any:
        return [self.model.digest, self.prompt, self.columns, self.words]

    def open(self, fetch: Callable[[Asset], Path], device: str, max_length: int) -> Answering:
        from transformers import AutoConfig

        folder = fetch(self.model)
        is_seq2seq = AutoConfig.from_pretrained(folder, trust_remote_code=False).is_encoder_decoder
        kind = "AutoModelForSeq2SeqLM" if is_seq2seq else "AutoModelForCausalLM"
        hf, tokenizer = (
            load_trained(kind, folder, "language model").to(device).eval(),
            Tokenizer(folder, max_length).hf,
        )
        is_chat = bool(tokenizer.chat_template)
        gap = "" if is_chat or is_seq2seq or self.prompt[-1].isspace() else " "
        answers = [tuple(tokenizer.encode(gap + word, add_special_tokens=False)) for word in self.words]
        room = getattr(hf.config, "max_position_embeddings", None) or max_length + len(self.prompt)
        most = min(
            max_length,
            (room - len(self._ids(tokenizer, [""] * 2, 0)) - 8 - max(map(len, answers))) // len(self.columns),
        )

        def answer(texts: list[Any]) -> list[dict[str, float]]:
            prompts = [
                self._ids(tokenizer, [text] if isinstance(text, str) else text, most) for text in texts
            ]
            order = sorted(range(len(texts)), key=lambda at: -len(prompts[at]))
            scores = torch.zeros(len(texts), len(answers))
            while order:
                size = max(1, TOKENS_PER_BATCH[device] // len(prompts[order[0]]))
                some, order = order[:size], order[size:]
                scores[some] = _likelihoods(hf, [prompts[at] for at in some], answers)
            return [dict(zip(self.words, row, strict=True)) for row in scores.tolist()]

        return answer

    def _ids(self, tokenizer: Any, fields: Sequence[str], most_tokens: int) -> list[int]:
        """A long text is cut, and never the prompt around it."""

        def filled(match: re.Match[str]) -> str:
            text = fields[self.columns.index(match[1])]
            ids = tokenizer.encode(text, add_special_tokens=False)
            return text if len(ids) <= most_tokens else tokenizer.decode(ids[:most_tokens])

        asked = re.sub(rf"\{{({'|'.join(map(re.escape, self.columns))})\}}", filled, self.prompt)
        if not tokenizer.chat_template:
            return tokenizer.encode(asked)
        turn = [{"role": "user", "content": asked}]
        return tokenizer.encode(
            tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False),
            add_special_tokens=False,
        )


@torch.no_grad()
def _likelihoods(hf: Any, prompts: list[list[int]], answers: list[tuple[int, ...]]) -> torch.Tensor:
    """Answers that differ only in their last token share a pass, as all do that have one token."""
    by_start = defaultdict(list)
    for at, tokens in enumerate(answers):
        by_start[tokens[:-1]].append(at)
    scores, is_seq2seq = torch.zeros(len(prompts), len(answers)), hf.config.is_encoder_decoder
    for start, members in by_start.items():
        rows = [torch.tensor(each if is_seq2seq else [*each, *start]) + 1 for each in prompts]
        side = "right" if is_seq2seq else "left"
        ids = torch.nn.utils.rnn.pad_sequence(rows, True, padding_side=side).to(hf.device) - 1
        inputs = {
            "input_ids": ids.clamp_min(0),
            "attention_mask": (mask := (ids >= 0).long()),
            "use_cache": False,
        }
        if is_seq2seq:
            inputs["decoder_input_ids"] = ids.new_tensor(
                [[hf.config.decoder_start_token_id, *start]] * len(ids)
            )
        else:
            inputs |= {"position_ids": (mask.cumsum(1) - 1).clamp_min(0), "logits_to_keep": len(start) + 1}
        steps = hf(**inputs).logits[:, -len(start) - 1 :].log_softmax(-1).cpu()
        for at in members:
            scores[:, at] = steps[:, range(len(start) + 1), answers[at]].sum(1)
    return scores
