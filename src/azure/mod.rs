//! Azure: galleries through `az`, and page blobs.

pub mod blob;
