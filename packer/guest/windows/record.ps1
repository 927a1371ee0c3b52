# Stamps the image, reads what it really holds, and sets those records aside for the host. Build time only.
Set-StrictMode -Version 3

$Containerd = Join-Path $env:ProgramFiles 'containerd'
$System = Get-ItemProperty -LiteralPath 'HKLM:\SOFTWARE\Microsoft\Windows NT\CurrentVersion'
$Level = "$($System.CurrentBuildNumber).$($System.UBR)"

function Assert-PatchLevel {
    if (-not $env:IMAGE_VERSION.StartsWith("$Level.")) {
        throw "the guest is at patch level $Level, but the image version is $env:IMAGE_VERSION; " +
        "set patch_level = `"$Level`" in a [[set]], or correct the base and its patches"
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
        if ($started) { $started.Kill(); $started.WaitForExit() }
    }
}

function Get-Image {
    if (-not (Test-Path -LiteralPath (Join-Path $Containerd 'ctr.exe'))) { return }
    Read-ImageList | ForEach-Object {
        $name, $null, $digest, $null = -split $_
        [pscustomobject] @{ Name = $name; Digest = $digest }
    } | Sort-Object Name
}

# What the step that takes components says it has placed.
function Get-Placed {
    $path = Join-Path $env:VHD_STAGING 'components/placed.tsv'
    if (-not (Test-Path -LiteralPath $path)) { return }
    foreach ($line in [IO.File]::ReadAllLines($path)) {
        $kind, $name, $version, $place, $proof = $line.Split("`t")
        [pscustomobject] @{ Kind = $kind; Name = $name; Version = $version; Place = $place; Proof = $proof }
    }
}

function Test-Placed($Row) {
    if ($Row.Kind -eq 'image') { return [bool] ($Images | Where-Object Name -EQ $Row.Place) }
    if (-not (Test-Path -LiteralPath $Row.Place)) { return $false }
    $Row.Kind -ne 'file' -or (Get-FileHash -LiteralPath $Row.Place -Algorithm SHA256).Hash -eq $Row.Proof
}

function Assert-Components {
    $path = Join-Path $env:VHD_STAGING 'components/list.json'
    if (-not (Test-Path -LiteralPath $path)) { return }
    $list = ConvertFrom-Json ([IO.File]::ReadAllText($path))
    $lacking = foreach ($planned in @($list.packages) + @($list.images) | Where-Object placement -NE 'script') {
        $rows = @($Placed | Where-Object { $_.Name -eq $planned.name -and $_.Version -eq $planned.version })
        if (-not $rows) { "$($planned.name) $($planned.version): it was never placed" }
        $rows | Where-Object { -not (Test-Placed $_) } | ForEach-Object { "$($_.Name) $($_.Version): $($_.Place) is gone or was changed" }
    }
    if ($lacking) { throw "the image lacks planned components:`n$($lacking -join "`n")" }
}

# As in AKS's Windows BOMs: `id` is the manifest's digest, and `repoDigests` has the bare names.
function Get-Bom {
    $entries = foreach ($image in $Images | Group-Object Digest) {
        $names = @($image.Group | ForEach-Object Name)
        [ordered] @{ id = $image.Name; repoTags = @($names -notmatch '(^|@)sha256:'); repoDigests = @($names -match '^sha256:') }
    }
    ConvertTo-Json ([ordered] @{ sku = "windows-$env:VHD_SKU"; imageVersion = $env:IMAGE_VERSION; imageBom = @($entries) }) -Depth 5
}

function Get-Notes {
    "windows-$env:VHD_SKU $env:IMAGE_VERSION"
    "OS: $($System.ProductName) $Level"
    'Components downloaded in this VHD build:'
    $Placed | Where-Object Kind -NE 'image' | ForEach-Object { "  - $($_.Name) version $($_.Version)" }
    'images pre-pulled:'
    $NamedImages | ForEach-Object { "  - $($_.Name)" }
    'Installed features:'
    Get-WindowsFeature | Where-Object Installed | ForEach-Object { "  - $($_.Name)" }
    'Installed updates:'
    $Updates | ForEach-Object { "  - $_" }
    'Registry values:'
    $settings = ConvertFrom-Json ([IO.File]::ReadAllText((Join-Path $env:VHD_STAGING 'windows.json')))
    foreach ($entry in $settings.registry) {
        $found = Get-ItemProperty -LiteralPath $entry.path -Name $entry.name -ErrorAction Ignore
        "  - $($entry.path)\$($entry.name) = $(if ($found) { $found.($entry.name) } else { '(not set)' })"
    }
}

function Get-Inventory {
    "os`twindows`t$Level`t$($System.ProductName)"
    $Updates | ForEach-Object { "update`t$_" }
    $Placed | Where-Object Kind -NE 'image' | ForEach-Object { ($_.Kind, $_.Name, $_.Version, $_.Place, $_.Proof) -join "`t" }
    $NamedImages | ForEach-Object { "image`t$($_.Name)`t$($_.Digest)" }
}

function Save-Record([string] $Name, [string[]] $Lines, [string[]] $Folders = ($env:SystemDrive, $Out)) {
    foreach ($folder in $Folders) { [IO.File]::WriteAllText("$folder/$Name", ($Lines -join "`n") + "`n") }
}

# A record that a step has written stands. One that came with the base image does not.
function Get-Own([string] $Name, [scriptblock] $Otherwise) {
    $file = [IO.FileInfo]::new("$env:SystemDrive/$Name")
    if ($file.Exists -and $file.LastWriteTimeUtc -ge [IO.File]::GetLastWriteTimeUtc("$env:VHD_STAGING/started")) {
        return [IO.File]::ReadAllLines($file.FullName)
    }
    & $Otherwise
}

Assert-PatchLevel
$Out = Join-Path $env:VHD_STAGING 'out'
$Images = @(Get-Image)
$NamedImages = @($Images | Where-Object Name -NotLike 'sha256:*')
$Placed = @(Get-Placed)
$Updates = @(Get-HotFix | ForEach-Object HotFixID | Sort-Object)
Assert-Components
Save-Record 'image-version' "IMAGE_VERSION=$env:IMAGE_VERSION"
Save-Record 'image-bom.json' (Get-Own 'image-bom.json' { Get-Bom })
Save-Record 'release-notes.txt' (Get-Own 'release-notes.txt' { Get-Notes })
Save-Record 'inventory.tsv' (Get-Inventory) $Out
