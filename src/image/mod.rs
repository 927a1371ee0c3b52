//! The formats of a finished image.

pub mod disk;
pub mod record;
pub mod version;
pub mod vhd;
