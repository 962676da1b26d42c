use super::Idiom;

pub(super) fn advice(idiom: Idiom) -> &'static str {
    match idiom {
        Idiom::KeepConstant => {
            "call `cupy.asarray` once, before the loop, and keep that array; use a `.copy()` of it \
             wherever it is changed in place"
        }
        Idiom::StayOnDevice => {
            "keep the CuPy array, and do the work in between with `cupy` functions in place of \
             NumPy's; call `.get()` only for the final result"
        }
        Idiom::UploadLess => "call `cupy.asarray` only on the arrays that the step uses",
        Idiom::KeepDownload => "call `.get()` once, and keep the result",
        Idiom::PinUpload => "keep the host's data in an array from `cupyx.empty_pinned`",
        Idiom::PinDownload => {
            "make one array with `cupyx.empty_pinned`, and pass it to `.get(out=...)`; copy \
             whatever must outlast the next call"
        }
        Idiom::DeferScalar => {
            "keep the value as a CuPy array: call `float` after the loop, print less often, and \
             choose with `cupy.where` in place of `if`; the wait cannot go where the value decides \
             what runs next, though a test for stopping can often run less often"
        }
        Idiom::DeferDownload => {
            "collect the arrays on the device and call `.get()` after the loop, if they fit; the \
             wait cannot go where the host needs the data for the next step"
        }
        Idiom::ReadAtOnce => {
            "read the whole array with `.get()` or `.tolist()`, and index that; the waits cannot \
             go where each value decides which is read next"
        }
        Idiom::UploadAtOnce => "fill one NumPy array, and call `cupy.asarray` on that",
        Idiom::UploadWithoutWait => {
            "make a constant once, before the loop; upload other data with `cupy.asarray`, which \
             does not wait"
        }
        Idiom::FixShape => {
            "keep the shape fixed with `cupy.where(mask, x, 0)` in place of boolean indexing and \
             `nonzero`; the wait cannot go where the code needs the selected elements by themselves"
        }
        Idiom::DropWait => {
            "leave out `synchronize()`, since a stream keeps its work in order; keep it where it \
             times something, or before the host or another stream uses a non-blocking copy"
        }
        Idiom::LaunchTogether => {
            "join element-wise operations with `cupy.fuse` or an `ElementwiseKernel`, or replay a \
             step of fixed arrays as a graph, from `Stream.begin_capture()`"
        }
        Idiom::KeepCache => {
            "leave CuPy's memory pool on, and take `free_all_blocks()` out of the loop, unless \
             another library or process needs the memory"
        }
        Idiom::Prefetch => {
            "do less in Python between steps, or do it after the step's kernels are launched and \
             before `.get()`"
        }
        Idiom::OrderStreams => "make this stream wait with `stream.wait_event(other.record())`",
        Idiom::AwaitUpload => {
            "call `stream.synchronize()` before the pinned array is written again, or pass \
             `blocking=True` to `cupy.asarray`"
        }
        Idiom::AwaitDownload => {
            "call `stream.synchronize()` before the result is used, or leave out `blocking=False`"
        }
    }
}
