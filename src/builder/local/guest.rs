//! A throw-away copy of a disk, booted and reachable over SSH. It has no route out.

use super::DISK;
use super::login::Login;
use super::qemu::{self, SEED};
use crate::host::deadline::Deadline;
use crate::host::files::Staging;
use crate::host::process::{Child, Program};
use crate::host::{cancel, server};
use crate::image::{qcow2, vhd};
use crate::workspace::target::Target;
use anyhow::{Result, bail};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// Not the build user, whose absence can then be checked.
pub const GUEST_USER: &str = "vhd-guest";
const BOOT_DEADLINE: Duration = Duration::from_secs(20 * 60);
const MEMORY_MB: &str = "2048";
const KEEP_ALIVE: [&str; 3] = ["-T", "-oServerAliveInterval=30", "-oServerAliveCountMax=10"];

pub struct Guest {
    /// A connection that commands share, since under emulation each login takes seconds.
    shared: Option<Child>,
    machine: Machine,
    port: u16,
    /// Options of ssh, by which a virtual machine reaches the host.
    tunnels: Vec<String>,
    login: Login,
    folder: Staging,
}

/// A guest that is not reachable yet.
pub struct Booting(Guest);

enum Machine {
    Qemu(Child),
    #[cfg(target_os = "linux")]
    Container(super::nspawn::Container),
}

impl Guest {
    /// Under QEMU. cloud-init or Ignition, whichever it has, gets `custom_data` as it would on Azure.
    /// The file `console_log` outlasts the guest.
    pub fn start(
        disk: &Path,
        target: &Target,
        custom_data: Option<&str>,
        console_log: Option<&Path>,
    ) -> Result<Booting> {
        let (folder, login) = (scratch()?, Login::new(GUEST_USER)?);
        if let Some(log) = console_log {
            fs_err::os::unix::fs::symlink(log, folder.path().join(qemu::CONSOLE))?;
        }
        login.write_seed(&folder.path().join(SEED), custom_data)?;
        // A link spares the path QEMU's own quoting.
        fs_err::os::unix::fs::symlink(fs_err::canonicalize(disk)?, folder.path().join(DISK))?;
        let format = match vhd::disk_size(disk) {
            _ if qcow2::is_one(disk) => "qcow2",
            Ok(_) => "vpc",
            Err(_) => "raw",
        };
        let (_, port) = server::listen()?;
        let own = format!(
            "-m {MEMORY_MB} -display none -drive file={DISK},format={format},if=virtio,snapshot=on,werror=report \
             -drive file={SEED},format=raw,if=virtio \
             -netdev user,id=user.0,restrict=on,hostfwd=tcp:127.0.0.1:{port}-:22"
        );
        let mut args: Vec<String> = qemu::machine(target, folder.path())?.concat();
        args.extend(login.write_ignition(folder.path(), custom_data)?.concat());
        args.extend(own.split(' ').map(str::to_owned));
        let machine = Program::new("boot the image", qemu::binary(target.arch), args)
            .within(folder.path())
            .env("TMPDIR", folder.path())
            .start_logged(&folder.path().join("qemu.log"))?;
        Ok(Booting(Self {
            shared: None,
            machine: Machine::Qemu(machine),
            port,
            tunnels: Vec::new(),
            login,
            folder,
        }))
    }

    /// Under systemd-nspawn, which needs root, runs no cloud-init and takes a second or two.
    #[cfg(target_os = "linux")]
    pub fn boot_container(disk: &Path) -> Result<Self> {
        let (folder, login) = (scratch()?, Login::new(GUEST_USER)?);
        match crate::image::oci::Layout::is_one(disk) {
            true => super::root::to_disk(disk, &folder.path().join(DISK))?,
            false => qcow2::copy_raw(disk, &folder.path().join(DISK))?,
        }
        let container = super::nspawn::Container::boot(folder.path(), &login)?;
        let guest = Self {
            shared: None,
            machine: Machine::Container(container),
            port: 22,
            tunnels: Vec::new(),
            login,
            folder,
        };
        Booting(guest).finish()
    }

    /// Makes a port of the host's loopback one of the guest's, for the commands that follow.
    pub fn forward(&mut self, guest_port: u16, host_port: u16) -> Result<()> {
        match &mut self.machine {
            Machine::Qemu(_) => self
                .tunnels
                .push(format!("-R{guest_port}:127.0.0.1:{host_port}")),
            #[cfg(target_os = "linux")]
            Machine::Container(container) => container.forward(guest_port, host_port)?,
        }
        Ok(())
    }

    /// `command` is for the guest's shell, as a user with sudo. `options` are ssh's own.
    pub fn ssh(&self, purpose: &str, options: &[&str], command: &str) -> Program {
        let (port, key) = (self.port.to_string(), self.login.private_key());
        let key = key.to_string_lossy();
        let mut args = vec!["-F", "/dev/null", "-p", &port, "-i", &key];
        args.extend(["-l", self.login.user]);
        for option in [
            "BatchMode=yes",
            "IdentitiesOnly=yes",
            "LogLevel=ERROR",
            "StrictHostKeyChecking=no",
            "UserKnownHostsFile=/dev/null",
            "KexAlgorithms=curve25519-sha256,ecdh-sha2-nistp256",
        ] {
            args.extend(["-o", option]);
        }
        args.extend(self.tunnels.iter().map(String::as_str));
        args.extend(options);
        args.extend(["127.0.0.1", command]);
        let ssh = Program::new(purpose, "ssh", args);
        match &self.machine {
            Machine::Qemu(_) => ssh,
            #[cfg(target_os = "linux")]
            Machine::Container(container) => container.namespace.confine(ssh),
        }
    }

    /// The commands travel on stdin, since they may hold a token.
    pub fn as_root(&self, purpose: &str, shell: &str, commands: &str) -> Program {
        let socket = format!("-S{}", self.socket().display());
        let mut options = Vec::from(KEEP_ALIVE);
        // A tunnel lasts as long as its connection.
        options.extend(self.tunnels.is_empty().then_some(&*socket));
        let ssh = self.ssh(purpose, &options, &format!("sudo {shell}"));
        ssh.with(|ssh| ssh.stdin_bytes(format!("{commands}\n")))
    }

    /// The end of what it printed while booting.
    pub fn console(&self) -> String {
        let complaints = fs_err::read_to_string(self.folder.path().join("qemu.log"));
        qemu::console(self.folder.path()) + &complaints.unwrap_or_default()
    }

    /// Without it, ssh makes a connection of its own.
    fn socket(&self) -> PathBuf {
        self.login.private_key().with_file_name("socket")
    }

    fn try_to_log_in(&self) -> Result<Option<Child>> {
        let socket = format!("-S{}", self.socket().display());
        let options = [
            &KEEP_ALIVE[..],
            &["-M", "-N", "-oConnectTimeout=5", &socket],
        ]
        .concat();
        let ssh = self.ssh("reach the guest", &options, "");
        let ssh = ssh.start_logged(&self.folder.path().join("ssh.log"))?;
        let deadline = Deadline::after(BOOT_DEADLINE, "the guest to answer a login");
        while ssh.wait_for(Duration::from_millis(10))?.is_none() {
            if self.socket().exists() {
                return Ok(Some(ssh));
            }
            cancel::check()?;
            deadline.check()?;
        }
        Ok(None)
    }
}

impl Booting {
    pub fn finish(self) -> Result<Guest> {
        let (Self(mut guest), deadline) = (self, Instant::now() + BOOT_DEADLINE);
        loop {
            guest.shared = guest.try_to_log_in()?;
            if guest.shared.is_some() {
                return Ok(guest);
            }
            cancel::check()?;
            let has_stopped = match &guest.machine {
                Machine::Qemu(machine) => machine.wait_for(Duration::from_millis(500))?.is_some(),
                #[cfg(target_os = "linux")]
                Machine::Container(_) => true,
            };
            if has_stopped || Instant::now() > deadline {
                bail!(
                    "the image did not boot as far as an SSH login:\n{}",
                    guest.console()
                );
            }
        }
    }
}

pub fn scratch() -> Result<Staging> {
    Staging::inside(&crate::host::cache_dir()?.join("guests"))
}
