"""Trains on a folder of samples with DataLoader workers, and saves with torch.distributed.checkpoint."""

import json
import sys
import time
from pathlib import Path

import torch
import torch.distributed.checkpoint as checkpoint
from torch.utils.data import DataLoader, Dataset

EPOCHS, BATCH, STEP_TIME, SAVE_EVERY = 2, 4, 0.02, 12


class Samples(Dataset):
    def __init__(self, folder):
        self.paths = sorted(folder.iterdir())

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        data = self.paths[index].read_bytes()
        return torch.frombuffer(bytearray(data[:1024]), dtype=torch.uint8).float(), len(data)


def main(data, saves):
    model = torch.nn.Linear(1024, 1024)
    loader = DataLoader(Samples(data), BATCH, shuffle=True, num_workers=2)
    read = steps = 0
    for _ in range(EPOCHS):
        for inputs, sizes in loader:
            model(inputs).sum().backward()
            time.sleep(STEP_TIME)
            read, steps = read + int(sizes.sum()), steps + 1
            if steps % SAVE_EVERY == 0:
                checkpoint.save(model.state_dict(), checkpoint_id=saves / f"step-{steps}", no_dist=True)
    written = sum(path.stat().st_size for path in saves.rglob("*") if path.is_file())
    print(json.dumps({"read": read, "written": written, "steps": steps}))


if __name__ == "__main__":
    torch.set_num_threads(1)
    main(Path(sys.argv[1]), Path(sys.argv[2]))
