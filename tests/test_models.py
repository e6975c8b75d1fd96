import copy
import shutil

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from helpers import ARCHITECTURES, demo_examples, with_config
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from bench.errors import BenchError
from bench.models.classifier import Classifier
from bench.models.finding import find_model
from bench.models.tokens import Tokenizer
from bench.resources.builtin.encoder import SentenceEncoder
from bench.resources.builtin.masked_lm import MaskedLM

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
        XLNetConfig(vocab_size=2000, d_model=16, n_layer=1, n_head=2, d_inner=16)
    )
    with pytest.raises(BenchError, match="padding on the right"):
        Classifier(hf, tiny_base, 48, "cpu")


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "electra"])
def test_the_masked_lm_predicts_what_the_library_does(bases, architecture, tmp_path):
    hf = transformers.AutoModelForMaskedLM.from_pretrained(bases[architecture]).eval()
    shutil.copytree(bases[architecture], tmp_path, dirs_exist_ok=True)
    hf.save_pretrained(tmp_path)
    lm = MaskedLM(tmp_path, "cpu")
    (row,) = lm.tokenizer.encode([("a good film",)])
    (found,) = lm.predict([(lm.read([row])[0], 3)])
    expected = hf(torch.tensor([row.ids])).logits[0].log_softmax(-1)[:, : len(lm.tokenizer.hf)].topk(3).values
    np.testing.assert_allclose([[value for _, value in top] for top in found], expected.detach(), atol=1e-4)


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta"])
def test_an_ordinary_model_keeps_the_padding_free_pass(bases, architecture):
    model = Classifier.from_base(bases[architecture], ["a", "b"], 48, "cpu")
    assert model.packed and copy.deepcopy(model).packed and model.freeze().packed


@pytest.mark.parametrize("changes", [{"hidden_act": "relu"}, {"is_decoder": True}])
def test_the_padding_free_pass_gives_way_to_a_setting_that_it_lacks(tiny_checkpoint, tmp_path, changes):
    folder = with_config(tiny_checkpoint, tmp_path / "changed", **changes)
    model = Classifier.from_checkpoint(folder, 48, "cpu").freeze()
    expected = torch.stack([library_logits(model, text) for text in SINGLES])
    np.testing.assert_allclose(model.logits(SINGLES), expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("change", ["hook", "forward", "module"])
def test_a_change_at_any_time_is_obeyed(tiny_checkpoint, change):
    model = Classifier.from_checkpoint(tiny_checkpoint, 48, "cpu").freeze()
    before, block = model.logits(SINGLES), model.hf.bert.encoder.layer[0].intermediate
    if change == "hook":
        block.register_forward_hook(lambda _, __, output: -output)
    elif change == "forward":
        block.forward = lambda states: -block.dense(states)
    else:
        block.dense = torch.nn.Sequential(block.dense, torch.nn.Tanh())
    expected = torch.stack([library_logits(model, text) for text in SINGLES])
    np.testing.assert_allclose(model.logits(SINGLES), expected, atol=2e-5, rtol=1e-4)
    assert not np.allclose(before, expected, atol=1e-3)


@pytest.mark.parametrize("pad_token", [None, "<pad>"])
def test_a_decoder_with_no_pad_id_is_read_at_its_last_token(bases, tmp_path, pad_token):
    tokenizer = transformers.AutoTokenizer.from_pretrained(bases["gpt2"], pad_token=pad_token)
    end = tokenizer.eos_token
    appends_end = tokenizers.processors.TemplateProcessing(
        single=f"$A {end}", special_tokens=[(end, tokenizer.eos_token_id)]
    )
    tokenizer.backend_tokenizer.post_processor = appends_end
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer.backend_tokenizer,
        eos_token=end,
        pad_token=pad_token,
        model_input_names=["input_ids", "attention_mask"],
    )
    hf = transformers.AutoModelForSequenceClassification.from_pretrained(bases["gpt2"]).eval()
    assert hf.config.pad_token_id is None and tokenizer("a")["input_ids"][-1] == tokenizer.eos_token_id
    hf.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    expected = [hf(**tokenizer(text, return_tensors="pt")).logits[0].detach() for (text,) in SINGLES]
    found = Classifier.from_checkpoint(tmp_path, 512, "cpu").freeze().logits(SINGLES)
    np.testing.assert_allclose(found, torch.stack(expected), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("renamed", ["", "layer.1."], ids=["all", "one layer"])
def test_a_base_whose_weights_do_not_match_is_refused(tiny_base, tmp_path, renamed):
    shutil.copytree(tiny_base, tmp_path, dirs_exist_ok=True)
    weights = load_file(tiny_base / "model.safetensors")
    others = {f"w{at}" if renamed in name else name: weights[name] for at, name in enumerate(weights)}
    save_file(others, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(BenchError, match="no fitting weights"):
        Classifier.from_base(tmp_path, ["a", "b"], 48, "cpu")
    with pytest.raises(BenchError, match="no fitting weights"):
        SentenceEncoder(tmp_path, 48, "cpu")


def test_weights_that_would_be_ignored_are_refused(tiny_checkpoint, tmp_path):
    folder = with_config(tiny_checkpoint, tmp_path / "shallow", num_hidden_layers=1)
    with pytest.raises(BenchError, match="layer.1.* would ignore"):
        Classifier.from_base(folder, ["a", "b"], 48, "cpu")
    folder, weights = (
        with_config(tiny_checkpoint, tmp_path / "more"),
        load_file(tiny_checkpoint / "model.safetensors"),
    )
    save_file(
        weights | {"cls.predictions.transform.weight": torch.ones(2)},
        folder / "model.safetensors",
        {"format": "pt"},
    )
    Classifier.from_checkpoint(folder, 48, "cpu")
    save_file(weights | {"projector.weight": torch.ones(2)}, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(BenchError, match="projector.weight.* would ignore"):
        Classifier.from_checkpoint(folder, 48, "cpu")
    (folder / "model.safetensors").write_bytes(b"short")
    with pytest.raises(BenchError, match="in more are cut short"):
        Classifier.from_checkpoint(folder, 48, "cpu")


def test_a_base_of_another_shape_is_refused(tiny_base, tmp_path):
    with pytest.raises(BenchError, match="no fitting weights"):
        Classifier.from_base(
            with_config(tiny_base, tmp_path / "m", intermediate_size=8), ["a", "b"], 48, "cpu"
        )


def test_a_folder_without_weights_is_refused(tmp_path):
    with pytest.raises(BenchError, match="config.json and a weights file"):
        find_model(str(tmp_path))
