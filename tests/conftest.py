import os
import shutil
from itertools import cycle
from pathlib import Path

import pytest

# Two test processes share the cores, and tiny models gain nothing from more threads.
os.environ["OMP_NUM_THREADS"] = "1"

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_collection_modifyitems(items):
    """The longest test starts first, so that it does not run alone at the end."""
    items.sort(key=lambda item: item.path.name != "test_results_script.py")


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """No test reads or writes the user's own store, and any Ray stays on loopback."""
    os.environ["BENCH_HOME"] = str(tmp_path_factory.mktemp("home"))
    os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def tiny_grid(tmp_path_factory):
    from bench.contract.tiny import write_tiny_grid

    return write_tiny_grid(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_base(tiny_grid):
    return tiny_grid.parent / "model"


@pytest.fixture
def run_tiny(tiny_grid, tmp_path):
    """Runs the tiny grid in this process, into `tmp_path / "run"` unless told otherwise."""
    from bench.request import Request

    def run(out=tmp_path / "run", grid=tiny_grid, **options):
        return Request.for_grid(grid, {"out": out, "workers": 0, **options}).run("test")

    return run


@pytest.fixture(scope="session")
def tiny_checkpoint(tiny_grid, tmp_path_factory):
    """The tiny model, trained on the demo corpus and saved as an ordinary checkpoint."""
    import bench

    folder = tmp_path_factory.mktemp("trained")
    bench.run(tiny_grid, out=folder / "run", workers=0)
    bench.load_defense(folder / "run", "finetune").save_pretrained(folder / "checkpoint")
    return folder / "checkpoint"


@pytest.fixture
def model(tiny_checkpoint):
    """In evaluation mode, so that dropout does not come between two computations."""
    from bench import Classifier

    return Classifier.from_checkpoint(tiny_checkpoint, 64, "cpu").eval()


@pytest.fixture
def attack(tiny_checkpoint, tiny_base, tmp_path):
    """Attacks a model on the demo texts, whose two classes get the labels in `names`."""
    import pandas as pd
    from helpers import demo_examples

    import bench

    def run(names, model=tiny_checkpoint, **options):
        choices = [cycle(name if isinstance(name, tuple) else [name]) for name in names]
        rows = [(each.fields[0], next(choices[each.label])) for each in demo_examples()]
        pd.DataFrame(rows, columns=["Text", "Label"]).to_csv(tmp_path / "mine.csv", index=False, sep=";")
        arguments = {
            "attacks": ["textfooler"],
            "synonyms": "demo",
            "workers": 0,
            "out": tmp_path / "run",
            "settings": run.settings,
        }
        return bench.attack(model, tmp_path / "mine.csv", **arguments | options)

    run.settings = {"resources.encoder": str(tiny_base), "textfooler.part_of_speech": False}
    run.settings["resources.gate"] = str(tiny_base.parent / "gate")
    return run


@pytest.fixture(scope="session")
def bases(tiny_base, tmp_path_factory):
    """A tiny untrained model of each architecture, and of one that takes the library's own forward pass."""
    import torch
    import transformers
    from helpers import demo_examples
    from tokenizers import ByteLevelBPETokenizer

    root = tmp_path_factory.mktemp("bases")
    bpe = ByteLevelBPETokenizer()
    specials = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", "<|endoftext|>"]
    bpe.train_from_iterator(
        [each.fields[0] for each in demo_examples()], 700, special_tokens=specials, show_progress=False
    )
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    words = transformers.AutoConfig.from_pretrained(tiny_base).vocab_size
    configs = {
        "distilbert": transformers.DistilBertConfig(
            vocab_size=words, dim=32, n_layers=2, n_heads=2, hidden_dim=64
        ),
        "electra": transformers.ElectraConfig(vocab_size=words, embedding_size=16, **sizes),
        "roberta": transformers.RobertaConfig(
            vocab_size=700, max_position_embeddings=514, type_vocab_size=1, **sizes
        ),
        "bart": transformers.BartConfig(
            vocab_size=700,
            d_model=32,
            encoder_layers=1,
            decoder_layers=1,
            encoder_ffn_dim=32,
            decoder_ffn_dim=32,
        ),
        "gpt2": transformers.GPT2Config(
            vocab_size=700, n_embd=32, n_layer=2, n_head=2, bos_token_id=5, eos_token_id=5
        ),
    }
    for name, config in configs.items():
        torch.manual_seed(0)
        kind = transformers.AutoModelForCausalLM if name == "gpt2" else transformers.AutoModel
        kind.from_config(config).save_pretrained(root / name)
        if name in ("roberta", "gpt2", "bart"):
            bpe.save_model(str(root / name))
        else:
            shutil.copy(tiny_base / "vocab.txt", root / name)
        transformers.AutoTokenizer.from_pretrained(root / name).save_pretrained(root / name)
    return {"bert": tiny_base} | {name: root / name for name in configs}


@pytest.fixture(scope="session")
def resources(tiny_base):
    from bench.resources.bundle import Resources
    from benchmarks.sides import find_supplies

    sources = {"encoder": str(tiny_base), "masked_lm": str(tiny_base), "synonyms": "demo"}
    sources["gate"] = str(tiny_base.parent / "gate")
    return Resources(find_supplies([*sources, "dictionary"], sources, None))


@pytest.fixture(autouse=True)
def only_built_in_plugins():
    """Forgets the plugins that a test registered."""
    yield
    from bench.registry.registry import Registry

    for registry in Registry.every:
        for name, plugin in list(registry.classes.items()):
            if not plugin.__module__.startswith("bench."):
                del registry.classes[name]
