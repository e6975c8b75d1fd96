"""What the defenses are checked against."""

import math

import torch
import transformers
from helpers import demo_examples

TEXTS = [(each.fields[0], "It was good.") for each in demo_examples()[:6]]
LABELS = [each.label for each in demo_examples()[:6]]


class Plain:
    """The methods written out on the library's model, a step at a time."""

    def __init__(self, folder):
        self.hf = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
        self.tokenizer = tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        self.inputs = tokenizer(*map(list, zip(*TEXTS, strict=True)), padding=True, return_tensors="pt")
        self.ids, self.mask = self.inputs.pop("input_ids"), self.inputs["attention_mask"]

    def start(self, size):
        noise = torch.empty(*self.ids.shape, 32).uniform_(-1, 1) * self.mask[..., None]
        return torch.stack(
            [row * size / math.sqrt(32 * used.sum()) for row, used in zip(noise, self.mask, strict=True)]
        )

    def forward(self, delta):
        embeddings = self.hf.get_input_embeddings()(self.ids) + delta.requires_grad_()
        return self.hf(
            inputs_embeds=embeddings, labels=torch.tensor(LABELS), output_hidden_states=True, **self.inputs
        )

    def ascend(self, delta, gradient, size, bound):
        rows = [
            row + size * slope / slope.norm() for row, slope in zip(delta.detach(), gradient, strict=True)
        ]
        return torch.stack(
            [row * bound / row.norm() if bound and row.norm() > bound else row for row in rows]
        )

    def assert_same_gradients(self, model):
        torch.nn.utils.clip_grad_norm_(self.hf.parameters(), 1.0)
        with model.with_head(model.head) as ours:
            for name, parameter in self.hf.named_parameters():
                torch.testing.assert_close(
                    ours.get_parameter(name).grad, parameter.grad, atol=1e-5, rtol=1e-3
                )
