# The machine of both reference builds, which is the one that `vhd` uses.

variable "qemu_args" { type = list(list(string)) }
variable "accelerator" { type = string }
variable "host_gateway_port" { type = number }
variable "ssh_private_key_file" { type = string }
variable "own_args" { type = list(list(string)) }

source "qemu" "node" {
  iso_url          = "disk.img"
  iso_checksum     = "none"
  disk_image       = true
  format           = "raw"
  skip_compaction  = true
  skip_resize_disk = true
  output_directory = "output"
  vm_name          = "disk.raw"
  accelerator      = var.accelerator
  memory           = 2048
  headless         = true
  disable_vnc      = true

  qemuargs = concat(var.qemu_args, [
    ["-drive", "file=output/disk.raw,format=raw,if=virtio,cache=unsafe,discard=unmap"],
    ["-netdev", "user,id=user.0,restrict=on,hostfwd=tcp:127.0.0.1:{{ .SSHHostPort }}-:22"],
  ], var.own_args)

  ssh_username           = "packer"
  ssh_private_key_file   = var.ssh_private_key_file
  ssh_timeout            = "20m"
  ssh_handshake_attempts = 1000
  ssh_remote_tunnels     = ["3128:127.0.0.1:${var.host_gateway_port}"]
  shutdown_command       = "touch /dev/shm/power-off"
}
