//! Gives each object a name such as `buffer3`. Drivers reuse handles, but a name is never reused.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::{Arg, ArgKind, Effect, ObjectKind};
use trace_lint_trace::model::{Binding, Command, Model, Name, Object, Observer};

/// An object that a call has to do with.
pub struct Named {
    pub name: Rc<str>,
    pub handle: u64,
    /// What the call has in its place: the handle, a part of it, or a pointer into the object.
    pub value: u64,
    /// Of such a pointer.
    pub offset: u64,
    /// It is no argument or result of the call, but a launch uses it.
    pub is_used_by_launch: bool,
}

#[derive(Default)]
pub struct Involved {
    pub objects: Vec<Named>,
    /// The name of the kernel that the call launches, creates or is given.
    pub kernel: Option<String>,
}

#[derive(Default)]
pub struct Namer {
    /// Of the latest object with each handle.
    names: FxHashMap<(ObjectKind, u64), Rc<str>>,
    /// How many objects have each word in their name.
    counts: FxHashMap<&'static str, u64>,
    involved: Involved,
}

impl Namer {
    /// Applies the call to the model.
    pub fn apply(&mut self, model: &mut Model, call: &Call) -> &Involved {
        self.involved.objects.clear();
        self.involved.kernel = None;
        model.apply(call, self);
        if call.api().effect() == Effect::SetArgument && call.succeeded() {
            self.add_bound_argument(model, call);
        }
        &self.involved
    }

    /// Only the model can tell a handle from a number here, or from half of one in a legacy trace.
    fn add_bound_argument(&mut self, model: &Model, call: &Call) -> Option<()> {
        let kernel = model.argument(call, Arg::Kernel)?.kernel()?;
        let argument = (*kernel.arguments.get(call.number(Arg::Index)? as usize)?)?;
        let Binding::Object(id) = argument.binding else { return None };
        self.add(model.object(id)?, *call.list(Arg::Value)?.first()?).map(|_| ())
    }

    /// An object whose creation the trace lacks has no name.
    fn add(&mut self, object: &Object, value: u64) -> Option<&mut Named> {
        let name = self.names.get(&(object.kind, object.handle))?.clone();
        let objects = &mut self.involved.objects;
        objects.push(Named {
            name,
            handle: object.handle,
            value,
            offset: 0,
            is_used_by_launch: false,
        });
        objects.last_mut()
    }

    fn set_kernel(&mut self, model: &Model, name: Option<Name>) {
        if let Some(name) = name {
            self.involved.kernel = Some(model.name(name).to_owned());
        }
    }
}

impl Observer for Namer {
    fn call(&mut self, model: &Model, call: &Call) {
        for object in call.handles().filter_map(|(kind, handle)| model.find(kind, handle)) {
            self.add(object, object.handle);
            self.set_kernel(model, object.kernel().and_then(|kernel| kernel.name));
        }
        let is_pointer = |arg: Arg| matches!(arg.kind(), ArgKind::Pointer | ArgKind::Pointers(_));
        for (_, value) in call.arguments().filter(|(arg, _)| is_pointer(*arg)) {
            for &address in value.numbers() {
                if let Some((id, offset)) = model.allocation_at(address)
                    && let Some(named) = model.object(id).and_then(|it| self.add(it, address))
                {
                    named.offset = offset;
                }
            }
        }
    }

    fn created(&mut self, model: &Model, _: &Call, object: &Object) {
        let word = match object.kind {
            // The last word of `command buffer` would mislead.
            ObjectKind::Graph => "graph",
            _ => object.noun().rsplit([' ', '-']).next().unwrap_or_default(),
        };
        let count = self.counts.entry(word).or_default();
        self.names.insert((object.kind, object.handle), format!("{word}{count}").into());
        *count += 1;
        self.add(object, object.handle);
        self.set_kernel(model, object.kernel().and_then(|kernel| kernel.name));
    }

    fn command(&mut self, model: &Model, _: &Call, command: &Command) {
        self.set_kernel(model, command.kernel_name().filter(|_| !command.is_replayed));
        let accesses =
            command.accesses.iter().filter(|_| command.launch.is_some() || command.is_replayed);
        for object in accesses.filter_map(|access| model.object(access.object)) {
            if self.involved.objects.iter().all(|named| named.handle != object.handle)
                && let Some(named) = self.add(object, object.handle)
            {
                named.is_used_by_launch = true;
            }
        }
    }
}
