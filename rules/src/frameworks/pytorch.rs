use super::Idiom;

pub(super) fn advice(idiom: Idiom) -> &'static str {
    match idiom {
        Idiom::KeepConstant => {
            "move it to the device once and keep that tensor, in a module with `register_buffer`; \
             use a `.clone()` of it wherever it is changed in place"
        }
        Idiom::StayOnDevice => {
            "keep the tensor on the device, and do the work in between with `torch` functions in \
             place of NumPy's; use a `.clone()` if both will change"
        }
        Idiom::UploadLess => "move only the tensors that the step uses to the device",
        Idiom::KeepDownload => "call `.cpu()` or `.item()` once, and keep the result",
        Idiom::PinUpload => {
            "pass `pin_memory=True` to the `DataLoader`, or call `.pin_memory()` once on a tensor \
             that is sent again and again"
        }
        Idiom::PinDownload => {
            "make one tensor with `torch.empty(..., pin_memory=True)` and `copy_` into that; \
             clone whatever must outlast the next copy"
        }
        Idiom::DeferScalar => {
            "keep the value as a tensor: add up `.detach()`ed values and call `.item()` after the \
             loop, print less often, and choose with `torch.where` in place of `if`; the wait \
             cannot go where the value decides what runs next, as in a test for stopping"
        }
        Idiom::DeferDownload => {
            "collect the tensors on the device and call `.cpu()` after the loop, if they fit; the \
             wait cannot go where the host needs the data for the next step"
        }
        Idiom::ReadAtOnce => {
            "read all the values at once with `.tolist()`, after `torch.stack` if they are \
             separate tensors; the waits cannot go where each value decides which is read next"
        }
        Idiom::UploadAtOnce => "build one tensor on the host, and move that to the device",
        Idiom::UploadWithoutWait => {
            "make a constant once, as with `register_buffer`; move other data with `.to(device, \
             non_blocking=True)`, and do not write to a pinned source until that has run"
        }
        Idiom::FixShape => {
            "keep the shape fixed with `torch.where(mask, x, 0)` or `masked_fill` in place of \
             boolean indexing and `nonzero`, and divide a sum by `mask.sum()` for a mean; the wait \
             cannot go where the code needs the selected elements by themselves"
        }
        Idiom::DropWait => {
            "leave out `synchronize()`, since PyTorch keeps a stream's work in order; keep it \
             where it times something, or before the host or another stream uses a non-blocking \
             copy"
        }
        Idiom::LaunchTogether => {
            "replay the step as a CUDA graph, with `torch.compile(model, \
             mode=\"reduce-overhead\")` or `torch.cuda.graph`; that takes fixed shapes and no \
             `.item()` inside, and each replay overwrites the outputs of the last"
        }
        Idiom::KeepCache => {
            "take `torch.cuda.empty_cache()` out of the loop, unless another library or process \
             needs the memory; PyTorch reuses what it has cached, and frees it when it runs short"
        }
        Idiom::Prefetch => {
            "do less in Python between steps, or prepare the next batch meanwhile, as a \
             `DataLoader` with `num_workers` does"
        }
        Idiom::OrderStreams => {
            "make this stream wait with `torch.cuda.current_stream().wait_stream(other)`, and call \
             `record_stream` on a tensor that the other stream has allocated"
        }
        Idiom::AwaitUpload => {
            "record a `torch.cuda.Event` after the copy, and `synchronize()` it before the pinned \
             tensor is written again; or leave out `non_blocking=True`"
        }
        Idiom::AwaitDownload => {
            "call `torch.cuda.current_stream().synchronize()` before the result is used, or leave \
             out `non_blocking=True`"
        }
    }
}
