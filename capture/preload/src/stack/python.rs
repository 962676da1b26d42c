//! Adds the Python frames to a native stack, and logs each distinct stack and code object once.

use std::ffi::CStr;

use super::cpython::{Code, Layout};
use crate::log::Writer;
use crate::os::containers::{Cache, PerProcess, key};
use crate::os::modules::Module;
use crate::os::{arch, linker, memory};
use crate::wire::kind;

const MAX_DEPTH: usize = 128;
/// How much of a line table tells two code objects apart that agree in everything else.
const COMPARED_BYTES: usize = 256;

/// `None` for an interpreter whose frames cannot be read.
static INTERPRETER: PerProcess<Option<Interpreter>> = PerProcess::new();

struct Interpreter {
    layout: Layout,
    code_type: u64,
    /// Functions without arguments, which need no GIL.
    is_initialized: usize,
    this_thread_state: usize,
}

/// `function` is one of the interpreter's that take no arguments and need no GIL.
fn call(function: usize) -> u64 {
    // SAFETY: see above.
    unsafe { arch::invoke(function, &Default::default()) }
}

/// Looks for an interpreter in the global scope, and in `module`, which may be a private one.
pub fn find_interpreter(writer: &Writer, module: &Module) {
    if INTERPRETER.existing().is_some() {
        return;
    }
    let symbol = |name: &CStr| {
        let global = Some(linker::symbol(linker::DEFAULT, name)).filter(|&address| address != 0);
        global.or_else(|| Some(module.symbol(name)).filter(|&address| address != 0))
    };
    let version = match symbol(c"Py_GetVersion") {
        Some(function) => {
            // The library must stay, since we will call it until the process ends.
            Module::at(function as u64).and_then(|library| library.open());
            String::from_utf8_lossy(memory::text(call(function)).unwrap_or_default())
        }
        None if symbol(c"PyPy_IsInitialized").is_some() => "PyPy".into(),
        None => return,
    };
    let interpreter = Layout::of_version(&version).and_then(|layout| {
        // The type of a type is `type`, unless the build has larger objects than the layout.
        let code_type = symbol(c"PyCode_Type")? as u64;
        (layout.type_of(code_type)? == symbol(c"PyType_Type")? as u64).then_some(())?;
        let is_initialized = symbol(c"Py_IsInitialized")?;
        let this_thread_state = symbol(c"PyGILState_GetThisThreadState")?;
        Some(Interpreter { layout, code_type, is_initialized, this_thread_state })
    });
    if INTERPRETER.get_or_init(|| interpreter).is_none() {
        let mut record = writer.record(kind::UNKNOWN_INTERPRETER, 0, &[]);
        record.blob(0, version.split(' ').next().unwrap_or_default().as_bytes());
        writer.append(record);
    }
}

#[derive(Default)]
pub struct PythonStacks {
    /// By the hash of a code object's address and content, since the address alone can be reused.
    code_ids: Cache<u64, { 1 << 16 }>,
    /// By the hash of `fields`.
    stack_ids: Cache<u64, { 1 << 16 }>,
    /// Those of a `PYTHON_STACK` record, after its id.
    fields: Vec<u64>,
}

impl PythonStacks {
    /// `None` if the thread runs no Python code.
    #[inline]
    pub fn stack_id(&mut self, writer: &Writer, native_id: u64) -> Option<u64> {
        let interpreter = INTERPRETER.existing()?.as_ref()?;
        // An interpreter that shuts down frees the frames of the threads that are still running.
        if call(interpreter.is_initialized) as i32 == 0 {
            return None;
        }
        let layout = &interpreter.layout;
        self.fields.clear();
        self.fields.push(native_id);
        for frame in layout.frames(call(interpreter.this_thread_state)).take(MAX_DEPTH) {
            let Some((address, offset)) = layout.position(frame, interpreter.code_type) else {
                continue;
            };
            let Some(code) = layout.code(address) else { continue };
            let length = code.line_table.len();
            let table_start = &code.line_table[..length.min(COMPARED_BYTES)];
            let identity =
                key((address, &code.file, &code.function, code.first_line, length, table_start));
            let id =
                self.code_ids.entry(identity).or_insert_with(|| log_code(writer, layout, &code));
            self.fields.extend([*id, offset]);
        }
        let log = || {
            let id = writer.log.new_id();
            let mut record = writer.record(kind::PYTHON_STACK, 0, &[id]);
            record.words.extend(&self.fields);
            writer.append(record);
            id
        };
        (self.fields.len() > 1)
            .then(|| *self.stack_ids.entry(key(&self.fields)).or_insert_with(log))
    }
}

#[cold]
fn log_code(writer: &Writer, layout: &Layout, code: &Code) -> u64 {
    let id = writer.log.new_id();
    let fields = [id, layout.minor_version, code.first_line.into()];
    let mut record = writer.record(kind::PYTHON_CODE, 0, &fields);
    record.blob(0, code.file.to_utf8().as_bytes());
    record.blob(1, code.function.to_utf8().as_bytes());
    record.blob(2, code.line_table);
    writer.append(record);
    id
}
