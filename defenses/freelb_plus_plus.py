from typing import ClassVar

from bench import register_defense, setting

from .freelb import FreeLB


@register_defense(
    "freelb-plus-plus", title="FreeLB++", paper="Li et al. 2021, Searching for an Effective Defender"
)
class FreeLBPlusPlus(FreeLB):
    """FreeLB with many more steps and no bound on the perturbation (Li et al. 2021).

    The steps are the authors' for AG News. They take 10 on IMDB.
    """

    is_replayable: ClassVar[bool] = True

    steps: int = setting(30, ge=1)
