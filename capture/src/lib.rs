//! The device probe and the recorder.
