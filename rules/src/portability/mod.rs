//! Code that works here but may not elsewhere.

crate::registry::rules! {
    deprecated_call::DeprecatedCall,
}
