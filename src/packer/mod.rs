//! What Packer is given, and how it is run.

pub mod azure_source;
pub mod bundle;
pub mod recipe;
pub mod render;
pub mod windows;
