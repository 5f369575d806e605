import pytest
import torch

from segattn import InputError, InputWarning
from segattn.runtime.devices import choose_device, is_out_of_memory

RECENT = ["sm_75", "sm_80", "sm_86", "sm_90a", "sm_100", "sm_120"]


@pytest.fixture
def gpu(stand_in, monkeypatch):
    def install(capability, built_for):
        stand_in.capability = capability
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: built_for)

    return install


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("capability", "built_for"),
    [((8, 9), RECENT), ((9, 0), RECENT), ((12, 1), RECENT), ((12, 0), ["sm_90", "compute_90"]), ((9, 4), ["gfx942"])],
)
def test_a_gpu_that_torch_has_kernels_for_is_chosen(gpu, capability, built_for):
    gpu(capability, built_for)
    assert choose_device("auto").type == choose_device("cuda").type == "cuda"


@pytest.mark.parametrize(
    ("capability", "built_for"), [((6, 1), RECENT), ((7, 0), [*RECENT, "compute_120"]), ((12, 0), ["sm_80", "sm_90"])]
)
def test_any_other_gives_way_to_the_cpu_unless_it_was_named(gpu, capability, built_for):
    gpu(capability, built_for)
    with pytest.warns(InputWarning, match="no kernels for the GPU.*CPU is used"):
        assert choose_device("auto").type != "cuda"
    with pytest.raises(InputError, match=f"capability is {capability[0]}.{capability[1]}.*--device cpu"):
        choose_device("cuda")


def cuda_error(code):
    error = torch.AcceleratorError("CUDA error")
    error.error_code = code
    return error


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (torch.OutOfMemoryError("Allocation on device"), True),
        (cuda_error(2), True),
        (cuda_error(700), False),
        (RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"), True),
        (RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"), True),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"), True),
        (RuntimeError("A gate of your own read out of memory bounds."), False),
    ],
)
def test_running_out_of_memory_is_told_by_the_type_of_error_where_there_is_one(error, expected):
    assert is_out_of_memory(error) is expected
