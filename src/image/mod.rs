//! The formats of a finished image.

pub mod version;
