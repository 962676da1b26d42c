//! Code that works here but may not elsewhere.

mod deprecated_call;

crate::registry::rules! {
    deprecated_call::DeprecatedCall,
}
