from typing import Literal

from bench import Target, Text, register_attack

from .textfooler import TextFooler


@register_attack(
    "textfooler-loose", title="TextFooler (loose)", paper="Jin et al. 2020, Is BERT Really Robust?"
)
class LooseTextFooler(TextFooler):
    """TextFooler with looser filters: what the Subspace Defense authors' code runs as "BERT-Attack".

    Its window is compared with the original, on short texts too. The authors apply no floor to the
    cosine between words, whereas the neighbour table here stops at 0.5.
    """

    stop_words: Literal["nltk", "textfooler"] = "nltk"
    min_similarity: float = 0.2

    async def similarities(self, target: Target, current: Text, index: int, words: list[str]) -> list[float]:
        return await self.window_similarities(target, target.text, current, index, words)
