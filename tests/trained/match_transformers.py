"""Compares cobatch with transformers in float32 on a trained checkpoint. Needs torch and a download, so CI skips it.

usage: match_transformers.py ORG/NAME [COBATCH]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

CHAT = [{"role": "user", "content": "What is the capital of France?"}]
STEPS = 8


def main(name, cobatch="build/cobatch"):
    folder = snapshot_download(name, allow_patterns=["*.json", "*.safetensors", "*.txt"])
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "out.json")
        request = ["--model", folder, "--tokens", str(tokens[0].tolist()), "--max-tokens", str(STEPS)]
        subprocess.run([cobatch, "generate", *request, "--logits", "--json", output], check=True)
        ours = json.loads(output.read_text())

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    both = torch.cat([tokens, torch.tensor([ours["generated"][:-1]])], dim=1)
    logits = model(both).logits[0]
    exact, greedy = logits[: tokens.shape[1]], logits[-STEPS:].argmax(1).tolist()

    def errors(found):
        relative = (found - exact).norm(dim=1) / exact.norm(dim=1)
        return relative.median().item(), relative.max().item()

    ours_error = errors(torch.tensor(ours["logits"]))
    own_error = errors(model.bfloat16()(tokens).logits[0].float())
    print(f"relative L2 error over {len(exact)} positions, against transformers in float32 (median, worst)")
    print("  cobatch               {:.4f}  {:.4f}".format(*ours_error))
    print("  transformers in bf16  {:.4f}  {:.4f}".format(*own_error))
    print(f"greedy tokens equal: {greedy == ours['generated']}; {tokenizer.decode(ours['generated'])!r}")
    return 0 if greedy == ours["generated"] and ours_error[1] < own_error[1] else 1


if __name__ == "__main__":
    with torch.no_grad():
        sys.exit(main(*sys.argv[1:]))
