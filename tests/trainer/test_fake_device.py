from copy import deepcopy

import numpy as np
import pytest
import torch

DEVICE_ERRORS = {
    "arithmetic": lambda fake, cpu: fake.T + cpu,
    "concatenation": lambda fake, cpu: torch.cat([cpu, deepcopy(fake)]),
    "index into a CPU tensor": lambda fake, cpu: cpu[fake.argmax(1)],
    "layer on the CPU": lambda fake, cpu: torch.nn.Linear(2, 2)(fake),
    "input on the CPU": lambda fake, cpu: torch.nn.Linear(2, 2).to(fake.device)(cpu),
    "numpy": lambda fake, cpu: fake.detach().numpy(),
    "asarray": lambda fake, cpu: np.asarray(fake),
    "CPU generator": lambda fake, cpu: torch.rand(2, device=fake.device, generator=torch.Generator()),
}


@pytest.mark.parametrize("case", DEVICE_ERRORS)
def test_fake_device_rejects_mixed_devices(case, fake_device):
    cpu_tensor = torch.eye(2)
    fake_tensor = cpu_tensor.to(fake_device)
    with pytest.raises((RuntimeError, TypeError), match="fake device"):
        DEVICE_ERRORS[case](fake_tensor, cpu_tensor)
    DEVICE_ERRORS[case](fake_tensor.cpu(), cpu_tensor)


def test_fake_device_accepts_cpu_indices_scalars_and_copies(fake_device):
    tensor = torch.ones(3, device=fake_device)[torch.tensor([0, 1])] * torch.tensor(2.0)
    assert tensor.device == fake_device
    assert torch.zeros(2).copy_(tensor).numpy().tolist() == [2, 2]
