# Brings Microsoft Defender's platform and signatures up to date. Build time only.
. "$env:VHD_STAGING/lib/build.ps1"

function Get-InstalledPlatform {
    [version] (Get-MpComputerStatus).AMProductVersion
}

function Update-Platform($Source) {
    $info = Join-Path $env:VHD_STAGING 'defender.xml'
    Save-Download (Get-Mirrored $Source.info_url) $info
    $latest = [version] ([xml] [IO.File]::ReadAllText($info)).versions.platform
    if ((Get-InstalledPlatform) -ge $latest) { return }

    $installer = Join-Path $env:VHD_STAGING 'defender.exe'
    Save-Download (Get-Mirrored $Source.update_url) $installer
    $signature = Get-AuthenticodeSignature -LiteralPath $installer
    if ($signature.Status -ne 'Valid' -or $signature.SignerCertificate.Subject -notmatch 'O=Microsoft Corporation,') {
        throw "Defender's update is not signed by Microsoft"
    }
    $status = Invoke-Installer $installer
    if ($status -ne 0) { throw "Defender's update exited with status $status" }
    # Its service restarts, and does not answer meanwhile.
    Invoke-WithRetries -Attempts 12 {
        if ((Get-InstalledPlatform) -lt $latest) { throw "Defender's platform is still older than $latest" }
    }
}

Wait-Until { (Get-Service -Name WinDefend).Status -eq 'Running' } 300 'Defender did not start'
$source = (Get-WindowsSettings).defender
if ($source) { Update-Platform $source }
try {
    Invoke-WithRetries -Attempts 3 { Update-MpSignature }
} catch {
    Write-Host "vhd-warning Defender's signatures were not updated; a node fetches them itself"
}
