//! What Packer is given, and how it is run.

pub mod bundle;
pub mod recipe;
pub mod render;
pub mod windows;
