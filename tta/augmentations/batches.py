"""The batch transforms that source training and test-time training share."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.nn.functional as F
from torch import Tensor


@contextmanager
def seeded_globally(seed: int) -> Iterator[None]:
    """For torchvision and new layers, which draw from the global generator. It is put back."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def crop_and_flip(images: Tensor, padding: int, generator: torch.Generator) -> Tensor:
    """For each of N × C × H × W images, a random crop after zero padding, and a random mirror."""
    count, _, height, width = images.shape
    top, left = torch.randint(2 * padding + 1, (2, count, 1), generator=generator)
    mirrored = torch.rand(count, 1, generator=generator) < 0.5
    rows, columns = top + torch.arange(height), left + torch.arange(width)
    columns = torch.where(mirrored, columns.flip(1), columns)
    each, rows, columns = (
        index.to(images.device, non_blocking=True) for index in (torch.arange(count), rows, columns)
    )
    padded = F.pad(images, (padding,) * 4)
    crops = padded[each[:, None, None], :, rows[:, :, None], columns[:, None, :]]
    return crops.permute(0, 3, 1, 2)


def crop_and_jitter(images: Tensor, generator: torch.Generator) -> Tensor:
    """The augmentation usual on PACS, drawn anew for each of N × 3 × H × W images."""
    from torchvision.transforms import v2

    transform = v2.Compose(
        [
            v2.RandomResizedCrop(tuple(images.shape[2:]), scale=(0.7, 1.0)),
            v2.RandomHorizontalFlip(),
            v2.ColorJitter(0.3, 0.3, 0.3, 0.3),
            v2.RandomGrayscale(),
        ]
    )
    with seeded_globally(int(torch.randint(2**31, (), generator=generator))):
        return torch.stack([transform(image) for image in images])


def rotate(images: Tensor, turns: Tensor) -> Tensor:
    """Turn square image i by `turns[i]` quarter turns anticlockwise."""
    rotated = images.clone()
    for k in (1, 2, 3):
        rotated.copy_(images.rot90(k, (2, 3)).where(turns.view(-1, 1, 1, 1) == k, rotated))
    return rotated
