//! How the host gets into a guest: a key made for this boot, and a cloud-init seed that holds it.

use crate::host::files::Staging;
use crate::host::process::Program;
use anyhow::Result;
use serde_json::{Value, json};
use std::io::Write;
use std::path::{Path, PathBuf};

const SEED_SIZE: u64 = 2 << 20;

pub struct Login {
    pub user: &'static str,
    pub public_key: String,
    folder: Staging,
}

impl Login {
    pub fn new(user: &'static str) -> Result<Self> {
        let folder = Staging::in_memory()?;
        let args = ["-q", "-t", "ed25519", "-N", "", "-C", "vhd", "-f", "key"];
        Program::new("make an SSH key", "ssh-keygen", args)
            .within(folder.path())
            .run()?;
        let public_key = fs_err::read_to_string(folder.path().join("key.pub"))?;
        Ok(Self {
            user,
            public_key: public_key.trim().to_owned(),
            folder,
        })
    }

    pub fn private_key(&self) -> PathBuf {
        self.folder.path().join("key")
    }

    /// Makes the user. Keys beyond ed25519 take many seconds to make under emulation.
    pub fn cloud_config(&self) -> Value {
        json!({
            "users": [{
                "name": self.user,
                "shell": "/bin/bash",
                "sudo": "ALL=(ALL) NOPASSWD:ALL",
                "ssh_authorized_keys": [self.public_key],
            }],
            "ssh_genkeytypes": ["ed25519"],
            "locale": false,
            "apt": { "preserve_sources_list": true },
        })
    }

    /// A NoCloud disk. Its instance id is new, so that cloud-init also acts on a layer.
    pub fn write_seed(&self, path: &Path, cloud_config: &Value) -> Result<()> {
        let mut disk = fs_err::File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(true)
            .open(path)?;
        disk.set_len(SEED_SIZE)?;
        fatfs::format_volume(
            &mut disk,
            fatfs::FormatVolumeOptions::new().volume_label(*b"CIDATA     "),
        )?;
        let volume = fatfs::FileSystem::new(&mut disk, fatfs::FsOptions::new())?;
        let instance = &crate::host::digest::of_bytes(&self.public_key)[..16];
        for (name, text) in [
            ("meta-data", format!("instance-id: vhd-{instance}\n")),
            ("user-data", format!("#cloud-config\n{cloud_config}\n")),
        ] {
            volume
                .root_dir()
                .create_file(name)?
                .write_all(text.as_bytes())?;
        }
        Ok(volume.unmount()?)
    }
}
