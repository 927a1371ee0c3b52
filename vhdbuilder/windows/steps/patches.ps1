# Installs `patches_to_apply`, in order. Build time only.
. "$env:VHD_STAGING/lib/build.ps1"

$accepted = @{ 0 = 'installed'; 3010 = 'installed, pending a restart'; 0x240006 = 'already installed' }
$file = Join-Path $env:VHD_STAGING 'patch.msu'
foreach ($patch in (Get-WindowsSettings).patches) {
    Save-Download (Get-Mirrored $patch.url) $file
    $status = Invoke-Installer wusa.exe "`"$file`" /quiet /norestart"
    if (-not $accepted.ContainsKey($status)) {
        throw ('patch {0} failed: wusa.exe exited with status 0x{1:X8}' -f $patch.id, $status)
    }
    Write-Host "$($patch.id): $($accepted[$status])"
    Remove-Item -LiteralPath $file
}
