"""Lets cobatch drive a Hugging Face transformers model, step by step. See docs/protocol.md.

    command = ["python3", "-m", "cobatch.transformers_adapter", "CHECKPOINT", "--dtype", "bfloat16"]

It needs nothing else of the package. For another engine, copy it and rewrite `Engine`.
"""

import argparse
import hashlib
import inspect
import json
import os
import re
import sys
from typing import Any

import torch
import transformers

Message = dict[str, Any]


def digest(values: torch.Tensor) -> str | None:
    data = values.float().cpu().numpy().tobytes()
    return hashlib.blake2b(data, digest_size=16).hexdigest() if values.isfinite().all() else None


class Engine:
    def __init__(self, checkpoint: str, dtype: str, device: str, attention: str | None) -> None:
        self.checkpoint = checkpoint
        loader: Any = transformers.AutoModelForCausalLM
        self.model = loader.from_pretrained(checkpoint, dtype=dtype, attn_implementation=attention).to(device).eval()
        renamed = "cache" in inspect.signature(self.model.forward).parameters
        self.cache_argument = "cache" if renamed else "past_key_values"
        self.caches: dict[int, list[torch.Tensor]] = {}  # by request, then layer; keys and values in turn
        self.outputs: dict[str, torch.Tensor] = {}  # of the last pass, in the order in which the modules ended
        for name, module in self.model.named_modules():
            # An expert's rows follow the routing, and not the batch.
            if name and ".experts." not in name and module is not self.model.get_output_embeddings():
                module.register_forward_hook(lambda _module, _input, output, name=name: self.keep(name, output))
        first, second = self.modules_by_token(2, 3), self.modules_by_token(5, 7)
        self.points = [name for name in first if name in second]

    def keep(self, name: str, output: object) -> None:
        first = output[0] if isinstance(output, tuple) else output
        if isinstance(first, torch.Tensor) and first.is_floating_point():
            self.outputs[name] = first.clone()  # later modules may change it in place

    def modules_by_token(self, batch: int, width: int) -> list[str]:
        """Those whose output has a row for each token of such a batch."""
        self.forward([{"request": n, "position": 0, "tokens": [0] * width, "logits": 1} for n in range(batch)])
        shapes = {name: tuple(output.shape) for name, output in self.outputs.items()}
        return [name for name, shape in shapes.items() if shape[:2] == (batch, width) or shape[:1] == (batch * width,)]

    def forward(self, rows: list[Message]) -> list[torch.Tensor]:
        """One pass. Caches are padded on the left and new tokens on the right, so that no request has a hole."""
        past, width = max(row["position"] for row in rows), max(len(row["tokens"]) for row in rows)
        tokens, positions = torch.zeros((2, len(rows), width), dtype=torch.long)
        mask = torch.zeros((len(rows), past + width), dtype=torch.long)
        for n, row in enumerate(rows):
            count = len(row["tokens"])
            tokens[n, :count] = torch.tensor(row["tokens"])
            positions[n, :count] = row["position"] + torch.arange(count)
            mask[n, past - row["position"] : past + count] = 1
        wanted = [range(len(row["tokens"]) - row["logits"], len(row["tokens"])) for row in rows]
        columns = sorted({column for span in wanted for column in span}) or [0]

        cache, device = self.gather(rows, past), self.model.device
        self.outputs.clear()
        logits = self.model(
            input_ids=tokens.to(device),
            position_ids=positions.to(device),
            attention_mask=mask.to(device),
            logits_to_keep=torch.tensor(columns, device=device),
            use_cache=True,
            **{self.cache_argument: cache},
        ).logits
        if cache.get_seq_length() != past + width:
            raise RuntimeError("the model did not use the cache that it was given")
        for n, row in enumerate(rows):
            own = slice(past - row["position"], past + len(row["tokens"]))
            self.caches[row["request"]] = [
                half[n, :, own] for layer in cache.layers for half in (layer.keys, layer.values)
            ]
        return [logits[n, [columns.index(column) for column in span]] for n, span in enumerate(wanted)]

    def gather(self, rows: list[Message], past: int) -> transformers.DynamicCache:
        cache = transformers.DynamicCache()
        if past == 0:
            return cache
        longest = self.caches[max(rows, key=lambda row: row["position"])["request"]]
        halves = [half.new_zeros((len(rows), half.shape[0], past, half.shape[2])) for half in longest]
        for n, row in enumerate(rows):
            for half, own in zip(halves, self.caches.get(row["request"], []), strict=False):
                half[n, :, past - row["position"] :] = own[:, : row["position"]]
        for layer in range(len(halves) // 2):
            cache.update(halves[2 * layer], halves[2 * layer + 1], layer)
        return cache

    def hello(self, _message: Message) -> Message:
        config = self.model.config.get_text_config()
        layers = [re.search(r"\.(\d+)(\.|$)", name) for name in self.points]
        return {
            "protocol": 1,
            "model": self.checkpoint,
            "vocab": config.vocab_size,
            "max_positions": getattr(config, "max_position_embeddings", None),
            "points": [
                {"op": name, "layer": layer and int(layer[1])} for name, layer in zip(self.points, layers, strict=True)
            ],
        }

    def tokenize(self, message: Message) -> Message:
        return {"tokens": transformers.AutoTokenizer.from_pretrained(self.checkpoint).encode(message["text"])}

    def reset(self, _message: Message) -> Message:
        self.caches.clear()
        return {}

    def step(self, message: Message) -> Message:
        rows = message["rows"]
        logits = self.forward(rows)
        width = max(len(row["tokens"]) for row in rows)
        outputs = [self.outputs[name].reshape(len(rows), width, -1) for name in self.points]
        replies: list[Message] = []
        for n, row in enumerate(rows):
            replies.append({"logits": [values.float().cpu().numpy().tobytes().hex() for values in logits[n]]})
            if row["watch"]:
                replies[n]["hashes"] = [[digest(output[n, i]) for output in outputs] for i in range(len(row["tokens"]))]
        return {"rows": replies}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checkpoint")
    parser.add_argument("--dtype", default="auto", help="such as float32 (default: the checkpoint's)")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--attention", help="such as eager or sdpa (default: as transformers chooses)")
    arguments = parser.parse_args()

    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints must stay out of the replies
    engine = None
    with torch.no_grad():
        for line in sys.stdin:
            try:
                engine = engine or Engine(**vars(arguments))
                message = json.loads(line)
                ops = {"hello": engine.hello, "tokenize": engine.tokenize, "reset": engine.reset, "step": engine.step}
                reply = ops[message["op"]](message)
            except Exception as error:
                reply = {"error": f"{type(error).__name__}: {error}"}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
