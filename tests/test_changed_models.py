"""Models with adapters or new tokens: what is attacked must be what was given or trained."""

import shutil

import numpy as np
import peft
import pytest
import torch
import transformers
from helpers import demo_examples, outcomes, write

import bench
from bench.contract import check_plugin
from bench.models.classifier import Classifier
from bench.models.finding import find_model

TEXTS = [each.fields[0] for each in demo_examples()[:20]]
PLUGIN = """
import peft, torch
from bench import Defense, register_defense

SETTINGS = dict(r=4, lora_alpha=32, target_modules=["query", "value", "word_embeddings"])

class LowRank(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer.requires_grad_(False)
        self.lora_A = torch.nn.Linear(layer.in_features, 2, bias=False)
        self.lora_B = torch.nn.Linear(2, layer.out_features, bias=False)
        torch.nn.init.zeros_(self.lora_B.weight)

    def forward(self, states):
        return self.layer(states) + self.lora_B(self.lora_A(states))

@register_defense("mine")
class Mine(Defense):
    def build(self, model):
        {}
"""
LORA = {
    "wrapped": "model.hf = peft.get_peft_model(model.hf, peft.LoraConfig(task_type='SEQ_CLS', **SETTINGS))",
    "injected": "peft.inject_adapter_in_model(peft.LoraConfig(**SETTINGS), model.hf)",
    "added": "model.hf.add_adapter(peft.LoraConfig(**SETTINGS))",
    "by hand": "heads = model.hf.bert.encoder.layer[0].attention.self; heads.value = LowRank(heads.value)",
}


def plugin(folder, build):
    return [write(folder / "mine.py", PLUGIN.replace("{}", build))]


def library_logits(hf, tokenizer, texts=TEXTS):
    return torch.cat([hf.eval()(**tokenizer(text, return_tensors="pt")).logits for text in texts]).detach()


def saved_logits(folder, texts=TEXTS):
    hf = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    return library_logits(hf, transformers.AutoTokenizer.from_pretrained(folder), texts)


@pytest.mark.parametrize("way", LORA)
def test_lora_is_trained_and_saved(run_tiny, tmp_path, way):
    plugins = plugin(tmp_path, LORA[way])
    run = run_tiny(plugins=plugins, defenses=["mine"], examples=100)
    trained = bench.load_defense(tmp_path / "run", "mine", plugins=plugins)
    moved = [value.any() for name, value in trained.model.named_parameters() if "lora_B" in name]
    assert moved and all(moved) and run.table["clean"][0] > 60 and not run.table["flags"][0]
    trained.save_pretrained(tmp_path / "saved")
    assert not list((tmp_path / "saved").glob("adapter*"))
    np.testing.assert_allclose(saved_logits(tmp_path / "saved"), trained.logits(TEXTS), atol=1e-4)


def test_lora_on_gpt2_is_saved(run_tiny, bases, tmp_path):
    plugins = plugin(
        tmp_path, "model.hf = peft.get_peft_model(model.hf, peft.LoraConfig(fan_in_fan_out=True))"
    )
    run_tiny(
        plugins=plugins, defenses=["mine"], model=bases["gpt2"], examples=2, settings={"training.epochs": 1}
    )
    trained = bench.load_defense(tmp_path / "run", "mine", plugins=plugins)
    trained.save_pretrained(tmp_path / "saved")
    np.testing.assert_allclose(saved_logits(tmp_path / "saved"), trained.logits(TEXTS), atol=1e-4)


def test_tokens_that_build_adds_are_read_and_trained(run_tiny, tmp_path):
    build = (
        "model.tokenizer.hf.add_tokens(['the film', 'zzqq']); "
        "model.hf.resize_token_embeddings(len(model.tokenizer.hf), mean_resizing=False); "
        "model.word_table.data[-2:] = 0.5"
    )
    plugins = plugin(tmp_path, build)
    run_tiny(plugins=plugins, defenses=["mine"], settings={"training.weight_decay": 0})
    trained = bench.load_defense(tmp_path / "run", "mine", plugins=plugins)
    assert (trained.model.word_table[-2:] != 0.5).any(1).tolist() == [True, False]
    trained.save_pretrained(tmp_path / "saved")
    texts = ["a zzqq of the film"]
    np.testing.assert_allclose(saved_logits(tmp_path / "saved", texts), trained.logits(texts), atol=1e-4)


def test_a_parameter_with_no_gradient_is_reported(run_tiny, tmp_path):
    plugins = plugin(tmp_path, "model.spare = torch.nn.Linear(2, 2, bias=False)")
    assert run_tiny(plugins=plugins, defenses=["mine"]).table["flags"][0] == "untrained parameters"
    assert "spare.weight" in (tmp_path / "run" / "leaderboard.md").read_text()
    with pytest.raises(bench.BenchError, match="never get a gradient: spare.weight"):
        list(check_plugin("mine", plugins))


def test_a_module_with_an_optimiser_of_its_own_is_not_reported(run_tiny, tmp_path):
    step = """model.scaffold["own"] = torch.nn.Linear(2, 1)
    def step(self, model, batch):
        model.scaffold["own"](torch.ones(2)).backward()
        (optimiser := torch.optim.SGD(model.scaffold.parameters())).step()
        optimiser.zero_grad()
        super().step(model, batch)"""
    assert run_tiny(plugins=plugin(tmp_path, step), defenses=["mine"]).table["flags"].tolist() == [""]


def test_a_linear_head_of_several_layers_is_saved(run_tiny, tmp_path):
    plugins = plugin(
        tmp_path, "model.head = torch.nn.Sequential(torch.nn.Linear(32, 5), torch.nn.Linear(5, 2))"
    )
    run_tiny(plugins=plugins, defenses=["mine"])
    trained = bench.load_defense(tmp_path / "run", "mine", plugins=plugins)
    trained.save_pretrained(tmp_path / "saved")
    np.testing.assert_allclose(saved_logits(tmp_path / "saved"), trained.logits(TEXTS), atol=1e-4)


def test_what_a_plain_checkpoint_would_lose_is_not_saved(run_tiny, tmp_path):
    plugins = plugin(tmp_path, "model.hf.bert.pooler.register_forward_hook(lambda _, __, out: out.relu())")
    run_tiny(plugins=plugins, defenses=["mine"])
    with pytest.raises(bench.BenchError, match="other logits"):
        bench.load_defense(tmp_path / "run", "mine", plugins=plugins).save_pretrained(
            tmp_path / "to" / "saved"
        )
    assert not list((tmp_path / "to").iterdir())


def test_a_change_that_the_stored_model_would_lose_fails_its_row(run_tiny, tmp_path):
    train = """pass
    def train(self, training):
        model = training.new_model()
        model.hf.bert.pooler.register_forward_hook(lambda _, __, out: -out)
        return training.fit(model)"""
    (problem,) = run_tiny(plugins=plugin(tmp_path, train), defenses=["mine"]).problems
    assert "reloads to other logits" in problem


def with_adapter(base, folder, labels=2, **settings):
    """Saves an adapter that changes the model, and gives PEFT's own logits."""
    torch.manual_seed(0)
    hf = transformers.AutoModelForSequenceClassification.from_pretrained(base, num_labels=labels)
    adapted = peft.get_peft_model(hf, peft.LoraConfig(**{"task_type": "SEQ_CLS"} | settings))
    for parameter in (each for each in adapted.parameters() if each.requires_grad):
        parameter.data += 0.1 * torch.randn_like(parameter)
    adapted.save_pretrained(folder)
    return library_logits(adapted, transformers.AutoTokenizer.from_pretrained(base))


@pytest.mark.parametrize("beside", [True, False], ids=["beside its base", "alone"])
def test_a_given_adapter_is_attacked(attack, tiny_checkpoint, tmp_path, beside):
    if beside:
        shutil.copytree(tiny_checkpoint, tmp_path / "adapter")
    expected = with_adapter(tiny_checkpoint, tmp_path / "adapter")
    attack([0, 1], tmp_path / "adapter", examples=10, label_map={0: 0, 1: 1})
    np.testing.assert_allclose(
        bench.load_defense(tmp_path / "run", "adapter").logits(TEXTS), expected, atol=1e-4
    )
    assert not bench.verify(tmp_path / "run")["problems"].sum()
    before = outcomes(tmp_path / "run")
    with_adapter(tiny_checkpoint, tmp_path / "adapter", lora_alpha=400)
    attack([0, 1], tmp_path / "adapter", examples=10, label_map={0: 0, 1: 1})
    assert outcomes(tmp_path / "run") != before


@pytest.mark.parametrize("architecture", ["distilbert", "roberta", "gpt2"])
def test_an_adapter_brings_its_own_head(bases, tmp_path, architecture):
    settings = {"target_modules": "all-linear"} | ({"fan_in_fan_out": True} if architecture == "gpt2" else {})
    expected = with_adapter(bases[architecture], tmp_path, labels=3, **settings)
    model = Classifier.from_checkpoint(find_model(str(tmp_path)).path, 512, "cpu").freeze()
    np.testing.assert_allclose(model.logits([(text,) for text in TEXTS]), expected, atol=1e-4)


def test_an_adapter_that_leaves_part_of_the_model_random_is_refused(tiny_base, tmp_path):
    with_adapter(tiny_base, tmp_path)  # the base has no pooler, and PEFT saves none
    with pytest.raises(bench.BenchError, match="no weights for bert.pooler"):
        Classifier.from_checkpoint(find_model(str(tmp_path)).path, 512, "cpu")


def test_an_adapter_for_another_base_is_refused(tiny_checkpoint, bases, tmp_path):
    with_adapter(bases["roberta"], tmp_path)
    shutil.copytree(tiny_checkpoint, tmp_path, dirs_exist_ok=True)
    with pytest.raises(bench.BenchError, match="cannot apply the adapter"):
        find_model(str(tmp_path))
