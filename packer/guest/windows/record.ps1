# Stamps the image, and sets the stamps aside for the host. Build time only.
Set-StrictMode -Version 3

$Containerd = Join-Path $env:ProgramFiles 'containerd'

function Assert-PatchLevel {
    $system = Get-ItemProperty -LiteralPath 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion'
    $level = "$($system.CurrentBuildNumber).$($system.UBR)"
    if (-not $env:IMAGE_VERSION.StartsWith("$level.")) {
        throw "the guest is at patch level $level, but the image version is $env:IMAGE_VERSION; " +
        "set patch_level = `"$level`" in a [[set]], or correct the base and its patches"
    }
}

# Runs containerd for the moment, unless it runs already.
function Read-ImageList {
    $started = $null
    if (-not (Get-Process -Name containerd -ErrorAction Ignore)) {
        $started = Start-Process (Join-Path $Containerd 'containerd.exe') '--log-level=error' -NoNewWindow -PassThru
    }
    try {
        foreach ($attempt in 1..30) {
            $lines = & (Join-Path $Containerd 'ctr.exe') --namespace k8s.io images list
            if ($LASTEXITCODE -eq 0) { return $lines | Select-Object -Skip 1 }
            Start-Sleep -Seconds 2
        }
        throw 'containerd did not list its images'
    } finally {
        if ($started) { Stop-Process -Id $started.Id -Force; $started.WaitForExit() }
    }
}

# As in AKS's Windows BOMs: `id` is the manifest's digest, and `repoDigests` has the bare names.
function Get-Image {
    if (-not (Test-Path -LiteralPath (Join-Path $Containerd 'ctr.exe'))) { return }
    $rows = Read-ImageList | ForEach-Object {
        $name, $null, $digest, $null = -split $_
        [pscustomobject] @{ Name = $name; Digest = $digest }
    }
    foreach ($image in $rows | Sort-Object Name | Group-Object Digest) {
        $names = @($image.Group | ForEach-Object Name)
        [ordered] @{
            id          = $image.Name
            repoTags    = @($names -notmatch '(^|@)sha256:')
            repoDigests = @($names -match '^sha256:')
        }
    }
}

# One that a step has written stands. One that came with the base image does not.
function Get-Bom {
    $existing = [IO.FileInfo]::new("$env:SystemDrive/image-bom.json")
    if ($existing.Exists -and $existing.LastWriteTimeUtc -ge [IO.File]::GetLastWriteTimeUtc("$env:VHD_STAGING/started")) {
        return [IO.File]::ReadAllText($existing.FullName).TrimEnd()
    }
    $bom = [ordered] @{ sku = "windows-$env:VHD_SKU"; imageVersion = $env:IMAGE_VERSION; imageBom = @(Get-Image) }
    ConvertTo-Json $bom -Depth 5
}

Assert-PatchLevel
$records = @{ 'image-version' = "IMAGE_VERSION=$env:IMAGE_VERSION"; 'image-bom.json' = Get-Bom }
foreach ($name in $records.Keys) {
    foreach ($folder in $env:SystemDrive, "$env:VHD_STAGING/out") {
        [IO.File]::WriteAllText("$folder/$name", $records[$name] + "`n")
    }
}
