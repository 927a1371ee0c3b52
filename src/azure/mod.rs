//! Azure: galleries through `az`, and page blobs.

pub mod base;
pub mod blob;
pub mod cli;
pub mod definition;
pub mod export;
pub mod gallery;
pub mod garbage;
pub mod machine;
pub mod site;
pub mod tags;
pub mod temporary;
