//! The formats of a finished image.

pub mod disk;
pub mod locate;
pub mod pis;
pub mod record;
pub mod version;
pub mod vhd;
