"""How calibration encodes a pipeline's prompts."""

import pytest
import torch
import transformers
from tiny_pipelines import (
    calibrate,
    count_calls,
    errors,
    make,
    run,
    vae,
)

import chardiff
import chardiff.diffusers
from chardiff.diffusers._text import Encoded


def text_pipeline(name):
    """With a mock text encoder, which pads each batch to its longest prompt as Qwen-Image's does."""
    pipeline, texts = make(name), []
    encode = pipeline.encode_prompt

    def embed(prompts):
        texts.extend(prompts)
        longest = max(map(len, prompts))
        mask = torch.tensor([[k < len(prompt) for k in range(longest)] for prompt in prompts]).long()
        keys = torch.tensor([sum(prompt.encode()) % 97 / 20 for prompt in prompts])
        return (keys[:, None] * mask)[..., None].repeat(1, 1, 8), mask

    def encode_prompt(prompt, *arguments, **options):
        if prompt is None:
            return encode(None, *arguments, **options)
        embeds, mask = embed([prompt] if isinstance(prompt, str) else prompt)
        if name == "Flux":
            options |= {"prompt_embeds": embeds[:, :1].repeat(1, 16, 1), "pooled_prompt_embeds": embeds[:, 0]}
        else:
            options |= {"prompt_embeds": embeds, "prompt_embeds_mask": mask}
        return encode(None, *arguments, **options)

    pipeline.encode_prompt = encode_prompt
    return pipeline, texts


@pytest.mark.parametrize("name", ["Flux", "Qwen-Image"])
def test_text_is_encoded_once_and_each_sample_gets_its_own(name):
    pipeline, texts = text_pipeline(name)
    prompts, size = [f"prompt {'x' * k}" for k in range(32)], {"height": 64, "width": 96}
    scheduler = calibrate(pipeline, 2, prompt=prompts, batch=5, validate=True, **size)
    assert sorted(texts) == sorted([prompts[0], *prompts])
    embeds, *others = pipeline.encode_prompt(prompts, **({"prompt_2": None} if name == "Flux" else {}))
    given = {"pooled_prompt_embeds": others[0]} if name == "Flux" else {"prompt_embeds_mask": others[0]}
    direct = calibrate(pipeline, 2, prompt_embeds=embeds, batch=5, **given, **size)
    torch.testing.assert_close(
        *(run(pipeline, each, 2, prompt="new", **size) for each in (scheduler, direct))
    )


def test_a_text_pipeline_needs_no_prompts_decodes_nothing_and_says_what_it_gained(capsys):
    config = transformers.CLIPTextConfig(
        vocab_size=32,
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        bos_token_id=0,
        eos_token_id=2,
    )
    encoder = transformers.CLIPTextModel(config).eval()

    class Tokenizer:
        model_max_length = 4

        def tokenize(self, text):
            return []

        def __call__(self, texts, **options):
            texts = [texts] if isinstance(texts, str) else texts
            return transformers.BatchEncoding(
                {"input_ids": torch.tensor([[sum(text.encode()) % 29 + 3] * 3 + [2] for text in texts])}
            )

    pipeline = make("Stable Diffusion", text_encoder=encoder, tokenizer=Tokenizer(), vae=vae())
    decoded, encoded, stock = count_calls(pipeline.vae.decoder), count_calls(encoder), pipeline.scheduler
    scheduler = chardiff.diffusers.calibrate(
        pipeline, steps=5, negative_prompt="blurred", guidance_scale=2.0, count=64
    )
    assert (decoded, pipeline.scheduler) == ([], stock)
    assert len(encoded) < 20
    shown = capsys.readouterr()
    assert "model evaluations" in shown.err
    assert "5 steps: distance from the long run" in shown.out
    ours, plain = errors(
        pipeline, scheduler, prompt=["a", "b", "c"], negative_prompt=["blurred"] * 3, guidance_scale=2.0
    )
    assert ours < 0.5 * plain


def test_encoded_text_is_cut_along_the_axis_that_counts_the_prompts():
    def encode(prompts):
        values = torch.tensor(prompts)
        return (
            values.expand(2, -1),
            torch.cat([-values, values]),
            torch.arange(3),
            [value[None] for value in values],
            None,
        )

    single = Encoded(1)
    group = Encoded(3, single)
    single.recorder(encode)([1])
    group.recorder(encode)([1, 2, 3])
    torch.testing.assert_close(group.player([2, 0])(), encode([3, 1]))
