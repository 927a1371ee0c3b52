//! The formats of a finished image.

pub mod artifact;
pub mod bom;
pub mod contents;
pub mod disk;
pub mod earlier;
pub mod inventory;
pub mod oci;
pub mod pis;
pub mod provenance;
pub mod qcow2;
pub mod record;
pub mod root;
pub mod sbom;
pub mod size;
pub mod version;
pub mod vhd;
