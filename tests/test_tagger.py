from pathlib import Path

from bench.data.catalog import DATASETS
from bench.data.load import load_dataset
from bench.resources.builtin.tagger import Tagger
from bench.resources.finder import Finder
from bench.resources.nltk_data import find_nltk_data
from bench.text import words_of


def test_tags_are_nltks(shared_data, monkeypatch):
    import nltk

    monkeypatch.setattr(nltk.data, "path", [str(shared_data.resolve() / "nltk_data")])
    tagger = Tagger(
        *(find_nltk_data(kind, Finder(Path(), shared_data)).path for kind in ("tagger", "tag_map"))
    )
    for example in load_dataset(DATASETS["ag_news"], data_dir=shared_data, for_training=False).test[:150]:
        words = words_of(example.fields[0])[:20]
        assert [tagger.tag(words, at) for at in range(len(words))] == [
            tag for _, tag in nltk.pos_tag(words, "universal")
        ]
