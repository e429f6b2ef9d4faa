import membudget
from common import MIB, differing_fields


def test_the_answer_has_the_headers_fields():
    assert differing_fields(membudget.GpuInfo, "mb_gpu_info") == set()


def test_gpus_are_chosen_by_ordinal_or_id():
    gpu = membudget.gpu_free(0)
    assert (gpu.free_bytes, gpu.source, gpu.warnings) == (21286 * MIB, "nvml", ("no_context",))
    assert (gpu.cuda_free_bytes, gpu.unified, gpu.pci_address) == (None, False, "0000:01:00.0")
    assert membudget.gpu_free(device="GPU-b2", init_cuda=True).free_bytes == 100 * MIB
    assert membudget.gpu_count() == 2
