//! What Packer is given, and how it is run.

pub mod azure_plugin;
pub mod azure_source;
pub mod bundle;
mod drives;
mod events;
mod follower;
pub mod journal;
pub mod recipe;
pub mod render;
pub mod run;
pub mod windows;
