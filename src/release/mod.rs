//! What surrounds a release: its lock, its version, and publishing.

pub mod history;
mod latest;
pub mod lock;
pub mod notes;
pub mod offers;
pub mod publish;
pub mod publish_commit;
mod publish_info;
pub mod publish_regions;
pub mod publish_root;
mod publish_source;
pub mod retention;
pub mod sig_version;
pub mod upkeep;
mod usage;
pub mod versions;
