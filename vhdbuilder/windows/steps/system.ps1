# Prepares the disk, the boot and the network. Build time only.
. "$env:VHD_STAGING/lib/build.ps1"

Protect-Folder (Get-SystemPath 'k')

$startup = Get-SystemPath 'k/startup.ps1'
& $startup
$task = @{
    TaskName  = 'vhd-startup'
    Action    = New-ScheduledTaskAction -Execute powershell.exe -Argument "-NoProfile -ExecutionPolicy Bypass -File `"$startup`""
    Trigger   = New-ScheduledTaskTrigger -AtStartup
    Principal = New-ScheduledTaskPrincipal -UserId SYSTEM -LogonType ServiceAccount -RunLevel Highest
}
$null = Register-ScheduledTask @task -Force

# An update that installs itself would change the patch level, during the build or on a node.
Set-RegistryValue 'HKLM:\SOFTWARE\Policies\Microsoft\Windows\WindowsUpdate\AU' NoAutoUpdate DWord 1

# Azure keeps this port for the host, and drops packets from it, such as DNS queries.
Invoke-Program netsh.exe 'int', 'ipv4', 'add', 'excludedportrange', 'udp', '65330', '1', 'persistent'

Invoke-Program bcdedit.exe '/set', 'hypervisorlaunchtype', 'auto'
