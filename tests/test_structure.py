"""The rules of docs/architecture.md that import-linter cannot check, and the examples of docs/records.md."""

import ast
import json
import re
import tomllib
from collections import Counter

import pytest
import torch
from helpers import ROOT

from bench.models import packed
from bench.plugins.attack import ATTACKS
from bench.plugins.defense import DEFENSES
from bench.records.manifest import Manifest
from bench.records.shards import JobResult, Record
from bench.registry.validation import validated
from bench.threat.protocol import PROTOCOLS

SOURCES = {
    path.relative_to(ROOT / "bench").as_posix(): path.read_text() for path in (ROOT / "bench").rglob("*.py")
}
RECORDS_PAGE = (ROOT / "docs" / "records.md").read_text()


def test_a_class_name_has_one_meaning():
    names = Counter(
        node.name
        for text in SOURCES.values()
        for node in ast.parse(text).body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_records_package_reads_and_writes_stored_json():
    users = {name for name, text in SOURCES.items() if re.search(r"\b(read_json|as_json)\(", text)}
    assert {name for name in users if not name.startswith("records/")} == {"render/data_files.py"}


def test_the_language_model_is_known_to_few_files():
    texts = SOURCES | {path.name: path.read_text() for path in (ROOT / "bench").rglob("*.toml")}
    knowing = [name for name, text in texts.items() if re.search(r"(?<![a-z_])lm(\b|_[cer])", text)]
    assert len(knowing) <= 5, knowing


@pytest.mark.parametrize(
    ("private", "home"),
    [
        ("ray._private", "execution/cluster.py"),
        ("mkldnn._", "models/packed.py"),
        ("_get_features", "resources/builtin/tagger.py"),
        ("._forward_hooks", "models/structure.py"),
    ],
)
def test_another_librarys_private_name_has_one_home(private, home):
    assert [name for name, text in SOURCES.items() if private in text] == [home]


@pytest.mark.skipif(not packed.HAS_ONEDNN, reason="needs oneDNN")
@pytest.mark.parametrize("gelu", [False, True])
def test_onednns_private_product_is_the_public_one(gelu):
    layer, rows = torch.nn.Linear(24, 40).requires_grad_(False), torch.randn(48, 24)
    expected = torch.nn.functional.gelu(layer(rows)) if gelu else layer(rows)
    torch.testing.assert_close(
        packed.onednn_linear(rows, packed.onednn_weight(layer.weight), layer.bias, gelu), expected
    )


def test_the_documented_manifest_is_a_whole_and_real_one():
    content = json.loads(re.findall(r"```json\n(.*?)```", RECORDS_PAGE, re.DOTALL)[0])
    assert content.pop("format") == 1
    manifest = Manifest.model_validate(content)
    assert manifest.model_dump(mode="json") == content
    assert dict(manifest.protocol) == vars(PROTOCOLS["standard"])
    for registry, users in (DEFENSES, manifest.rows), (ATTACKS, manifest.attacks.values()):
        for each in (each for each in users if each.plugin):
            assert validated(registry.get(each.plugin), each.settings, "docs")


@pytest.mark.parametrize(("heading", "model"), [("A record", Record), ("A job's result", JobResult)])
def test_the_documented_fields_are_the_models(heading, model):
    section = RECORDS_PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    documented = [
        name
        for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
        for name in re.findall(r"\w+", cell)
    ]
    assert sorted(documented) == sorted(model.__dataclass_fields__)


def test_the_citation_and_the_changelog_name_the_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
