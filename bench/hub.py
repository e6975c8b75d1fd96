"""What downloads of models and of datasets from the Hugging Face Hub both need."""

LONGEST_TIMEOUT = 86_400  # seconds. The Hub client's connections overflow on a setting of many days


def cap_timeout() -> None:
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_TIMEOUT)
