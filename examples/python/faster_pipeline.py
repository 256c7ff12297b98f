import sys
import tempfile

import torch

import chardiff.diffusers

sys.path.append("examples/models/wardrobe")  # Run this from the top of the checkout.
import wardrobe

pipeline = wardrobe.pipeline()  # Or DiffusionPipeline.from_pretrained(...)
call = {"guidance_scale": 4, **wardrobe.arguments()}  # What you pass to it besides the prompt.

# 8 long runs make this quick. Leave out count for the best fit.
scheduler = chardiff.diffusers.calibrate(pipeline, steps=5, prompt=wardrobe.PROMPTS[::7], count=8, **call)

with tempfile.TemporaryDirectory() as folder:  # The folder is all that you need to share.
    scheduler.save_pretrained(folder)
    pipeline.scheduler = chardiff.diffusers.CalibratedScheduler.from_pretrained(folder)

generator = torch.Generator().manual_seed(0)
latents = pipeline("a blue dress against sand", num_inference_steps=5, generator=generator, **call).frames
image = wardrobe.decode(latents)  # Of shape (1, 3, 32, 32), in [-1, 1].
