import numpy as np
import pytest
import torch
from helpers import ARCHITECTURES, demo_examples
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.errors import BenchError
from bench.models.classifier import Classifier
from bench.models.encoder import SentenceEncoder
from bench.models.hub import find_model
from bench.models.tokens import Tokenizer

# One long text among short ones, so that short ones share lines in attention.
SINGLES = [
    ("good",),
    ("A dull film, " * 30,),
    ("Café [SEP] 好 <pad>",),
    *(each.fields for each in demo_examples()[:9]),
]
PAIRS = [(text, SINGLES[index - 1][0]) for index, (text,) in enumerate(SINGLES)]


def library_logits(model, text):
    """One text at a time, with no padding and none of our code."""
    with model.with_head(model.head) as hf:
        return hf(**model.tokenizer.hf(*text, truncation=True, max_length=48, return_tensors="pt")).logits[0]


@pytest.mark.parametrize("texts", [SINGLES, PAIRS], ids=["singles", "pairs"])
@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "electra", "bart"])
def test_logits_and_gradients_match_the_library(bases, architecture, texts):
    model = Classifier.from_base(bases[architecture], ["a", "b", "c"], 48, "cpu").eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    expected = torch.stack([library_logits(model, text) for text in texts])
    batch = model.encode(texts)
    found = model(batch, model.embed(batch)).logits
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)
    gradients = [
        torch.autograd.grad(logits.square().sum(), model.word_table)[0] for logits in (found, expected)
    ]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)
    np.testing.assert_allclose(model.freeze().logits(texts), expected.detach(), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "electra", "bart"])
def test_given_embeddings_are_used_and_empty_text_is_scored(bases, architecture):
    model = Classifier.from_base(bases[architecture], ["a", "b"], 48, "cpu").eval()
    batch = model.encode([("good film",), ("",)])
    changed = model(batch, model.embed(batch) + torch.randn_like(model.embed(batch))).logits
    assert changed.isfinite().all() and not torch.allclose(changed, model(batch).logits)


@pytest.fixture(scope="module")
def tokenizer(tiny_base):
    return Tokenizer(tiny_base, 12)


PIECES = [
    "good",
    "Film",
    " ",
    "  ",
    "\t",
    "\n",
    "é",
    "\u0301",
    "好",
    "[SEP]",
    "[MASK",
    "]",
    "'",
    "\x00",
    "\u00a0",
    "zzq",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(TEXTS, min_size=1, max_size=2))
def test_remembered_chunks_give_the_library_tokens(tokenizer, fields):
    expected = tokenizer.hf(*[[field] for field in fields], truncation=True, max_length=12)
    (found,) = tokenizer.encode([tuple(fields)])
    assert list(found.ids) == expected["input_ids"][0]
    assert list(found.segments or [0] * len(found.ids)) == expected["token_type_ids"][0]


def test_sentence_vectors_are_the_mean_state(tiny_base):
    encoder = SentenceEncoder(tiny_base, 48, "cpu")
    found = encoder.vectors(encoder.tokenizer.encode(SINGLES))
    for vector, text in zip(found, SINGLES, strict=True):
        inputs = encoder.tokenizer.hf(*text, truncation=True, max_length=48, return_tensors="pt")
        mean = encoder.hf(**inputs).last_hidden_state[0].mean(0)
        np.testing.assert_allclose(vector, mean / mean.norm(), atol=1e-5)


def test_out_of_memory_shrinks_the_batch_and_goes_on(tiny_base):
    model = Classifier.from_base(tiny_base, ["a", "b"], 48, "cpu").freeze()
    expected = model.logits(SINGLES)

    def small_device(batch):
        if batch.ids.numel() > 60:
            raise torch.OutOfMemoryError
        return model(batch).logits

    np.testing.assert_allclose(
        model.batcher.map(small_device, model.tokenizer.encode(SINGLES)), expected, atol=1e-5
    )
    assert model.batcher.tokens_per_batch < 120


def test_half_precision_weights_load_as_float32(tiny_checkpoint, tmp_path):
    model = Classifier.from_checkpoint(tiny_checkpoint, 48, "cpu")
    with model.with_head(model.head) as hf:
        hf.half().save_pretrained(tmp_path)
    model.tokenizer.hf.save_pretrained(tmp_path)
    assert {each.dtype for each in Classifier.from_checkpoint(tmp_path, 48, "cpu").parameters()} == {
        torch.float32
    }


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_recomputing_layers_changes_no_gradient(tiny_base, monkeypatch, precision):
    model = Classifier.from_base(tiny_base, ["a", "b"], 48, "cpu").train()
    model.precision, gradients = precision, []
    for limit in (10**9, 0):
        monkeypatch.setattr("bench.models.packed.MAX_KEPT_STATES", limit)
        torch.manual_seed(0)
        gradients.append(torch.autograd.grad(model(model.encode(SINGLES)).logits.sum(), model.word_table)[0])
    assert torch.equal(*gradients)


def test_bart_reads_a_text_that_holds_its_end_token(bases):
    model = Classifier.from_base(bases["bart"], ["a", "b"], 48, "cpu").freeze()
    assert model.logits([("good </s> film",), ("good",)]).shape == (2, 2)


def test_a_model_that_padding_would_change_is_refused(tiny_base):
    from transformers import XLNetConfig, XLNetForSequenceClassification

    hf = XLNetForSequenceClassification(
        XLNetConfig(vocab_size=99, d_model=16, n_layer=1, n_head=2, d_inner=16)
    )
    with pytest.raises(BenchError, match="padding on the right"):
        Classifier(hf, tiny_base, 48, "cpu")


def test_a_folder_without_weights_is_refused(tmp_path):
    with pytest.raises(BenchError, match="config.json and a weights file"):
        find_model(str(tmp_path))
