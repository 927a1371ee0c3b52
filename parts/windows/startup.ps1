# Fits the image to the VM that it is on. Runs at every boot, at build time too.
$ErrorActionPreference = 'Stop'
. "$PSScriptRoot/provision/common.ps1"

# Resize-Partition refuses to grow by less than 1 MB.
$largest = (Get-PartitionSupportedSize -DriveLetter C).SizeMax
if ($largest - (Get-Partition -DriveLetter C).Size -gt 1MB) {
    Resize-Partition -DriveLetter C -Size $largest
}

# The build cannot remove the listener that it is connected through. A VM's own listener stays.
$leftover = Join-Path $PSScriptRoot 'build-listeners.txt'
if (Test-Path -LiteralPath $leftover) {
    $thumbprints = [IO.File]::ReadAllLines($leftover)
    Start-Service -Name WinRM
    foreach ($listener in Get-WSManInstance -ResourceURI winrm/config/listener -Enumerate) {
        if ($listener.Transport -eq 'HTTPS' -and $listener.CertificateThumbprint -in $thumbprints) {
            Remove-WSManInstance -ResourceURI winrm/config/listener -SelectorSet @{
                Address = $listener.Address; Transport = $listener.Transport
            }
        }
    }
    Remove-Item -LiteralPath $leftover
}
