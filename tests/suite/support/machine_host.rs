//! A plain Debian under QEMU, with no route out, as the host of `vhd machine`.

use super::control_plane::{eventually, free_port};
use super::{Outcome, Project, VERSION};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

const MANIFEST: &str = r#"
format = 1
targets = ["host-gen1"]
os.host.family = "linux"
network.allow = ["*.debian.org"]

[[set]]
disk_gb = 8
local.bootstrap.suite = "bookworm"
local.bootstrap.packages = [
  "linux-image-cloud-amd64", "initramfs-tools", "systemd-sysv", "libpam-systemd", "dbus", "udev", "openssh-server",
  "sudo", "iproute2", "nftables", "procps", "kmod", "systemd-container", "umoci",
]

[[step]]
name = "login"
run = """
install -D -m 0600 /etc/test-key.pub /root/.ssh/authorized_keys
printf '%s\n' '[Match]' Driver=virtio_net '[Network]' Address=10.0.2.15/24 Gateway=10.0.2.2 >/etc/systemd/network/test.network
systemctl enable systemd-networkd
echo Edge-1 >/etc/hostname
mkdir /given
echo '/dev/vdb /given ext4 ro 0 0' >>/etc/fstab
"""

[[file]]
from = "key.pub"
to = "/etc/test-key.pub"
"#;

pub struct Host {
    project: Project,
    port: u16,
    /// Ports of this machine's loopback that the guest has on its own.
    forwarded: Vec<u16>,
    programs: Vec<Child>,
}

impl Host {
    /// The folder `given` is its `/given`, and gets this `vhd`.
    pub fn boot(given: &Path, forwarded: &[u16]) -> Self {
        let project = Project::with_manifest(MANIFEST).cached();
        let run = |program: &str, args: &[&str]| {
            Outcome::of(
                Command::new(program)
                    .args(args)
                    .current_dir(project.path("")),
            )
            .succeeds();
        };
        run("ssh-keygen", &["-q", "-t", "ecdsa", "-N", "", "-f", "key"]);
        project
            .vhd(&format!(
                "build host-gen1 --builder nspawn --image-version {VERSION}"
            ))
            .succeeds();
        fs_err::copy(project.command("").get_program(), given.join("vhd")).unwrap();
        run(
            "/sbin/mkfs.ext4",
            &["-q", "-d", given.to_str().unwrap(), "given.img", "4G"],
        );
        let mut host = Self {
            project,
            port: free_port(),
            forwarded: forwarded.to_vec(),
            programs: Vec::new(),
        };
        host.power_on();
        host
    }

    fn power_on(&mut self) {
        let disk = PathBuf::from(format!("out/host-gen1/{VERSION}/host-gen1.vhd"));
        let options = format!(
            "-machine q35 -accel tcg -smp 2 -m 3072 -display none -serial file:console.log -device virtio-rng-pci \
             -cpu max,vendor=GenuineIntel,family=6,model=54,la57=off,smap=off,erms=off,fsrm=off \
             -drive file={},format=raw,if=virtio -drive file=given.img,format=raw,if=virtio,readonly=on \
             -nic user,model=virtio-net-pci,restrict=on,hostfwd=tcp:127.0.0.1:{}-:22",
            disk.display(),
            self.port
        );
        let mut qemu = Command::new("qemu-system-x86_64");
        qemu.args(options.split(' '))
            .current_dir(self.project.path(""));
        self.programs.push(qemu.spawn().unwrap());
        eventually("host", || {
            self.run("systemctl is-active systemd-user-sessions").code == Some(0)
        });
        let tunnels = self
            .forwarded
            .iter()
            .map(|port| format!("-R{port}:127.0.0.1:{port}"));
        let tunnel = self
            .ssh()
            .args(tunnels)
            .args(["-N", "127.0.0.1"])
            .spawn()
            .unwrap();
        self.programs.push(tunnel);
    }

    /// What the guest has not written out is lost.
    pub fn cut_the_power(&mut self) {
        self.power_off();
        self.power_on();
    }

    fn power_off(&mut self) {
        for mut program in self.programs.drain(..) {
            let _ = program.kill();
            let _ = program.wait();
        }
    }

    fn ssh(&self) -> Command {
        let options = "-F /dev/null -i key -l root -oBatchMode=yes -oLogLevel=ERROR -oConnectTimeout=60 \
                       -oStrictHostKeyChecking=no -oUserKnownHostsFile=/dev/null -oKexAlgorithms=curve25519-sha256";
        let mut ssh = Command::new("ssh");
        ssh.args(options.split(' ')).arg(format!("-p{}", self.port));
        ssh.current_dir(self.project.path("")).stdin(Stdio::null());
        ssh
    }

    /// For a shell in `/given`, as root.
    pub fn command(&self, script: &str) -> Command {
        let mut ssh = self.ssh();
        ssh.args([
            "127.0.0.1",
            &format!("cd /given; PATH=$PATH:/given; {script}"),
        ]);
        ssh
    }

    pub fn run(&self, script: &str) -> Outcome {
        Outcome::of(&mut self.command(script))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                self.run("tail -n 150 /var/log/vhd-machine.log").stdout
            );
        }
        self.power_off();
    }
}
