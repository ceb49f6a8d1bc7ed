"""Exports distilgpt2 to TOSA, with an input of 16 tokens and PyTorch's logits. Needs torch-mlir and transformers.

python benchmarks/export_distilgpt2.py DIR
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch_mlir import fx
from transformers import AutoModelForCausalLM

TOKENS = [464, 2068, 7586, 21831, 18045, 625, 262, 16931, 3290, 290, 788, 4539, 656, 262, 8222, 13]


class Logits(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2", attn_implementation="eager")

    def forward(self, tokens):
        return self.model(tokens, use_cache=False).logits


def main():
    folder, network, tokens = Path(sys.argv[1]), Logits().eval(), torch.tensor([TOKENS])
    folder.mkdir(exist_ok=True)
    np.save(folder / "input_0.npy", tokens.numpy())
    np.save(folder / "expected_0.npy", network(tokens).detach().numpy())
    with (folder / "model.mlir").open("w") as file:
        fx.export_and_import(network, tokens, output_type="tosa").operation.print(file=file)


if __name__ == "__main__":
    main()
