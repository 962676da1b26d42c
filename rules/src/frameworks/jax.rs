use super::Idiom;

/// JAX manages streams, pinned memory and its cache itself.
pub(super) fn advice(idiom: Idiom) -> Option<&'static str> {
    Some(match idiom {
        Idiom::KeepConstant => {
            "call `jax.device_put` once, before the loop, and pass that array in place of NumPy's"
        }
        Idiom::StayOnDevice => {
            "keep the JAX array, and do the work in between with `jax.numpy` in place of NumPy"
        }
        Idiom::UploadLess => "pass only the arrays that the function uses",
        Idiom::KeepDownload => "call `jax.device_get` once, and keep the result",
        Idiom::DeferScalar => {
            "keep the value as a JAX array: call `float` after the loop, print less often, and \
             choose with `jnp.where` or `lax.cond` in place of `if`; the wait cannot go where the \
             host needs the value for the next step"
        }
        Idiom::DeferDownload => {
            "collect the arrays and call `jax.device_get` after the loop, if they fit; the wait \
             cannot go where the host needs the data for the next step"
        }
        Idiom::ReadAtOnce => "read the whole array with `jax.device_get`, and index that",
        Idiom::UploadAtOnce => "fill one NumPy array, and call `jax.device_put` on that",
        Idiom::FixShape => "keep the shape fixed with `jnp.where(mask, x, 0)`",
        Idiom::LaunchTogether => {
            "put the step under `jax.jit`, and a loop of short steps into `jax.lax.scan`"
        }
        Idiom::Prefetch => {
            "do less in Python between steps, or do it before the step's result is read"
        }
        _ => return None,
    })
}
