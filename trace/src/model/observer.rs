use super::{Command, Model, Object, Wait};
use crate::Call;

/// What the model tells as it applies a call. Results are pushed, so that one pass feeds every
/// consumer, and each implements only the hooks it needs.
#[allow(unused_variables)]
pub trait Observer {
    /// The call is given a handle whose last reference is gone. Comes before [`Self::call`].
    fn stale(&mut self, model: &Model, call: &Call, object: &Object) {}

    /// Every call and pseudo-call, before it takes effect.
    fn call(&mut self, model: &Model, call: &Call) {}

    /// Also for a command's event, after [`Self::command`].
    fn created(&mut self, model: &Model, call: &Call, object: &Object) {}

    /// The program has given up its last reference.
    fn released(&mut self, model: &Model, call: &Call, object: &Object) {}

    /// A command was enqueued. The model's mappings and unfinished accesses do not include it yet.
    fn command(&mut self, model: &Model, call: &Call, command: &Command) {}

    /// The host has learnt that commands are complete, or the program ended while it waited.
    /// Follows [`Self::command`] for a blocking command.
    fn wait(&mut self, model: &Model, call: &Call, wait: &Wait) {}

    /// Anything may have happened: calls are lost, or one has effects that the model does not know.
    fn gap(&mut self, model: &Model) {}
}

impl Observer for () {}

macro_rules! forward {
    ($($hook:ident($($name:ident: $type:ty),*);)*) => {
        impl<A: Observer, B: Observer> Observer for (A, B) {$(
            fn $hook(&mut self, $($name: $type),*) {
                self.0.$hook($($name),*);
                self.1.$hook($($name),*);
            }
        )*}

        impl<T: Observer + ?Sized> Observer for &mut T {$(
            fn $hook(&mut self, $($name: $type),*) {
                (**self).$hook($($name),*);
            }
        )*}

        impl<T: Observer> Observer for Option<T> {$(
            fn $hook(&mut self, $($name: $type),*) {
                if let Some(observer) = self {
                    observer.$hook($($name),*);
                }
            }
        )*}
    };
}

forward! {
    stale(model: &Model, call: &Call, object: &Object);
    call(model: &Model, call: &Call);
    created(model: &Model, call: &Call, object: &Object);
    released(model: &Model, call: &Call, object: &Object);
    command(model: &Model, call: &Call, command: &Command);
    wait(model: &Model, call: &Call, wait: &Wait);
    gap(model: &Model);
}
