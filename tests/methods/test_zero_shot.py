"""Zero-shot models, models of text, and what a method may ask of its model."""

import pytest
import torch
import torch.nn.functional as F
from commands import example_in
from helpers import BATCHES, changed, replay, state_of, trained_toy
from torch import nn
from torchvision.transforms import v2

import tta

X = BATCHES[:3, :16]
SMALL = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}


class Multiplied(nn.Module):
    def __init__(self, product):
        super().__init__()
        self.body, self.product = trained_toy()[:-1], product
        self.register_buffer("vectors", trained_toy()[-1].weight.detach())

    def forward(self, images):
        return self.product(self.body(images), self.vectors)


@pytest.mark.parametrize("method", ["aea", "t3a"])
@pytest.mark.parametrize(
    "product",
    [lambda f, w: f @ w.T * 2, lambda f, w: F.linear(f, 2 * w), lambda f, w: 2 * w.mm(f.t()).t()],
)
def test_class_vectors_are_a_linear_layer(method, product):
    linear = trained_toy()
    linear[-1].weight.data *= 2
    linear[-1].bias = None
    found, expected = (replay(tta.adapt(m, method), X) for m in (Multiplied(product), linear))
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=1e-3)


class WholeClip(nn.Module):
    def __init__(self, clip, prompts):
        super().__init__()
        self.clip, self.prompts = clip, prompts

    def forward(self, images):
        return self.clip(pixel_values=images, **self.prompts).logits_per_image


@pytest.mark.parametrize("classes", [2, 6])  # as many as the first pass has images; as features
@pytest.mark.parametrize("options", [{"method": "t3a"}, {"method": "aea", "trainable": "all"}])
def test_clip_adapts_only_its_image_side(classes, options):
    from transformers import CLIPConfig, CLIPModel

    vision = SMALL | {"image_size": 8, "patch_size": 4}
    clip = CLIPModel(CLIPConfig(text_config=SMALL, vision_config=vision, projection_dim=6)).eval()
    prompts = {"input_ids": torch.randint(1000, (classes, 4))}
    prompts["input_ids"][:, -1] = clip.config.text_config.eos_token_id
    exec(example_in("adapting.md", "ZeroShot"), guide := {"torch": torch, "nn": nn})
    whole, as_in_guide = WholeClip(clip, prompts), guide["ZeroShot"](clip, prompts)
    adapter = tta.adapt(whole, **options)
    logits = replay(adapter, X)
    moved = {name.split(".")[1] for name in changed(state_of(whole), adapter.model)}
    assert moved == ({"vision_model", "visual_projection"} if "trainable" in options else set())
    twin = replay(tta.adapt(as_in_guide, **options), X)
    assert logits.argmax(2).equal(twin.argmax(2))  # T3A's have the scale of the features


def test_token_ids_are_refused_with_a_wrapper_that_works():
    from transformers import BertConfig, BertForSequenceClassification

    model = BertForSequenceClassification(BertConfig(**SMALL, vocab_size=50, num_labels=5)).eval()
    inputs = {"input_ids": torch.randint(50, (8, 7)), "attention_mask": torch.ones(8, 7).long()}
    inputs["attention_mask"][0, 4:] = 0
    adapter, messages = tta.adapt(model, "tent"), set()
    for arguments, keywords in [([inputs["input_ids"]], {}), ([inputs], {}), ([], inputs)]:
        with pytest.raises(ValueError, match="no token ids or keyword inputs") as refusal:
            adapter(*arguments, **keywords)
        messages.add(str(refusal.value))
    (message,) = messages
    exec(message.partition("\n")[2], names := {"torch": torch, "tta": tta, "model": model} | inputs)
    torch.testing.assert_close(names["logits"], model(**inputs).logits)


@pytest.mark.parametrize("classes", [None, [[1, 2], 7]])
def test_classify_is_the_models_last_layer(classes):
    class Again(tta.Method):
        def __call__(self, images):
            return self.forward(images) - self.classify(self.features)

    for model in (trained_toy(), Multiplied(lambda f, w: 3 * f @ w.T - 1)):
        assert tta.adapt(model, Again, classes=classes)(X[0]).abs().max() < 1e-4


def test_augmented_works_on_pixels_with_seeded_draws():
    class Jittered(tta.Method):
        def __call__(self, images):
            self.log["inverted"] = self.augmented(images, v2.functional.invert).mean()
            return self.forward(self.augmented(images, v2.ColorJitter(0.5)))

    (adapter := tta.adapt(trained_toy(), Jittered, mean=0.25, std=0.5))(torch.zeros(4, 3, 8, 8))
    assert adapter.log["inverted"] == 1  # the pixel 0.25 becomes 0.75
    assert tta.check_method(Jittered, long_stream=0)
