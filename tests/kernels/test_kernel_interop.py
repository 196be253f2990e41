"""On a GPU: PyTorch's and CuPy's tensors and streams, and tensors too large for a NumPy reference."""

import threading

import pytest

SLEEP_CYCLES = 50_000_000  # long enough that a kernel on another stream would run first


@pytest.fixture
def torch(gpu):
    return pytest.importorskip("torch")


def test_pytorchs_current_stream_is_used(gpu, torch):
    table, out = torch.zeros(50, 8, device="cuda"), torch.zeros(20, 8, device="cuda")
    index = torch.arange(20, device="cuda")
    gpu.gather(table, index, out)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(SLEEP_CYCLES)
        table.fill_(3)
        gpu.gather(table, index, out)
        assert (out == 3).all()


def test_a_named_stream_is_used(gpu, torch):
    x, w, y = (torch.zeros(8, 8, size, size, device="cuda") for size in (5, 1, 5))
    gpu.conv_forward(x, w.fill_(1), y)
    torch.cuda.synchronize()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(SLEEP_CYCLES)
        x.fill_(2)
    gpu.conv_forward(x, w, y, stream=stream)
    stream.synchronize()
    assert (y == 16).all()


def test_cupy_arrays_are_written_in_place_on_cupys_stream(gpu, torch):
    cupy = pytest.importorskip("cupy")
    table, values, index = (
        cupy.zeros((4, 2), "float32"),
        cupy.zeros((3, 2), "float32"),
        cupy.array([1, -3, 3]),
    )
    gpu.scatter(table, index, values, accumulate=True)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(SLEEP_CYCLES)
            torch.from_dlpack(values).fill_(1)
        gpu.scatter(table, index, values, accumulate=True)
        assert table.get()[:, 0].tolist() == [0, 2, 0, 1]


def test_attention_takes_slices_of_a_packed_tensor_that_needs_gradients(gpu, torch):
    packed = torch.randn(2, 70, 3, 4, 64, device="cuda", dtype=torch.float16, requires_grad=True)
    q, k, v = (part.transpose(1, 2) for part in packed.unbind(2))
    out = torch.empty(q.shape, device="cuda", dtype=q.dtype)
    gpu.sdpa_forward(q, k, v, out, causal=True)
    expected = torch.nn.functional.scaled_dot_product_attention(
        q.float(), k.float(), v.float(), is_causal=True
    )
    torch.testing.assert_close(out.float(), expected, atol=4e-3, rtol=0)


SCATTER_ENGINES = pytest.mark.parametrize(
    ("rows", "width"), [(7, 4), (5000, 1), (5000, 4)], ids=["columns", "buckets", "sorted"]
)


@SCATTER_ENGINES
@pytest.mark.parametrize("accumulate", [False, True])
def test_a_scatter_can_be_captured_in_a_graph(gpu, torch, rows, width, accumulate):
    table, values = torch.zeros(rows, width, device="cuda"), torch.ones(rows * 100, width, device="cuda")
    index = torch.arange(rows * 100, device="cuda") % rows
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        gpu.scatter(table, index, values, accumulate=accumulate)
    graph.replay()
    graph.replay()
    assert (table == (200 if accumulate else 1)).all()


@SCATTER_ENGINES
def test_queued_scatters_do_not_overtake_each_other(gpu, torch, rows, width):
    """Their kernels start early, and all use one workspace. Sums of small integers are exact."""
    torch.manual_seed(0)
    indices = torch.randint(rows, (50, 300_000), device="cuda")
    values = torch.randint(-3, 4, (*indices.shape, width), device="cuda").float()
    table = torch.zeros(rows, width, device="cuda")
    expected = table.index_add(0, indices.flatten(), values.flatten(0, 1))
    torch.cuda._sleep(50_000_000)  # so that the GPU finds them all in its queue
    for index, listed in zip(indices, values, strict=True):
        gpu.scatter(table, index, listed, accumulate=True)
    assert torch.equal(table, expected)


def test_a_new_thread_can_launch(gpu, torch):
    x, w, y = (torch.ones(8, 8, size, size, device="cuda") for size in (6, 1, 6))
    thread = threading.Thread(target=gpu.conv_forward, args=(x, w, y))
    thread.start()
    thread.join()
    assert (y == 8).all()


def test_a_bad_index_is_raised_by_the_next_call_and_only_once(gpu, torch):
    table, values = torch.zeros(4, 2, device="cuda"), torch.ones(2, 2, device="cuda")
    good, bad = (torch.tensor([0, last], device="cuda") for last in (1, 1 << 32))
    gpu.scatter(table, bad, values)
    assert (table == 0).all()
    with pytest.raises(IndexError, match=str(1 << 32)):
        gpu.scatter(table, good, values)
    gpu.scatter(table, good, values)
    gpu.check_indices()
    assert table.sum() == 4


def test_cpu_tensors_and_other_dtypes_are_refused(gpu, torch):
    table, index = torch.zeros(4, 2, device="cuda"), torch.arange(4, device="cuda")
    with pytest.raises(ValueError, match="index is on the CPU"):
        gpu.gather(table, index.cpu(), table.clone())
    with pytest.raises(TypeError, match="table has dtype float64"):
        gpu.gather(table.double(), index, table)


@pytest.mark.parametrize("width", [1024, 1023])
def test_more_than_2_to_the_32_elements(gpu, torch, width):
    rows = (1 << 32) // width + 1000
    if torch.cuda.mem_get_info()[0] < 32 << 30:
        pytest.skip("needs 32 GiB of free GPU memory")
    marks = (torch.arange(rows, device="cuda") % 101).half()
    table = marks[:, None].expand(rows, width).contiguous()
    index, listed = torch.randperm(rows, device="cuda"), torch.empty_like(table)

    def holds(tensor, column):
        return all(torch.equal(extreme, column) for extreme in tensor.aminmax(dim=1))

    gpu.gather(table, index, listed)
    assert holds(listed, marks[index])
    gpu.scatter(table, index, listed, accumulate=True)
    assert holds(table, 2 * marks)
    gpu.scatter(table, index, listed)
    assert holds(table, marks)


def test_thrust_without_room_for_its_scratch_is_out_of_memory(gpu, torch):
    """And no failure of the pin. A sort needs as much again as its keys."""
    torch.cuda.empty_cache()
    x, y = torch.empty(2, torch.cuda.mem_get_info()[0] // 11, dtype=torch.int32, device="cuda")
    try:
        with pytest.raises(MemoryError, match="sort: out of memory"):
            gpu.primitives._primitive("sort", x, y, thrust=True)
    except gpu.UnsupportedError as error:
        pytest.skip(str(error))
