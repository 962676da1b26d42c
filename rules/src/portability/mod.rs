//! Code that works here but may not elsewhere.

mod deprecated_call;

crate::engine::rules! {
    deprecated_call::DeprecatedCall,
}
