# Trusts the company's CAs, and notes those that `cleanup` must take away again. Build time only.
. "$env:VHD_STAGING/lib/build.ps1"

$network = Join-Path $env:VHD_STAGING 'network'
$isKept = Test-Path -LiteralPath (Join-Path $network 'keep')
foreach ($file in Get-ChildItem -LiteralPath (Join-Path $network 'ca') -ErrorAction Ignore) {
    $thumbprint = [Security.Cryptography.X509Certificates.X509Certificate2]::new($file.FullName).Thumbprint
    if (Test-Path -LiteralPath "Cert:\LocalMachine\Root\$thumbprint") { continue }
    Write-Host "trusting $(Add-TrustedCertificate ([IO.File]::ReadAllText($file.FullName)))"
    if (-not $isKept) { Write-Text (Join-Path $network "added/$thumbprint") '' }
}
