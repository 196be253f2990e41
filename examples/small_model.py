"""Three training steps of a small model, for `gpuvendor record`."""

import torch
from torch import nn

WIDTH, HEADS = 256, 4


class Captioner(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(3, 32, 3, padding=1)
        self.patches = nn.Conv2d(32, WIDTH, 8, stride=8)
        self.words = nn.Embedding(1000, WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)

    def forward(self, images: torch.Tensor, text: torch.Tensor) -> torch.Tensor:
        patches = self.patches(self.stem(images).relu()).flatten(2).mT
        tokens = torch.cat([patches, self.words(text)], dim=1)
        q, k, v = self.qkv(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        return nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


device = "cuda" if torch.cuda.is_available() else "cpu"
model = Captioner().to(device, torch.bfloat16, memory_format=torch.channels_last)
for _ in range(3):
    images = torch.randn(8, 3, 64, 64, device=device, dtype=torch.bfloat16)
    model(images, torch.randint(1000, (8, 36), device=device)).square().mean().backward()
