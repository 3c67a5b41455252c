"""Small models whose step takes some 20 ms, and their data."""

import torch
import troubles
from torch import nn

WIDTH, BATCH = 256, 32


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(WIDTH, 16 * 96)
        self.layer = nn.TransformerEncoderLayer(96, 4, 384, batch_first=True)
        self.head = nn.Linear(96, 10)

    def forward(self, rows):
        return self.head(self.layer(self.project(rows).view(-1, 16, 96)).mean(1))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(8, 128)
        self.head = nn.Linear(128, 10)

    def forward(self, rows):
        state = None
        for piece in rows.split(8, 1):
            state = self.cell(piece, state)
        return self.head(state)


def convolutions():
    layers = [nn.Unflatten(1, (1, 16, 16)), nn.Conv2d(1, 48, 3), nn.ReLU(), nn.Conv2d(48, 96, 3)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(96, 10))


def dense():
    layers = [nn.Linear(WIDTH, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(1024, 10))


def make(name):
    model = {"dense": dense, "conv": convolutions, "attention": Attention, "gru": Recurrent}[name]()
    troubles.MODEL[:] = model, torch.randn(BATCH, WIDTH)
    return model


class Rows(torch.utils.data.Dataset):
    def __init__(self, plan, batches):
        self.plan, self.size = plan, batches * BATCH

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        if index % BATCH == 0:
            self.plan.at("item", index // BATCH)
        return {"rows": torch.randn(WIDTH), "labels": index % 10}

    def collate(self, items):
        self.plan.at("collate")
        return torch.utils.data.default_collate(items)

    def loader(self):
        workers = self.plan.options.workers
        return torch.utils.data.DataLoader(
            self, BATCH, num_workers=workers, collate_fn=self.collate
        )


def loss_of(model, batch):
    return nn.functional.cross_entropy(model(batch["rows"]), batch["labels"])
