# Installs the OpenSSH server, for keys only, and does not start it. Build time only.
. "$env:VHD_STAGING/lib/build.ps1"

$capability = 'OpenSSH.Server~~~~0.0.1.0'
if ((Get-WindowsCapability -Online -Name $capability).State -ne 'Installed') {
    $null = Invoke-WithRetries -Attempts 3 { Add-WindowsCapability -Online -Name $capability }
}

# The first value of a keyword wins. The ciphers are those of the Terrapin attack (CVE-2023-48795).
$ours = 'PasswordAuthentication no', 'Ciphers -chacha20-poly1305@openssh.com', 'MACs -*-etm@openssh.com'
$defaults = [IO.File]::ReadAllLines((Get-SystemPath 'Windows/System32/OpenSSH/sshd_config_default'))
Write-Text (Get-SystemPath 'ProgramData/ssh/sshd_config') (($ours + $defaults + '') -join "`r`n")
