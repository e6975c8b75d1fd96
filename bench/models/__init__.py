"""The neural networks: victims, the sentence encoder and the language models."""
