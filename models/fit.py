"""Fits one of the neural models to a tensor file, and exports it as ONNX: fit.py [INPUT_FOLDER OUTPUT_FOLDER]

It needs only PyTorch, and uses CUDA if that is available. The input folder holds tensors.safetensors. If it also holds
initial.pt, fitting continues from those weights. Without arguments, the folders are those of a SageMaker training job.
"""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from unittest import mock

import torch
from network import Network, Tensors

TYPES = {"F32": torch.float32, "U8": torch.uint8}
CHECKED_ROWS = 8
SECONDS_BETWEEN_REPORTS = 10


def read_tensors(path: Path) -> tuple[Tensors, dict[str, str]]:
    """Reads a safetensors file, without needing that package. Returns the tensors and the settings in its metadata."""
    data = bytearray(path.read_bytes())
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.loads(data[8:start])
    settings = header.pop("__metadata__")
    tensors = {}
    for name, entry in header.items():
        first, end = entry["data_offsets"]
        values = memoryview(data)[start + first : start + end]
        tensors[name] = torch.frombuffer(values, dtype=TYPES[entry["dtype"]]).reshape(entry["shape"])
    return tensors, settings


def fit(network: Network, tensors: Tensors, steps: int) -> None:
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    # A warm-up of exactly one step would make the scheduler divide by zero.
    warm_up = 0.2 if steps == 10 else 0.1
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, network.learning_rate, steps, pct_start=warm_up)
    last_report = time.monotonic()
    losses = []
    for step in range(1, steps + 1):
        loss = network.loss(tensors)
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step == steps or time.monotonic() > last_report + SECONDS_BETWEEN_REPORTS:
            print(f"step {step} of {steps}: loss {sum(losses) / len(losses):.4f}", file=sys.stderr)
            last_report = time.monotonic()
            losses = []


def export(network: Network, example: torch.Tensor, path: Path) -> None:
    # The exporter wants the onnx package only to look for custom functions, and there are none.
    with mock.patch.dict(sys.modules, onnx=mock.MagicMock()):
        torch.onnx.export(
            network,
            (example,),
            str(path),
            input_names=["features"],
            output_names=["outputs"],
            dynamic_axes={"features": {0: "rows"}, "outputs": {0: "rows"}},
            opset_version=17,
            dynamo=False,
        )


def main(source: Path, target: Path) -> None:
    began = time.monotonic()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tensors, settings = read_tensors(source / "tensors.safetensors")
    torch.manual_seed(int(settings["seed"]))
    torch.set_flush_denormal(True)
    # The networks are too small to gain from more threads. With one, the same seed always gives the same weights.
    torch.set_num_threads(1)
    torch.backends.cudnn.allow_tf32 = False
    module, _, name = settings["network"].rpartition(".")
    network: Network = getattr(importlib.import_module(module), name)(settings)
    if (source / "initial.pt").exists():
        network.load_state_dict(torch.load(source / "initial.pt", weights_only=True))
    fit(network.to(device), {name: tensor.to(device) for name, tensor in tensors.items()}, int(settings["steps"]))

    # The report holds a few outputs from the device that did the fitting. The caller checks ONNX Runtime against them.
    example = tensors["features"][:CHECKED_ROWS]
    report = {
        "device": torch.cuda.get_device_name() if device == "cuda" else "CPU",
        "seconds": time.monotonic() - began,
        "features": example.flatten().tolist(),
        "outputs": network.eval()(example.to(device)).flatten().tolist(),
    }
    export(network.cpu(), example[:1], target / "model.onnx")
    torch.save(network.state_dict(), target / "weights.pt")
    (target / "report.json").write_text(json.dumps(report))


if __name__ == "__main__":
    folders = sys.argv[1:] or [os.environ["SM_CHANNEL_TRAINING"], os.environ["SM_MODEL_DIR"]]
    main(Path(folders[0]), Path(folders[1]))
