# Runs BasePrep alone, and fails unless the machine is then fit to capture. Build time only.
# The node's name, the cluster and the token are canaries, for which the disk is searched later.
. "$env:VHD_STAGING/lib/build.ps1"
. "$env:SystemDrive/k/provision/state.ps1"

$file = Join-Path $env:VHD_STAGING 'node-config.json'
$config = Read-Json $file
$config.node.name = $env:NODE_NAME
$config.cluster = @{ server = "https://$env:CLUSTER_SERVER"; ca = $env:CLUSTER_CA; dns = $null }
Write-Text $file (ConvertTo-AsciiJson $config)
Remove-Item env:CLUSTER_SERVER, env:CLUSTER_CA

$null = & (Get-SystemPath 'k/provision/start.ps1') -Bake -Config $file -TimeoutSeconds $config.timeout_seconds
$status = $LASTEXITCODE
Write-Host ([IO.File]::ReadAllText($LogFile))

$result = Read-Json $ResultFile
if ($status -ne 0 -or "$($result.Mode) $($result.ExitCode)" -ne 'bake 0') {
    throw "BasePrep failed with $($result.ExitCode) $($result.ExitName): $($result.Error)"
}
if (-not [IO.File]::Exists($BaseMarker) -or [IO.File]::Exists($NodeMarker)) { throw 'the markers are not those of a bake' }
if ((Get-Service -Name kubelet -ErrorAction Ignore) -or (Get-Process -Name kubelet -ErrorAction Ignore)) {
    throw 'kubelet was set up in the bake, and would start before NodePrep'
}
$ResultFile, $LogFile, $State | ForEach-Object { Remove-IfPresent $_ }
