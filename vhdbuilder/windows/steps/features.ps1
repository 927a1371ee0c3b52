# Installs the Windows features named in FEATURES. Build time only.
. "$env:VHD_STAGING/lib/build.ps1"

# Hyper-V rebuilds the network as it first starts, which would cut an early connection.
Invoke-Program sc.exe 'config', 'WinRM', 'start=', 'delayed-auto'

foreach ($feature in -split "$env:FEATURES" | Where-Object { $_ }) {
    Write-Host "installing $feature"
    $result = Install-WindowsFeature -Name $feature
    if (-not $result.Success) { throw "the feature $feature was not installed: $($result.ExitCode)" }
}
