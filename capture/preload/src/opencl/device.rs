//! The recorder's own commands on a queue of the program, for `--sanitize`.

use super::driver::Driver;
use super::table::{Api, cl};
use crate::os::memory::address_of;
use crate::sanitize::{self, WaitError};

pub struct Queue {
    pub driver: &'static Driver,
    pub handle: u64,
}

impl Queue {
    /// Waits for the events, or without any for all commands so far.
    pub fn wait(&self, count: u64, events: u64) -> Result<(), WaitError> {
        self.run(Api::EnqueueMarkerWithWaitList, &[self.handle, count, events])
    }

    /// Enqueues a command whose last argument, its event, is missing, and waits for it.
    fn run(&self, api: Api, arguments: &[u64]) -> Result<(), WaitError> {
        let mut event = 0u64;
        if !self.driver.succeeds(api, &[arguments, &[address_of(&mut event)]].concat()) {
            return Err(WaitError::Failed);
        }
        self.driver.call(Api::Flush, &[self.handle]);
        let question = [event, cl::CL_EVENT_COMMAND_EXECUTION_STATUS];
        let result = sanitize::poll(|| {
            let status = self.driver.value::<i32>(Api::GetEventInfo, &question)?;
            (status >= 0).then_some(status == 0)
        });
        self.driver.call(Api::ReleaseEvent, &[event]);
        result
    }

    fn read_directly(&self, buffer: u64, offset: u64, into: &mut [u8]) -> Option<()> {
        let (size, blocks, target) = (into.len() as u64, 1, into.as_mut_ptr() as u64);
        let arguments = [self.handle, buffer, blocks, offset, size, target];
        self.driver.succeeds(Api::EnqueueReadBuffer, &arguments).then_some(())
    }
}

impl sanitize::Device for Queue {
    fn read(&self, buffer: u64, offset: u64, into: &mut [u8]) -> Option<()> {
        let ask = |name| self.driver.value::<u64>(Api::GetMemObjectInfo, &[buffer, name]);
        let hides = cl::CL_MEM_HOST_WRITE_ONLY | cl::CL_MEM_HOST_NO_ACCESS;
        if ask(cl::CL_MEM_FLAGS)? & hides == 0 {
            return self.read_directly(buffer, offset, into);
        }
        let size = into.len() as u64;
        let copy = self.driver.create(Api::CreateBuffer, &[ask(cl::CL_MEM_CONTEXT)?, 0, size])?;
        let arguments = [self.handle, buffer, copy, offset, 0, size, 0, 0];
        let copied = self.run(Api::EnqueueCopyBuffer, &arguments).ok();
        let result = copied.and_then(|()| self.read_directly(copy, 0, into));
        self.driver.call(Api::ReleaseMemObject, &[copy]);
        result
    }

    fn fill(&self, buffer: u64, offset: u64, size: u64, pattern: &[u8]) -> Option<()> {
        let (pattern, length) = (pattern.as_ptr() as u64, pattern.len() as u64);
        let arguments = [self.handle, buffer, pattern, length, offset, size, 0, 0];
        self.run(Api::EnqueueFillBuffer, &arguments).ok()
    }
}
