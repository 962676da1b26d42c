//! The pipeline and the renderers.
