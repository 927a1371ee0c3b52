# Checks that the image says what build.json says, and is at that patch level. Runs in the guest under test.
$stamp = [IO.File]::ReadAllText("$env:SystemDrive/image-version").Trim()
if ($stamp -cne "IMAGE_VERSION=$env:IMAGE_VERSION") { throw "image-version has: $stamp" }
if ((Get-FileHash -LiteralPath "$env:SystemDrive/image-bom.json" -Algorithm SHA256).Hash -ne $env:BOM_SHA256) {
    throw 'image-bom.json is not the one recorded'
}
$system = Get-ItemProperty -LiteralPath 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion'
$level = "$($system.CurrentBuildNumber).$($system.UBR)"
if (-not $env:IMAGE_VERSION.StartsWith("$level.")) { throw "the patch level is $level" }
