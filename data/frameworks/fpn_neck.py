"""Traces a small feature-pyramid neck, twice: python fpn_neck.py FOLDER. It needs PyTorch."""

import sys
from pathlib import Path

import torch
from torch import nn


class Neck(nn.Module):
    """Joins a fine level, 69 wide, to a coarse one, 35 wide."""

    def __init__(self, pool: nn.Module) -> None:
        super().__init__()
        self.lateral = nn.Conv2d(3, 4, 1)
        self.stride = nn.Conv2d(3, 4, 3, stride=2, padding=1)
        self.down = nn.Sequential(nn.ReLU(), pool)
        self.smooth = nn.Conv2d(4, 4, 3, padding=1)
        self.fuse = nn.Conv2d(8, 4, 1)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        fine = self.down(self.lateral(image))
        coarse = self.stride(image)
        joined = torch.cat([torch.sigmoid(fine), self.smooth(coarse)], dim=1)
        return torch.relu(self.fuse(joined))


def main(folder: Path) -> None:
    for name, ceil_mode in (("neck.pt", True), ("neck-floor.pt", False)):
        torch.manual_seed(0)
        neck = Neck(nn.MaxPool2d(2, stride=2, padding=1, ceil_mode=ceil_mode)).eval()
        torch.jit.trace(neck, torch.rand(1, 3, 69, 69)).save(str(folder / name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
