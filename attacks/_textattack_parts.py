"""Building a TextAttack recipe with the grid's resources in place of those that it would download."""

import importlib.util
import io
import logging
import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import IO, Any
from unittest import mock

from bench import BenchError

INSTALL_HINT = (
    'TextAttack is not installed: run `pip install ".[textattack]"` in the project\'s folder. '
    "It needs transformers 4, so give it an environment of its own"
)


@contextmanager
def _nltk_with(stop_words: Callable[[], Collection[str]]) -> Iterator[None]:
    import nltk

    corpus = SimpleNamespace(words=lambda language="english": list(stop_words()))
    with mock.patch.object(nltk, "download"), mock.patch.dict(vars(nltk.corpus), stopwords=corpus):
        yield


def import_textattack() -> Any:
    """Imports it without the downloads that its first import starts."""
    if "textattack" not in sys.modules:
        if importlib.util.find_spec("textattack") is None:
            raise BenchError(INSTALL_HINT)
        # It would note in its cache that it has made those downloads, so it meets another one first.
        cache = os.environ.get("TA_CACHE_DIR", str(Path("~/.cache/textattack").expanduser()))
        importlib.import_module("datasets")  # or it would keep its files in that other one too
        logging.disable(logging.INFO)
        try:
            with (
                _nltk_with(tuple),
                TemporaryDirectory() as other,
                mock.patch.dict(os.environ, TA_CACHE_DIR=other),
            ):
                importlib.import_module("textattack").shared.utils.install.TEXTATTACK_CACHE_DIR = cache
        finally:
            logging.disable(logging.NOTSET)
        sys.modules["textattack"].shared.logger.setLevel(logging.ERROR)
    return sys.modules["textattack"]


def _table_embedding(table: Callable[[], Mapping[str, Sequence[str]]]) -> Any:
    """A word stands for its own index. The table holds no distances: its neighbours pass, and others fail."""

    class TableEmbedding(import_textattack().shared.AbstractWordEmbedding):  # type: ignore[misc]
        def word2index(self, word: str) -> str:
            if word not in table():
                raise KeyError(word)
            return word

        def index2word(self, index: str) -> str:
            return index

        def nearest_neighbours(self, index: str, topn: int) -> Sequence[str]:
            return table()[index][:topn]

        def get_cos_sim(self, a: str, b: str) -> float:
            return float(a == b or b in table()[a])

        def get_mse_dist(self, a: str, b: str) -> float:
            return 2 - 2 * self.get_cos_sim(a, b)

        def __getitem__(self, index: str) -> None:
            raise BenchError("it needs word vectors, and the synonyms are a neighbour table")

    return TableEmbedding()


def _open_or_empty(path: str, mode: str, encoding: str) -> IO[str]:
    return Path(path).open(mode, encoding=encoding) if Path(path).exists() else io.StringIO()


def _refuse_download(url: str, *_: Any, **__: Any) -> None:
    raise BenchError(
        f"it needs {Path(url).name} from TextAttack's server: run it in TextAttack once to cache that"
    )


@contextmanager
def without_downloads() -> Iterator[None]:
    with mock.patch.object(import_textattack().shared.utils.install, "http_get", _refuse_download):
        yield


def build_with(
    build: Callable[[], Any],
    synonyms: Callable[[], Mapping[str, Sequence[str]]],
    stop_words: Callable[[], Collection[str]],
    encode: Callable[[list[str]], Any],
    tag: Callable[[list[str], int], str] | None,
) -> tuple[Any, list[str]]:
    """The attack, and the kinds of resource that were put in. With no `tag`, it keeps its own tagger."""
    textattack = import_textattack()
    encoders = textattack.constraints.semantics.sentence_encoders
    homoglyphs = textattack.transformations.word_swaps.word_swap_homoglyph_swap
    used = []

    def noting(kind: str, value: Callable[[], Any]) -> Callable[[], Any]:
        def supply() -> Any:
            used.append(kind)
            return value()

        return supply

    def plain_encoder(
        self: Any, threshold: float = 0.7, metric: str = "cosine", model_name: str = "", **rest: Any
    ) -> None:
        encoders.SentenceEncoder.__init__(self, threshold=threshold, metric=metric, **rest)

    embedding = staticmethod(noting("synonyms", lambda: _table_embedding(synonyms)))
    with (
        without_downloads(),
        _nltk_with(noting("stop_words", stop_words)),
        mock.patch.object(textattack.shared.WordEmbedding, "counterfitted_GLOVE_embedding", embedding),
        # The 0.3.11 wheel lacks a file that this module opens, though only `bad-characters` uses its content.
        mock.patch.object(homoglyphs, "open", _open_or_empty, create=True),
        mock.patch.object(encoders.SBERT, "__init__", plain_encoder),
    ):
        attack = build()
    for constraint in attack.constraints:
        if isinstance(constraint, encoders.SentenceEncoder) and type(constraint).__module__.startswith(
            "textattack."
        ):
            used.append("encoder")
            constraint.encode = encode
            constraint.model = SimpleNamespace(encode=encode)
        elif tag and isinstance(constraint, textattack.constraints.grammaticality.PartOfSpeech):
            used.append("tagger")
            constraint._get_pos = lambda before, word, after: tag(
                words := [*before, word, *after], words.index(word)
            )
    return attack, list(dict.fromkeys(used))
