import pytest
import torch

from segattn import gates


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def private_registry(monkeypatch):
    monkeypatch.setattr(gates, "_registered", {})


@pytest.fixture(params=[2, 3], ids=["2d", "3d"])
def dims(request):
    return request.param
