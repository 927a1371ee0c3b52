//! The `nspawn` builder: the disk boots as a container, and Packer's `null` source logs in.

use super::gateway;
use super::login::{self, Login};
use super::namespace::Namespace;
use super::{DISK, lost_writes, qemu};
use crate::fetch::Fetcher;
use crate::host::deadline::Deadline;
use crate::host::process::{Child, Program, last_lines};
use crate::host::server::{Server, splice};
use crate::host::{cancel, orphans};
use crate::image::disk::{Partition, Table};
use crate::packer::BUILD_USER;
use crate::packer::run::{Invocation, OnError};
use crate::plan::network::GUEST_GATEWAY_PORT;
use anyhow::{Context, Result, bail, ensure};
use fs_err::File;
use rustix::fs::{StatVfsMountFlags, fstatvfs, syncfs};
use rustix::process::Signal;
use std::cell::Cell;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const BOOT_DEADLINE: Duration = Duration::from_secs(180);
const POWER_OFF_DEADLINE: Duration = Duration::from_secs(600);
const BETWEEN_FLUSHES: Duration = Duration::from_secs(20);
const CONSOLE_LINES: usize = 20;
const POLL: Duration = Duration::from_millis(20);

pub struct Container {
    supervisor: Child,
    pub namespace: Namespace,
    forwards: Vec<Server>,
    /// After the supervisor, which is stopped first.
    folder: Workplace,
}

/// The folder of the disk. A container that is still booting survives its supervisor.
struct Workplace(PathBuf);

impl Drop for Workplace {
    fn drop(&mut self) {
        orphans::stop(&self.0);
    }
}

impl Container {
    /// Boots the disk in `folder`, and returns when sshd listens.
    pub fn boot(folder: &Path, login: &Login) -> Result<Self> {
        let seed = folder.join("seed");
        fs_err::create_dir_all(&seed)?;
        let init = [login::FUNCTIONS, include_str!("nspawn_init.sh")].concat();
        fs_err::write(seed.join("init.sh"), init)?;
        fs_err::write(seed.join("key.pub"), format!("{}\n", login.public_key))?;
        let table = Table::read(&folder.join(DISK))?;
        let extent =
            |part: &Partition| format!("offset={},sizelimit={}", part.offset(), part.length());
        let args = ["--mount", "bash", "-c", include_str!("nspawn_supervise.sh")];
        let supervisor = Program::new("boot the container", "unshare", args)
            .within(folder)
            .env("PATH", crate::host::process::search_path())
            .env("DISK", DISK)
            .env("ROOT_EXTENT", extent(table.root()?))
            .env(
                "IS_GROWN",
                table.root()?.is_filled(&folder.join(DISK))?.to_string(),
            )
            .env("BOOT_EXTENT", table.boot().map(extent).unwrap_or_default())
            .env("LOGIN_USER", login.user);
        let namespace = Namespace::new()?;
        let container = Self {
            supervisor: namespace
                .confine(supervisor)
                .start_logged(&folder.join(qemu::CONSOLE))?,
            namespace,
            forwards: Vec::new(),
            folder: Workplace(folder.to_owned()),
        };
        container.namespace.enter(|| container.wait_for_sshd())?;
        Ok(container)
    }

    /// Makes a port of the host's loopback one of the guest's.
    pub fn forward(&mut self, guest_port: u16, host_port: u16) -> Result<()> {
        let pass_on = move |guest: &TcpStream| {
            splice(
                guest,
                guest,
                &TcpStream::connect((Ipv4Addr::LOCALHOST, host_port))?,
            );
            Ok(())
        };
        self.forwards
            .push(Server::start(self.listen(guest_port)?, pass_on)?);
        Ok(())
    }

    fn listen(&self, port: u16) -> Result<TcpListener> {
        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        let taken = || format!("the guest itself uses its port {port}");
        self.namespace.enter(|| bind().with_context(taken))
    }

    /// Packer would wait five seconds after a refused connection.
    fn wait_for_sshd(&self) -> Result<()> {
        let deadline = Deadline::after(BOOT_DEADLINE, "the container's SSH server");
        while TcpStream::connect((Ipv4Addr::LOCALHOST, 22)).is_err() {
            cancel::check()?;
            self.require_running(POLL)?;
            deadline.check().map_err(|late| self.failure(late))?;
        }
        Ok(())
    }

    fn require_running(&self, time: Duration) -> Result<()> {
        match self.supervisor.wait_for(time)? {
            Some(status) => Err(self.failure(format!("the guest has stopped ({status})"))),
            None => Ok(()),
        }
    }

    fn failure(&self, what: impl std::fmt::Display) -> anyhow::Error {
        let console = last_lines(qemu::console(&self.folder.0).as_bytes(), CONSOLE_LINES);
        let quoted: String = console.lines().map(|it| format!("\n  | {it}")).collect();
        anyhow::anyhow!("{what}; its console ends:{quoted}")
    }

    fn power_off(&self) -> Result<()> {
        self.supervisor.signal(Signal::TERM);
        let deadline = Deadline::after(POWER_OFF_DEADLINE, "the container to power off");
        loop {
            match self.supervisor.wait_for(POLL)? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => bail!(self.failure(format!("the guest has stopped ({status})"))),
                None => cancel::check()?,
            }
            deadline.check().map_err(|late| self.failure(late))?;
        }
    }
}

/// The kernel tells a failed write to each that has the file system open, and otherwise only to
/// the first that asks, which may be a step that does not care.
struct Writes {
    file_systems: Vec<File>,
    asked_at: Cell<Instant>,
    is_said: Cell<bool>,
}

impl Writes {
    fn of(container: &Container) -> Result<Self> {
        let root = PathBuf::from(format!("/proc/{}/cwd/root", container.supervisor.id()));
        let mut file_systems = vec![File::open(&root)?];
        file_systems.extend(File::open(root.join("boot")));
        Ok(Self {
            file_systems,
            asked_at: Cell::new(Instant::now()),
            is_said: Cell::new(false),
        })
    }

    /// It tells each failure only once.
    fn are_whole(&self) -> bool {
        self.file_systems.iter().all(|it| syncfs(it).is_ok())
    }

    /// A root that has turned read-only would keep Packer trying to upload for a long time.
    fn are_whole_lately(&self) -> bool {
        if self.asked_at.get().elapsed() > BETWEEN_FLUSHES {
            let root = fstatvfs(&self.file_systems[0]);
            let is_read_only = root.is_ok_and(|it| it.f_flag.contains(StatVfsMountFlags::RDONLY));
            self.is_said.set(is_read_only || !self.are_whole());
            self.asked_at.set(Instant::now());
        }
        !self.is_said.get()
    }
}

pub(super) fn build(invocation: &Invocation<'_>, fetcher: &Fetcher) -> Result<()> {
    let login = Login::new(BUILD_USER)?;
    let mut container = Container::boot(invocation.folder, &login)?;
    let listener = container.listen(GUEST_GATEWAY_PORT)?;
    for port in invocation.recipe.plan.network.forwarded_ports() {
        container.forward(port, port)?;
    }
    let variables = [(
        "ssh_private_key_file",
        login.private_key().display().to_string(),
    )];
    let writes = Writes::of(&container);
    container.require_running(Duration::ZERO)?;
    let writes = writes.context("the guest has stopped")?;
    let confine = |packer| container.namespace.confine(packer);
    let watch = || {
        ensure!(writes.are_whole_lately(), lost_writes(invocation.folder));
        container.require_running(Duration::ZERO)
    };
    let run = || invocation.run(&variables, OnError::CleanUp, confine, watch);
    let result = gateway::serve(listener, fetcher, invocation.journal, run);
    let result = result.and_then(|()| container.power_off());
    // A lost write may be what made a step fail.
    let is_whole = cancel::requested() || writes.are_whole();
    let is_said = writes.is_said.get();
    drop((writes, container));
    match result {
        Err(error) if !is_whole && !is_said => {
            bail!("{error:#}\n{}", lost_writes(invocation.folder))
        }
        result => ensure!(result.map(|()| is_whole)?, lost_writes(invocation.folder)),
    }
    Ok(())
}
