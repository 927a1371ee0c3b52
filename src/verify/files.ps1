# Compares the mapped files with build.json. Runs in the guest under test.
$record = ConvertFrom-Json ([IO.File]::ReadAllText($env:VHD_BUILD_RECORD))
$wrong = foreach ($file in $record.files | Where-Object { -not $_.transient }) {
    $path = $env:SystemDrive + $file.to.Substring('C:'.Length)
    if (-not [IO.File]::Exists($path) -or (Get-FileHash -LiteralPath $path -Algorithm SHA256).Hash -ne $file.sha256) { $file.to }
}
if ($wrong) { throw "missing or changed: $($wrong -join ', ')" }
